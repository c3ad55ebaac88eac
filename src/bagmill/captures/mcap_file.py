"""MCAP files, read front to back.

The mcap library parses the records; the walk is ours, since the library tells no positions,
and loses a cut file's unfinished chunk.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from bagmill.captures.compression import check_size, unpack
from bagmill.captures.messages import LOOSE, Channel, Damage, Message, Place, Wanted

MAGIC = b"\x89MCAP0\r\n"

_RECORD = struct.Struct("<BQ")
_MESSAGE = struct.Struct("<HIQQ")
_CHUNK = struct.Struct("<QQQII")
_FOOTER_SIZE = 20
_MESSAGE_OP = int(Opcode.MESSAGE)
_READ = {Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.METADATA}


class McapFile:
    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number = file, number
        self._size = file.seek(0, os.SEEK_END)
        self._schemas: dict[int, records.Schema] = {}
        self._wanted: dict[int, bool] = {}
        self.channels: dict[int, Channel] = {}
        self.metadata: list[tuple[str, dict[str, str]]] = []

    def was_closed(self) -> bool:
        footer = _RECORD.size + _FOOTER_SIZE + len(MAGIC)
        tail = self._read(max(0, self._size - footer), footer)
        return tail.startswith(_RECORD.pack(Opcode.FOOTER, _FOOTER_SIZE)) and tail.endswith(MAGIC)

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        position = len(MAGIC)
        try:
            while len(head := self._read(position, _RECORD.size)) == _RECORD.size:
                opcode, length = _RECORD.unpack(head)
                if opcode == Opcode.FOOTER and self.was_closed():
                    return
                if opcode == 0:
                    raise Damage("there are zeros where a record should be")
                if opcode == Opcode.CHUNK:
                    content, block, base = self._chunk(position)
                    yield from self._walk(content, block, base, wanted)
                elif opcode in _READ:
                    record = memoryview(self._read(position, _RECORD.size + check_size(length)))
                    yield from self._walk(record, LOOSE, position, wanted)
                position += _RECORD.size + length
        except (struct.error, McapError, UnicodeDecodeError, OverflowError) as error:
            raise Damage(f"the record at byte {position:,} is malformed") from error
        raise Damage(f"it ends at byte {self._size:,}, with no footer")

    def block(self, position: int) -> memoryview:
        return self._chunk(position)[0]

    def _read(self, position: int, size: int) -> bytes:
        if position >= self._size:
            return b""
        self._file.seek(position)
        return self._file.read(min(size, self._size - position))

    def _chunk(self, position: int) -> tuple[memoryview, int, int]:
        """A chunk's records, with the block and the offset that places within it count from."""
        _, length = _RECORD.unpack(self._read(position, _RECORD.size))
        body = memoryview(self._read(position + _RECORD.size, check_size(length)))
        _, _, size, crc, name_size = _CHUNK.unpack_from(body)
        compression = bytes(body[_CHUNK.size : _CHUNK.size + name_size]).decode()
        (stored,) = struct.unpack_from("<Q", body, _CHUNK.size + name_size)
        start = _CHUNK.size + name_size + 8
        content, cut = body[start : start + stored], len(body) < length
        if compression and cut:
            raise Damage(f"it ends at byte {self._size:,}, inside a chunk")
        if compression:
            content = memoryview(unpack(content, compression, size))
        if crc and not cut and zlib.crc32(content) != crc:
            raise Damage(f"the chunk at byte {position:,} fails its checksum")
        return (content, position, 0) if compression else (content, LOOSE, position + _RECORD.size + start)

    def _walk(self, content: memoryview, block: int, base: int, wanted: Wanted) -> Iterator[Message]:
        end, total = 0, len(content)
        while end < total:
            start = end + _RECORD.size
            opcode, length = _RECORD.unpack_from(content, end) if start <= total else (0, 0)
            end = start + length
            if end > total or opcode == 0:
                raise Damage("a record is cut short")
            if opcode != _MESSAGE_OP:
                self._define(opcode, content[start:end], wanted)
                continue
            number, _, log_ns, _ = _MESSAGE.unpack_from(content, start)
            if number not in self._wanted or length < _MESSAGE.size or log_ns >> 63:
                raise Damage("a message is malformed")
            if self._wanted[number]:
                start += _MESSAGE.size
                place = Place(self._number, block, base + start, end - start)
                yield Message(self.channels[number], log_ns, content[start:end], place)

    def _define(self, opcode: int, body: memoryview, wanted: Wanted) -> None:
        stream = ReadDataStream(io.BytesIO(body))
        if opcode == Opcode.SCHEMA:
            definition = records.Schema.read(stream)
            self._schemas[definition.id] = definition
        elif opcode == Opcode.METADATA:
            metadata = records.Metadata.read(stream)
            self.metadata.append((metadata.name, metadata.metadata))
        elif opcode == Opcode.CHANNEL:
            found = records.Channel.read(stream)
            schema = self._schemas.get(found.schema_id) or records.Schema(id=0, data=b"", encoding="", name="")
            channel = Channel(found.topic, schema.name, found.message_encoding, schema.encoding, schema.data)
            self._wanted[found.id] = wanted(self.channels.setdefault(found.id, channel))
