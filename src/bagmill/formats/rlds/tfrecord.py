"""The wire format: a `tf.train.Example` inside a checksummed record."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

import google_crc32c
import numpy as np

from bagmill.heartbeat import beat
from bagmill.model.episode import Array
from bagmill.tf_wire import BYTES, FLOATS, INTEGERS, masked, packed_varints

MAX_PAYLOAD = 2**31 - 1


def field_head(number: int, size: int) -> bytes:
    """What stands before `size` bytes of a length-delimited field."""
    head = bytearray([number << 3 | 2])
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def entry_head(key: str, size: int, kind: int = BYTES) -> bytes:
    """What stands before `size` bytes of a feature's list."""
    name, inner = key.encode(), field_head(kind, size)
    head = field_head(1, len(name)) + name + field_head(2, len(inner) + size) + inner
    return field_head(1, len(head) + size) + head


def text_entry(key: str, texts: Iterable[str]) -> bytes:
    return _bytes_entry(key, map(str.encode, texts))


def _bytes_entry(key: str, items: Iterable[bytes]) -> bytes:
    body = b"".join(field_head(1, len(each)) + each for each in items)
    return entry_head(key, len(body)) + body


def encoding_of(dtype: str) -> str:
    """A list of floats holds only float32, so float64 goes as a buffer for each step."""
    return "bytes" if dtype == "float64" else "none"


def number_entry(key: str, values: Array) -> bytes:
    if encoding_of(values.dtype.name) == "bytes":
        return _bytes_entry(key, (row.tobytes() for row in values.astype("<f8")))
    floats = values.dtype.kind == "f"
    packed = values.astype("<f4").tobytes() if floats else packed_varints(values.astype(np.int64).ravel())
    body = field_head(1, len(packed)) + packed
    return entry_head(key, len(body), FLOATS if floats else INTEGERS) + body


def write_record(file: BinaryIO, entries: Iterable[bytes], size: int) -> int:
    """Write an Example whose entries come in blocks of `size` bytes in all. Returns where in the file they begin."""
    head = field_head(1, size)
    length = struct.pack("<Q", len(head) + size)
    file.write(length + _masked(google_crc32c.value(length)) + head)
    start, crc = file.tell(), google_crc32c.value(head)
    for block in entries:
        crc = google_crc32c.extend(crc, block)
        file.write(block)
        beat()
    file.write(_masked(crc))
    return start


def _masked(crc: int) -> bytes:
    return struct.pack("<I", masked(crc))
