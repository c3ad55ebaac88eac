"""ROS 1 bags (format 2.0), read front to back, so that a bag with no index reads like any other."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import BinaryIO, NamedTuple

from bagmill.errors import CaptureError
from bagmill.model.units import SECOND
from bagmill.readers import limits
from bagmill.readers.batch import Batch
from bagmill.readers.message import LOOSE, Channel, Damage, LogRange, Loss, MessageLocation
from bagmill.readers.messages.byte_file import ByteFile
from bagmill.readers.messages.compression import unpack
from bagmill.readers.messages.containers.scan import Scan
from bagmill.readers.names import same_topic

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _HEADER, _INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(2, 8))
_UINT32 = struct.Struct("<I")
_UINT64 = struct.Struct("<Q")
_PAIR = struct.Struct("<II")
_CHUNK_FIELD = re.compile(re.escape(b"\4\0\0\0op=" + _CHUNK))
_LONGEST_CHUNK_HEADER = 48
_MALFORMED = (Damage, struct.error, KeyError, UnicodeDecodeError)

_OP, _CONN, _TIME = b"\4\0\0\0op=\2", b"\t\0\0\0conn=", b"\r\0\0\0time="
_HEAD_SIZE = 46
# What stands before a message's data, with its fields in the C++ recorder's order and in Python's.
_USUAL_HEADS = (
    (struct.Struct("<13sI17sIII"), b"&\0\0\0" + _CONN, _OP + _TIME),
    (struct.Struct("<21sI9sIII"), b"&\0\0\0" + _OP + _CONN, _TIME),
)

Fields = dict[bytes, bytes]


def _fields(header: bytes) -> Fields:
    fields, position = {}, 0
    while position < len(header):
        (size,) = _UINT32.unpack_from(header, position)
        name, equals, value = header[position + 4 : position + 4 + size].partition(b"=")
        position += 4 + size
        if not equals or position > len(header):
            raise Damage("is malformed")
        fields[name] = value
    return fields


def _time_ns(value: bytes) -> int:
    seconds, nanoseconds = _PAIR.unpack(value)
    return int(seconds * SECOND + nanoseconds)


def _channel(header: Fields, data: bytes) -> Channel:
    about = _fields(data)
    definition = about.get(b"message_definition", b"")
    return Channel(header[b"topic"].decode(), about[b"type"].decode(), "ros1", "ros1msg", definition)


class _IndexedChunk(NamedTuple):
    start_ns: int
    end_ns: int
    counts: dict[int, int]  # by connection


@dataclass
class _Index:
    start: int  # where the chunks end
    is_whole: bool = False
    declared: int = 0  # where the bag's header says that the chunks end
    channels: dict[int, Channel] = field(default_factory=dict)
    chunks: dict[int, _IndexedChunk] = field(default_factory=dict)  # by position

    def loss(self, position: int) -> Loss | None:
        if not (chunk := self.chunks.get(position)):
            return None
        known = chunk.counts.keys() <= self.channels.keys()
        topics = frozenset(same_topic(self.channels[number].topic) for number in chunk.counts) if known else None
        return Loss(chunk.start_ns, chunk.end_ns, topics)


class BagFile:
    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number = ByteFile(file), number
        self._channels: dict[int, int | None] = {}
        self._unpacked = 0
        # Frames that were logged out of order step back and forth between neighbouring chunks.
        self._block = lru_cache(maxsize=2)(self._chunk)

    def close(self) -> None:
        """Free the cached chunks.

        The cache refers back to this object, so they would stay until the cycle collector runs.
        """
        self._block.cache_clear()

    def was_closed(self) -> bool:
        return self._index.is_whole

    def log_range(self) -> LogRange | None:
        if not (chunks := [chunk for chunk in self._index.chunks.values() if chunk.counts]):
            return None
        count = sum(sum(chunk.counts.values()) for chunk in chunks)
        return LogRange(min(chunk.start_ns for chunk in chunks), max(chunk.end_ns for chunk in chunks), count)

    def topics(self) -> list[str]:
        return [channel.topic for channel in self._index.channels.values()]

    def fetch(self, place: MessageLocation) -> memoryview:
        if place.block == LOOSE:
            return memoryview(self._file.read(place.offset, place.size))
        return self._block(place.block)[0][place.offset : place.offset + place.size]

    def batches(self, scan: Scan) -> Iterator[Batch]:
        self._channels, self._unpacked = {}, 0
        index = self._index
        if not index.is_whole:
            self._file.drop_unwritten_end()
        last = min(index.start, self._file.size)
        # No record reaches past the next chunk that the index lists, and reading can always go on from there.
        stops = [*sorted(chunk for chunk in index.chunks if chunk < last), last]
        position, last_chunk, reached_index = len(MAGIC), 0, False
        while position < last:
            stop = end = stops[bisect_right(stops, position)]
            try:
                header, start, size = self._record(position)
                if start + size > stop and index.is_whole:
                    raise Damage("is malformed")
                end = start + size
                if header[b"op"] == _CHUNK:
                    last_chunk = max(last_chunk, position)
                if end > last and self._next_chunk(last_chunk) < last:
                    raise Damage("is malformed")
                reached_index |= end == index.declared <= self._file.size
                batches = self._take(header, position, start, size, scan)
            except _MALFORMED as error:
                damage = f"the record at byte {position:,} {error if isinstance(error, Damage) else 'is malformed'}"
                # A wrong length may have led past some chunks before it showed.
                if not index.is_whole and (last_chunk := self._next_chunk(last_chunk)) < last:
                    end = last_chunk
                if index.chunks and position not in index.chunks:
                    scan.note(damage)  # messages lie only in chunks
                elif index.is_whole or end < last:
                    scan.lose(damage, index.loss(position))
                batches, end = [], stop if index.is_whole else end
            yield from batches
            position = end
        for channel in (indexed for number, indexed in index.channels.items() if number not in self._channels):
            scan.admit(channel)
        if not index.is_whole:
            (scan.note if reached_index else scan.lose)(f"it ends at byte {self._file.size:,}, with no index")

    @cached_property
    def _index(self) -> _Index:
        missing = _Index(self._file.size)
        try:
            header, _, _ = self._record(len(MAGIC))
            (position,) = _UINT64.unpack(header[b"index_pos"])
            if position <= len(MAGIC):
                return missing
            index, missing.declared = _Index(position, is_whole=True), position
            for _ in range(sum(_UINT32.unpack(header[name])[0] for name in (b"conn_count", b"chunk_count"))):
                fields, start, size = self._record(position)
                data, position = self._file.read(start, size), start + size
                if fields[b"op"] == _CONNECTION:
                    index.channels[_UINT32.unpack(fields[b"conn"])[0]] = _channel(fields, data)
                else:
                    times = _time_ns(fields[b"start_time"]), _time_ns(fields[b"end_time"])
                    counts = {number: count for number, count in _PAIR.iter_unpack(data)}  # noqa: C416
                    index.chunks[_UINT64.unpack(fields[b"chunk_pos"])[0]] = _IndexedChunk(*times, counts)
        except _MALFORMED:
            return missing
        return index if position <= self._file.size else missing

    def _record(self, position: int) -> tuple[Fields, int, int]:
        """The header of the record here, and the position and size of its data."""
        length = int.from_bytes(self._file.read(position, 4), "little")
        head = self._file.read(position + 4, length + 4) if 0 < length <= limits.MAX_SCHEMA else b""
        if len(head) < length + 4:
            raise Damage("is malformed")
        header = _fields(head[:length])
        if header.get(b"encryptor"):
            raise CaptureError("the bag is encrypted. Run `rosbag decrypt` on a copy.")
        return header, position + length + 8, _UINT32.unpack_from(head, length)[0]

    def _next_chunk(self, after: int) -> int:
        """Where reading can go on in a bag with no index. Writers differ in the order of a header's fields."""
        for field_position in self._file.find(_CHUNK_FIELD, after + 1, self._file.size):
            for position in range(max(after + 1, field_position - _LONGEST_CHUNK_HEADER), field_position):
                if 0 < int.from_bytes(self._file.read(position, 4), "little") <= _LONGEST_CHUNK_HEADER:
                    with suppress(*_MALFORMED):
                        if self._record(position)[0].keys() == {b"op", b"compression", b"size"}:
                            return position
        return self._file.size

    def _take(self, header: Fields, position: int, start: int, size: int, scan: Scan) -> list[Batch]:
        if header[b"op"] == _CHUNK:
            # A killed recorder leaves its last chunk's size at 0; if it is plain, its messages then read as loose ones.
            return self._walk(*self._chunk(position), scan, cut=start + size > self._file.size)
        was_chunk = position in self._index.chunks or b"compression" in header
        if was_chunk or header[b"op"] not in (_MESSAGE, _CONNECTION, _HEADER, _INDEX, _CHUNK_INFO):
            raise Damage("is malformed")
        if header[b"op"] in (_MESSAGE, _CONNECTION):
            return self._walk(memoryview(self._file.read(position, start + size - position)), LOOSE, position, scan)
        return []

    def _chunk(self, position: int) -> tuple[memoryview, int, int]:
        """A chunk's records, with the block and the offset that places within it count from."""
        header, start, size = self._record(position)
        stored = memoryview(self._file.read(start, size))
        if header[b"compression"] == b"none":
            return stored, LOOSE, start
        (unpacked,) = _UINT32.unpack(header[b"size"])
        return unpack(stored, header[b"compression"].decode(), unpacked, cut=len(stored) < size), position, 0

    def _walk(self, content: memoryview, block: int, base: int, scan: Scan, *, cut: bool = False) -> list[Batch]:
        """The messages among these records: all or none, since a wrong length spoils a message before it shows."""
        table, times, end, total = list[int](), [], 0, len(content)
        self._unpacked += total
        limits.check_unpacked(self._unpacked, self._file.size)
        head, before, between = _USUAL_HEADS[content[4:12] == _OP]
        while end < total:
            start = end + _HEAD_SIZE
            usual = head.unpack_from(content, end) if start <= total else None
            if usual and usual[0] == before and usual[2] == between and start + usual[5] <= total:
                number, log_ns, end = usual[1], usual[3] * SECOND + usual[4], start + usual[5]
            else:
                start = end + 8 + int.from_bytes(content[end : end + 4], "little")
                raw_header = content[end + 4 : start - 4]
                end = start + int.from_bytes(content[start - 4 : start], "little")
                if end > total:
                    if cut:
                        break
                    raise Damage("is malformed")
                header = _fields(bytes(raw_header))
                (number,) = _UINT32.unpack(header[b"conn"])
                if header[b"op"] == _CONNECTION:
                    self._channels[number] = scan.admit(_channel(header, bytes(content[start:end])))
                    continue
                log_ns, (head, before, between) = _time_ns(header[b"time"]), _USUAL_HEADS[raw_header[:8] == _OP]
            if number not in self._channels:
                self._recover(number, scan)
            times.append(log_ns)
            if (channel := self._channels[number]) is not None:
                table += channel, log_ns, start, end - start, base + start
        batch = Batch(content, scan.channels, table, self._number, block)
        limits.check_messages(batch)
        scan.saw(LogRange.of(times))
        return [batch]

    def _recover(self, number: int, scan: Scan) -> None:
        """Look up in the index a connection whose record lay in a lost chunk."""
        if channel := self._index.channels.get(number):
            self._channels[number] = scan.admit(channel)
        elif scan.damage and not self._index.is_whole:
            scan.note(f"the topic of connection {number} is lost")
            self._channels[number] = None
        else:
            raise Damage("has a message on no connection")
