"""Reads from a file whose own lengths and offsets cannot be trusted."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from isal import isal_zlib

from bagmill.heartbeat import beat
from bagmill.readers.limits import MAX_CHUNK
from bagmill.readers.message import Damage

_BLOCK = 1 << 20
_SECTOR = 512
_LONGEST_MATCH = 64


class ByteFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)

    def read(self, position: int, size: int) -> bytes:
        """As many of these bytes as the file has."""
        size = min(size, self.size - position)
        if size <= 0 or position < 0:
            return b""
        if size > MAX_CHUNK:
            raise Damage(f"a record claims {size:,} bytes, over the limit of {MAX_CHUNK >> 20} MiB")
        beat()
        self._file.seek(position)
        return self._file.read(size)

    def crc32(self, start: int, end: int) -> int:
        crc = 0
        for position in range(start, min(end, self.size), _BLOCK):
            crc = isal_zlib.crc32(self.read(position, min(_BLOCK, end - position)), crc)
        return crc

    def find(self, pattern: re.Pattern[bytes], start: int, end: int) -> Iterator[int]:
        """Where a short pattern begins within this stretch."""
        for position in range(start, min(end, self.size), _BLOCK):
            for match in pattern.finditer(self.read(position, _BLOCK + _LONGEST_MATCH)):
                if match.start() < min(_BLOCK, end - position):
                    yield position + match.start()

    def drop_unwritten_end(self) -> None:
        """Ignore the zeros that a power cut or a copy that reserved its space leaves.

        They would pass for a message's end.
        """
        end = self.size
        while end:
            start = max(0, end - _BLOCK // 16)
            end = start + len(self.read(start, end - start).rstrip(b"\0"))
            if end > start:
                break
        if self.size - end >= _SECTOR:
            self.size = end
