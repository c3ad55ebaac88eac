"""Writes and parses TFRecord files, in which each checksummed record holds one `tf.train.Example`."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bagmill.heartbeat import beat
from bagmill.model.episode import Array

LENGTH_SIZE, CHECKSUM_SIZE = 8, 4
HEADER_SIZE = LENGTH_SIZE + CHECKSUM_SIZE
MAX_PAYLOAD = 2**31 - 1
BYTES, FLOATS, INTEGERS = 1, 2, 3  # the field numbers of a feature's three kinds of list

_VARINT, _DELIMITED = 0, 2  # protobuf's wire types
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_LONGEST_HEAD = 20  # a tag and a varint
_BLOCK = 1 << 20

# Gives a file's bytes from a start to an end. The parser asks only for the heads of fields, so pictures stay on disk.
Read = Callable[[int, int], bytes | memoryview]


class Field(NamedTuple):
    """Where the body of a protobuf field lies in the file."""

    number: int
    start: int
    end: int


def payloads(read: Read, file_size: int) -> Iterator[Field]:
    """The payload of each record. Raises ValueError at a record that is cut short."""
    position = 0
    while position < file_size:
        end = position + HEADER_SIZE + int.from_bytes(read(position, position + LENGTH_SIZE), "little")
        if end + CHECKSUM_SIZE > file_size:
            raise ValueError(f"the record at byte {position} is cut short")
        yield Field(0, position + HEADER_SIZE, end)
        position = end + CHECKSUM_SIZE


def matches_checksum(read: Read, start: int, end: int) -> bool:
    """Whether a record's length, or its payload, agrees with the checksum that follows."""
    crc = 0
    for position in range(start, end, _BLOCK):
        crc = _crc(bytes(read(position, min(position + _BLOCK, end))), crc)
    return _masked(crc) == read(end, end + CHECKSUM_SIZE)


def features(read: Read, payload: Field) -> dict[str, Field]:
    """Each feature's list of values, by key. The list's number is BYTES, FLOATS or INTEGERS."""
    lists = {}
    for entry in (entry for example in fields(read, payload) for entry in fields(read, example)):
        parts = {part.number: part for part in fields(read, entry)}
        for values in fields(read, parts[2]) if 2 in parts else ():
            lists[str(read(parts[1].start, parts[1].end), "utf-8")] = values
    return lists


def fields(read: Read, message: Field) -> Iterator[Field]:
    """The fields of a message. Numbers that are not packed come one to a field, and joined give the packed form."""
    position = message.start
    while position < message.end:
        head = read(position, position + _LONGEST_HEAD)
        tag, used = (head[0], 1) if head[0] < 0x80 else _varint(head, 0)
        if tag & 7 == _DELIMITED:
            size, used = _varint(head, used)
        else:
            size = _varint(head, used)[1] - used if tag & 7 == _VARINT else _FIXED_SIZES.get(tag & 7, -1)
        if not 0 <= size <= message.end - position - used:
            raise ValueError(f"byte {position} begins no field")
        yield Field(tag >> 3, position + used, position + used + size)
        position += used + size


def byte_strings(read: Read, values: Field) -> list[bytes | memoryview]:
    return [read(start, end) for _, start, end in fields(read, values)]


def numbers(read: Read, values: Field) -> Array:
    """A list of FLOATS as float32, or of INTEGERS as int64."""
    packed = b"".join(byte_strings(read, values))
    return np.frombuffer(packed, "<f4") if values.number == FLOATS else _unpacked_varints(packed)


def write_record(file: BinaryIO, entries: Iterable[bytes], size: int) -> int:
    """Write an Example whose entries come in blocks of `size` bytes in all. Returns where in the file they begin."""
    head = field_head(1, size)
    length = struct.pack("<Q", len(head) + size)
    file.write(length + _masked(_crc(length)) + head)
    start, crc = file.tell(), _crc(head)
    for block in entries:
        crc = _crc(block, crc)
        file.write(block)
        beat()
    file.write(_masked(crc))
    return start


def field_head(number: int, size: int) -> bytes:
    """The bytes that precede the `size` bytes of a length-delimited field."""
    head = bytearray([number << 3 | _DELIMITED])
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def entry_head(key: str, size: int, kind: int = BYTES) -> bytes:
    """The bytes that precede the `size` bytes of a feature's list."""
    name, inner = key.encode(), field_head(kind, size)
    head = field_head(1, len(name)) + name + field_head(2, len(inner) + size) + inner
    return field_head(1, len(head) + size) + head


def step_entry(key: str, values: Array) -> bytes:
    return text_entry(key, values.tolist()) if values.dtype.kind in "UO" else number_entry(key, values)


def text_entry(key: str, texts: Iterable[str]) -> bytes:
    return _bytes_entry(key, map(str.encode, texts))


def number_entry(key: str, values: Array) -> bytes:
    if encoding_of(values.dtype.name) == "bytes":
        return _bytes_entry(key, (row.tobytes() for row in values.astype("<f8")))
    floats = values.dtype.kind == "f"
    packed = values.astype("<f4").tobytes() if floats else _packed_varints(values.astype(np.int64).ravel())
    body = field_head(1, len(packed)) + packed
    return entry_head(key, len(body), FLOATS if floats else INTEGERS) + body


def encoding_of(dtype: str) -> str:
    """A list of FLOATS holds only float32, so float64 is stored as a byte string for each step."""
    return "bytes" if dtype == "float64" else "none"


def _bytes_entry(key: str, items: Iterable[bytes]) -> bytes:
    # Most steps repeat the text of the step before.
    body = b"".join((field_head(1, len(item)) + item) * len(list(run)) for item, run in groupby(items))
    return entry_head(key, len(body)) + body


def _crc(data: bytes, before: int = 0) -> int:
    import google_crc32c  # `training` checks no sums, and runs without this library

    return int(google_crc32c.extend(before, data))


def _masked(crc: int) -> bytes:
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(data: bytes | memoryview, position: int) -> tuple[int, int]:
    """The number at this position, and the position after it."""
    value = shift = 0
    while position < len(data) and shift < 70:
        digit, position = data[position], position + 1
        value, shift = value | (digit & 0x7F) << shift, shift + 7
        if digit < 0x80:
            return value, position
    raise ValueError("a number has no end")


def _packed_varints(values: NDArray[np.int64]) -> bytes:
    bits = max(1, int(values.view(np.uint64).max(initial=0)).bit_length())
    groups = values.view(np.uint64)[:, None] >> np.arange(0, bits, 7, dtype=np.uint64)
    used = groups > 0
    used[:, 0] = True
    digits = (groups & np.uint64(0x7F)).astype(np.uint8)
    digits[:, :-1] |= used[:, 1:].astype(np.uint8) << 7
    return bytes(digits[used].tobytes())


def _unpacked_varints(packed: bytes) -> NDArray[np.int64]:
    digits = np.frombuffer(packed, np.uint8)
    if not len(digits):
        return np.empty(0, np.int64)
    starts = np.flatnonzero(np.append(True, digits[:-1] < 0x80))
    shifts = 7 * (np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits))))
    return np.add.reduceat((digits & 0x7F).astype(np.uint64) << shifts.astype(np.uint64), starts).view(np.int64)
