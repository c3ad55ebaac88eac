"""ROS 1 bags (format 2.0), read front to back, so that a bag with no index reads like any other."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from bagmill.captures.compression import check_size, unpack
from bagmill.captures.messages import LOOSE, Channel, Damage, Message, Place, Wanted
from bagmill.errors import CaptureError
from bagmill.units import SECOND

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _CHUNK, _CONNECTION = b"\x02", b"\x05", b"\x07"
_UINT32 = struct.Struct("<I")
_TIME = struct.Struct("<II")
_MALFORMED = (struct.error, KeyError, UnicodeDecodeError)

Fields = dict[bytes, bytes]


def _fields(header: bytes) -> Fields:
    fields, position = {}, 0
    while position < len(header):
        (size,) = _UINT32.unpack_from(header, position)
        name, _, value = header[position + 4 : position + 4 + size].partition(b"=")
        if not name:
            raise Damage("a record's header is malformed")
        fields[name] = value
        position += 4 + size
    return fields


class BagFile:
    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number = file, number
        self._size = file.seek(0, os.SEEK_END)
        self._wanted: dict[int, bool] = {}
        self.channels: dict[int, Channel] = {}
        self.metadata: list[tuple[str, dict[str, str]]] = []

    def was_closed(self) -> bool:
        try:
            header, _, _ = self._record(len(MAGIC))
            (position,) = struct.unpack("<Q", header[b"index_pos"])
            if position == 0:
                return False
            for _ in range(sum(_UINT32.unpack(header[name])[0] for name in (b"conn_count", b"chunk_count"))):
                _, start, size = self._record(position)
                position = start + size
        except (Damage, *_MALFORMED):
            return False
        return bool(position <= self._size)

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        position = len(MAGIC)
        try:
            while position < self._size:
                header, start, size = self._record(position)
                if header.get(b"encryptor"):
                    raise CaptureError("the bag is encrypted. Run `rosbag decrypt` on a copy.")
                if header[b"op"] != _CHUNK:
                    if header[b"op"] in (_MESSAGE, _CONNECTION):
                        record = self._read(position, start - position + check_size(size))
                        yield from self._walk(memoryview(record), LOOSE, position, wanted)
                elif header[b"compression"] == b"none":
                    # A killed recorder leaves its last chunk's size at 0; those messages then read as loose ones.
                    yield from self._walk(memoryview(self._read(start, check_size(size))), LOOSE, start, wanted)
                else:
                    yield from self._walk(self.block(position), position, 0, wanted)
                position = start + size
        except _MALFORMED as error:
            raise Damage(f"the record at byte {position:,} is malformed") from error
        if not self.was_closed():
            raise Damage(f"it ends at byte {self._size:,}, with no index")

    def block(self, position: int) -> memoryview:
        header, start, size = self._record(position)
        if size == 0 or start + size > self._size:
            raise Damage(f"it ends at byte {self._size:,}, inside a chunk")
        (unpacked,) = _UINT32.unpack(header[b"size"])
        return memoryview(unpack(self._read(start, check_size(size)), header[b"compression"].decode(), unpacked))

    def _read(self, position: int, size: int) -> bytes:
        if position >= self._size:
            return b""
        self._file.seek(position)
        return self._file.read(min(size, self._size - position))

    def _record(self, position: int) -> tuple[Fields, int, int]:
        """The header of the record here, and the position and size of its data."""
        length = int.from_bytes(self._read(position, 4), "little")
        head = self._read(position + 4, check_size(length) + 4)
        if len(head) < length + 4:
            raise Damage(f"it ends at byte {self._size:,}, inside a record")
        if length == 0:
            raise Damage("there are zeros where a record should be")
        return _fields(head[:length]), position + length + 8, _UINT32.unpack_from(head, length)[0]

    def _walk(self, content: memoryview, block: int, base: int, wanted: Wanted) -> Iterator[Message]:
        end, total = 0, len(content)
        while end < total:
            start = end + 8 + int.from_bytes(content[end : end + 4], "little")
            raw_header, end = content[end + 4 : start - 4], start + int.from_bytes(content[start - 4 : start], "little")
            if end > total:
                raise Damage("a record is cut short")
            header = _fields(bytes(raw_header))
            (number,) = _UINT32.unpack(header[b"conn"])
            if header[b"op"] == _CONNECTION:
                about = _fields(bytes(content[start:end]))
                channel = Channel(
                    header[b"topic"].decode(), about[b"type"].decode(), "ros1", "ros1msg", about[b"message_definition"]
                )
                self._wanted[number] = wanted(self.channels.setdefault(number, channel))
            elif header[b"op"] == _MESSAGE and self._wanted[number]:
                seconds, nanoseconds = _TIME.unpack(header[b"time"])
                place = Place(self._number, block, base + start, end - start)
                yield Message(self.channels[number], seconds * SECOND + nanoseconds, content[start:end], place)
