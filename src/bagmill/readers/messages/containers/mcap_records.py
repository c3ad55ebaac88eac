"""The layout of MCAP's records. Unlike the mcap library's parsers, these check each length against what is there."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from bagmill.readers.message import Channel

MAGIC = b"\x89MCAP0\r\n"

RECORD = struct.Struct("<BQ")
FOOTER = struct.Struct("<QQI")
MALFORMED = (struct.error, UnicodeDecodeError)


class Cursor:
    """Reads a record's fields in turn. Raises struct.error past its end."""

    def __init__(self, body: memoryview) -> None:
        self._body, self.position = body, 0

    def numbers(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(f"<{layout}", self._body, self.position)
        self.position += struct.calcsize(f"<{layout}")
        return values

    def data(self) -> memoryview:
        (size,) = self.numbers("I")
        self.position += size
        if self.position > len(self._body):
            raise struct.error("a field is longer than its record")
        return self._body[self.position - size : self.position]

    def text(self) -> str:
        return str(self.data(), "utf-8")


class Schema(NamedTuple):
    name: str = ""
    encoding: str = ""
    data: bytes = b""


class ChannelRecord(NamedTuple):
    schema_id: int
    topic: str
    encoding: str

    def channel(self, schema: Schema) -> Channel:
        return Channel(self.topic, schema.name, self.encoding, schema.encoding, schema.data)


def read_schema(body: memoryview) -> tuple[int, Schema]:
    cursor = Cursor(body)
    return cursor.numbers("H")[0], Schema(cursor.text(), cursor.text(), bytes(cursor.data()))


def read_channel(body: memoryview) -> tuple[int, ChannelRecord]:
    cursor = Cursor(body)
    number, schema_id = cursor.numbers("HH")
    return number, ChannelRecord(schema_id, cursor.text(), cursor.text())


def read_metadata(body: memoryview) -> tuple[str, dict[str, str]]:
    cursor = Cursor(body)
    name, pairs, values = cursor.text(), cursor.data(), {}
    cursor = Cursor(pairs)
    while cursor.position < len(pairs):
        key = cursor.text()
        values[key] = str(cursor.data(), "utf-8", "replace")
    return name, values


def record_at(content: memoryview, position: int, *, cut: bool = False) -> tuple[int, int, int] | None:
    """A record's opcode, and where its body starts and ends. In `cut` content, None for a record that is unfinished."""
    start = position + RECORD.size
    opcode, length = RECORD.unpack_from(content, position) if start <= len(content) else (0, 0)
    if start + length > len(content) and cut:
        return None
    if start + length > len(content) or opcode == 0:
        raise struct.error("a record is longer than what holds it")
    return opcode, start, start + length


def records(content: memoryview) -> Iterator[tuple[int, int, int]]:
    end = 0
    while end < len(content) and (record := record_at(content, end)):
        yield record
        end = record[2]
