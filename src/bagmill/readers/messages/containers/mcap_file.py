"""MCAP files, read front to back, so that loose messages and a file with no summary read like any other."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from typing import BinaryIO, NamedTuple

from isal.isal_zlib import crc32
from mcap.opcode import Opcode

from bagmill.readers import limits
from bagmill.readers.batch import Batch
from bagmill.readers.message import LOOSE, Damage, LogRange, Loss, MessageLocation
from bagmill.readers.messages.byte_file import ByteFile
from bagmill.readers.messages.compression import unpack
from bagmill.readers.messages.containers import mcap_records
from bagmill.readers.messages.containers.mcap_records import MAGIC, MALFORMED, RECORD, ChannelRecord, Cursor, Schema
from bagmill.readers.messages.containers.mcap_runs import plain_run
from bagmill.readers.messages.containers.mcap_summary import Summary, has_footer, read_summary
from bagmill.readers.messages.containers.scan import Scan

_MESSAGE_OP = int(Opcode.MESSAGE)
_MESSAGE_HEAD = struct.Struct("<BQH4xQ8x")  # opcode, length, channel and log time
_READ = {Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.METADATA}
_DATA_END = RECORD.pack(Opcode.DATA_END, 4)
_LONGEST_CHUNK_HEAD = 256
# The opcode, two sizes under 4 GiB around the times, the checksum, and a known compression.
_CHUNK_HEAD = re.compile(rb"\x06(?=.{4}\0{4}.{20}\0{4}.{4}(?:\x04\0{3}zstd|\x03\0{3}lz4|\0{4}))", re.DOTALL)
# The Rust writer, which Foxglove's SDK uses, writes a chunk as it grows and fills in its sizes only at the end.
_NOT_YET_KNOWN = (1 << 64) - 1
_FAILS_DATA_CHECKSUM = "lies in a data section that fails its checksum"


class _RecordReader(NamedTuple):
    content: memoryview
    block: int
    base: int  # the offset from which locations within it count
    cut: bool = False
    checked: bool = False


class McapFile:
    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number = ByteFile(file), number
        self._closed = has_footer(self._file)
        if not self._closed:
            self._file.drop_unwritten_end()
        self._schemas: dict[int, Schema] = {}
        self._channels: dict[int, int | None] = {}
        self._unpacked = 0
        # Frames that were logged out of order step back and forth between neighbouring chunks.
        self._block = lru_cache(maxsize=2)(partial(self._chunk, check=False))

    def close(self) -> None:
        """Free the cached chunks.

        The cache refers back to this object, so they would stay until the cycle collector runs.
        """
        self._block.cache_clear()

    def was_closed(self) -> bool:
        return self._closed

    def log_range(self) -> LogRange | None:
        return self._summary.log_range

    def topics(self) -> list[str]:
        return [channel.topic for channel in self._summary.channels.values()]

    def fetch(self, place: MessageLocation) -> memoryview:
        if place.block == LOOSE:
            return memoryview(self._file.read(place.offset, place.size))
        return self._block(place.block).content[place.offset : place.offset + place.size]

    def batches(self, scan: Scan) -> Iterator[Batch]:
        self._schemas, self._channels, self._unpacked = {}, {}, 0
        summary, damaged = self._summary, len(scan.damage)
        # No record reaches past the next chunk that the summary lists, and reading can always go on from there.
        stops = [*sorted(chunk for chunk in summary.chunks if chunk < summary.start), summary.start]
        position, indexes_end, last_chunk, ended = len(MAGIC), 0, 0, False
        while position < summary.start and not ended:
            stop = stops[bisect_right(stops, position)]
            opcode, end = self._record(position)
            if position in summary.chunks:
                opcode, indexes_end = Opcode.CHUNK, summary.chunks[position].end
            elif not summary.chunks and opcode != _MESSAGE_OP and self._is_chunk(position):
                # With a changed opcode it would pass for a record that readers skip.
                opcode, last_chunk = Opcode.CHUNK, position
            if (opcode == 0 or end > stop) and not summary.chunks:
                if opcode == Opcode.CHUNK:
                    yield from self._salvage(position, scan)
                # A wrong length may have led past some chunks before it showed.
                last_chunk = stop = self._next_chunk(last_chunk)
                if stop < summary.start or self._closed or end <= stop:
                    scan.lose(f"the record at byte {position:,} is malformed")
                position = stop
                continue
            if opcode == 0 or end > stop:
                harmless = position < indexes_end and position not in summary.chunks
                damage = f"the record at byte {position:,} is malformed"
                scan.note(damage) if harmless else scan.lose(damage, summary.loss(position))
                position = stop
                continue
            ended = self._ends_data(opcode, position, end)
            yield from self._take(opcode, position, end, scan)
            position = end
        for number, record in summary.channels.items():
            if number not in self._channels:
                self._admit(number, record, scan)
        if not self._closed:
            (scan.note if ended else scan.lose)(f"it ends at byte {self._file.size:,}, with no footer")
        if summary.problem:
            scan.note(summary.problem)
        if len(scan.damage) == damaged and self._data_fails:
            scan.note("its data section fails its checksum, though every chunk passes its own")

    @cached_property
    def _summary(self) -> Summary:
        return read_summary(self._file) if self._closed else Summary(self._file.size)

    @cached_property
    def _data_fails(self) -> bool:
        """Whether the data section has a checksum, and fails it. Most writers leave it out, which costs nothing."""
        position = self._summary.start - len(_DATA_END) - 4
        if not self._closed or self._summary.problem:
            position = len(MAGIC)
            while (record := self._record(position))[0] not in (0, Opcode.DATA_END):
                position = record[1]
        data_end = self._file.read(position, len(_DATA_END) + 4)
        crc = int.from_bytes(data_end[-4:], "little") if data_end[:-4] == _DATA_END else 0
        return crc != 0 and self._file.crc32(0, position) != crc

    def _record(self, position: int) -> tuple[int, int]:
        """The opcode of the record here, and its end."""
        head = self._file.read(position, RECORD.size)
        opcode, length = RECORD.unpack(head) if len(head) == RECORD.size else (0, 0)
        return opcode, position + RECORD.size + length

    def _is_chunk(self, position: int) -> bool:
        """Whether a chunk's head lies here, with the two lengths that agree."""
        head = Cursor(memoryview(self._file.read(position + RECORD.size, _LONGEST_CHUNK_HEAD)))
        try:
            _, _, (stored,) = head.numbers("QQQI"), head.text(), head.numbers("Q")
        except MALFORMED:
            return False
        return position + RECORD.size + head.position + stored == self._record(position)[1]

    def _next_chunk(self, after: int) -> int:
        """Where reading can go on in a file with no index."""
        end = self._summary.start
        return next(filter(self._is_chunk, self._file.find(_CHUNK_HEAD, after + 1, end)), end)

    def _ends_data(self, opcode: int, position: int, end: int) -> bool:
        # With a sound summary the end is known, and a changed byte cannot move it.
        unknown = not self._closed or bool(self._summary.problem)
        return unknown and opcode == Opcode.DATA_END and end - position == RECORD.size + 4

    def _take(self, opcode: int, position: int, end: int, scan: Scan) -> list[Batch]:
        try:
            if opcode == Opcode.CHUNK:
                indexes_end = chunk.end if (chunk := self._summary.chunks.get(position)) else end
                return self._walk(self._chunk(position), scan, range(end, indexes_end))
            if opcode in _READ:
                return self._walk(
                    _RecordReader(memoryview(self._file.read(position, end - position)), LOOSE, position), scan
                )
            if opcode == Opcode.ATTACHMENT:
                crc = int.from_bytes(self._file.read(end - 4, 4), "little")
                if crc and self._file.crc32(position + RECORD.size, end - 4) != crc:
                    raise Damage("fails its checksum")
        except (Damage, *MALFORMED) as error:
            problem = str(error) if isinstance(error, Damage) else "is malformed"
            damage = f"the {Opcode(opcode).name.lower()} at byte {position:,} {problem}"
            if opcode == Opcode.CHUNK:
                scan.lose(damage, self._summary.loss(position) or self._declared_loss(position, problem))
            else:
                (scan.lose if opcode == Opcode.MESSAGE else scan.note)(damage)
        return []

    def _declared_loss(self, position: int, problem: str) -> Loss | None:
        """The loss that a damaged chunk's own times give.

        They have no checksum, so they are believed only if the damage was found in its content.
        """
        if problem != "fails its checksum" and not problem.startswith("cannot be unpacked"):
            return None
        start_ns, end_ns = struct.unpack("<QQ", self._file.read(position + RECORD.size, 16))
        return Loss(start_ns, end_ns, None) if end_ns else None

    def _salvage(self, position: int, scan: Scan) -> list[Batch]:
        try:
            return self._walk(self._chunk(position), scan)
        except (Damage, *MALFORMED):
            return []

    def _chunk(self, position: int, *, check: bool = True) -> _RecordReader:
        """The records of a chunk. A message that is fetched again needs no `check`, since its own checksum was kept."""
        head = Cursor(memoryview(self._file.read(position + RECORD.size, _LONGEST_CHUNK_HEAD)))
        (_, _, size, crc), compression, (stored,) = head.numbers("QQQI"), head.text(), head.numbers("Q")
        start = position + RECORD.size + head.position
        if stored == size == _NOT_YET_KNOWN and not self._closed:
            stored, size, crc = self._file.size - start + 1, limits.MAX_CHUNK, 0
            size = size if compression else stored
        if start + stored > self._record(position)[1]:
            raise Damage("is malformed")
        content = memoryview(self._file.read(start, stored))
        cut = len(content) < stored
        if compression:
            content = unpack(content, compression, size, cut=cut)
        elif stored != size:
            raise Damage("is malformed")
        checked = check and crc != 0 and len(content) == size
        if checked and crc32(content) != crc:
            raise Damage("fails its checksum")
        return _RecordReader(content, position if compression else LOOSE, 0 if compression else start, cut, checked)

    def _walk(self, records: _RecordReader, scan: Scan, indexes: range = range(0)) -> list[Batch]:
        """The messages among these records: all or none, since a wrong length spoils a message before it shows."""
        content, block, base, cut, checked = records
        if not checked and self._data_fails:
            raise Damage(_FAILS_DATA_CHECKSUM)
        self._unpacked += len(content)
        limits.check_unpacked(self._unpacked, self._file.size)
        read_indexes = partial(self._file.read, indexes.start, min(indexes.stop - indexes.start, len(content)))
        at_once = plain_run(content, base, self._channels, read_indexes)
        table, log_range = at_once or self._one_by_one(content, base, scan, cut=cut)
        batch = Batch(content, scan.channels, table, self._number, block)
        limits.check_messages(batch)
        scan.saw(log_range)
        return [batch]

    def _one_by_one(
        self, content: memoryview, base: int, scan: Scan, *, cut: bool
    ) -> tuple[list[int], LogRange | None]:
        table: list[int] = []
        times: list[int] = []
        channels, read_head, total, end = self._channels, _MESSAGE_HEAD.unpack_from, len(content), 0
        while end < total:
            start = end + _MESSAGE_HEAD.size
            opcode, length, number, log_ns = read_head(content, end) if start <= total else (0, 0, 0, 0)
            if opcode == _MESSAGE_OP and start <= (stop := end + 9 + length) <= total:
                if number not in channels:
                    self._recover(number, scan)
                times.append(log_ns)
                if (channel := channels[number]) is not None:
                    table += channel, log_ns, start, stop - start, base + start
                end = stop
            elif record := mcap_records.record_at(content, end, cut=cut):
                opcode, start, end = record
                if opcode == _MESSAGE_OP:
                    raise Damage("is malformed")
                self._define(opcode, content[start:end], scan)
            else:
                break
        if max(times, default=0) >> 63:
            raise Damage("is malformed")
        return table, LogRange.of(times)

    def _define(self, opcode: int, body: memoryview, scan: Scan) -> None:
        if opcode == Opcode.SCHEMA:
            self._schemas.update([mcap_records.read_schema(body)])
        elif opcode == Opcode.METADATA:
            scan.metadata.append(mcap_records.read_metadata(body))
        elif opcode == Opcode.CHANNEL:
            self._admit(*mcap_records.read_channel(body), scan)

    def _admit(self, number: int, record: ChannelRecord, scan: Scan) -> None:
        schema = self._schemas.get(record.schema_id) or self._summary.schemas.get(record.schema_id)
        self._channels[number] = scan.admit(record.channel(schema if schema and record.schema_id else Schema()))

    def _recover(self, number: int, scan: Scan) -> None:
        """Look up in the summary a channel whose record lay in a lost chunk."""
        if record := self._summary.channels.get(number):
            self._admit(number, record, scan)
        elif scan.damage and not self._summary.channels:
            scan.note(f"the topic of channel {number} is lost")
            self._channels[number] = None
        else:
            raise Damage("has a message on no channel")
