"""The end of a closed MCAP file. Messages are found without it; it tells what damage took, and where to go on."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from mcap.opcode import Opcode

from bagmill.readers.message import Damage, LogRange, Loss
from bagmill.readers.messages.byte_file import ByteFile
from bagmill.readers.messages.containers import mcap_records
from bagmill.readers.messages.containers.mcap_records import (
    FOOTER,
    MAGIC,
    MALFORMED,
    RECORD,
    ChannelRecord,
    Cursor,
    Schema,
)
from bagmill.readers.names import same_topic

_TAIL = RECORD.size + FOOTER.size + len(MAGIC)


class IndexedChunk(NamedTuple):
    start_ns: int
    end_ns: int
    channels: tuple[int, ...]
    end: int  # of the message indexes that follow it


@dataclass
class Summary:
    start: int  # where the data section ends
    problem: str = ""
    log_range: LogRange | None = None
    schemas: dict[int, Schema] = field(default_factory=dict)
    channels: dict[int, ChannelRecord] = field(default_factory=dict)
    chunks: dict[int, IndexedChunk] = field(default_factory=dict)  # by position

    def loss(self, position: int) -> Loss | None:
        if not (chunk := self.chunks.get(position)):
            return None
        known = chunk.channels and all(number in self.channels for number in chunk.channels)
        topics = frozenset(same_topic(self.channels[number].topic) for number in chunk.channels) if known else None
        return Loss(chunk.start_ns, chunk.end_ns, topics)


def has_footer(file: ByteFile) -> bool:
    tail = file.read(file.size - _TAIL, _TAIL)
    return tail.startswith(RECORD.pack(Opcode.FOOTER, FOOTER.size)) and tail.endswith(MAGIC)


def read_summary(file: ByteFile) -> Summary:
    """The summary of a file that has a footer. One that cannot be trusted comes back empty, with its problem."""
    footer = file.size - _TAIL
    start, _, crc = FOOTER.unpack(file.read(footer + RECORD.size, FOOTER.size))
    summary = Summary(start or footer)
    if not len(MAGIC) <= summary.start <= footer:
        return Summary(footer, "its footer is malformed")
    if start and crc and file.crc32(start, file.size - len(MAGIC) - 4) != crc:
        return Summary(footer, "its summary fails its checksum")
    try:
        content = memoryview(file.read(summary.start, footer - summary.start))
        for opcode, begin, end in mcap_records.records(content):
            _add(summary, opcode, content[begin:end])
    except (Damage, *MALFORMED):
        return Summary(footer, "its summary is malformed")
    return summary


def _add(summary: Summary, opcode: int, body: memoryview) -> None:
    cursor = Cursor(body)
    if opcode == Opcode.SCHEMA:
        summary.schemas.update([mcap_records.read_schema(body)])
    elif opcode == Opcode.CHANNEL:
        summary.channels.update([mcap_records.read_channel(body)])
    elif opcode == Opcode.STATISTICS:
        count, *_, first_ns, last_ns = cursor.numbers("QHIIIIQQ")
        summary.log_range = LogRange(first_ns, last_ns, count) if count else None
    elif opcode == Opcode.CHUNK_INDEX:
        start_ns, end_ns, position, length = cursor.numbers("QQQQ")
        channels = tuple(number for number, _ in struct.iter_unpack("<HQ", cursor.data()))
        summary.chunks[position] = IndexedChunk(start_ns, end_ns, channels, position + length + cursor.numbers("Q")[0])
