"""Reads checksummed records, and the `tf.train.Example` in each."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import numpy as np

from bagmill.readers.datasets.contents import MAX_EPISODES, Array, check_count
from bagmill.readers.files import AnyFile, state_of
from bagmill.tf_wire import BYTES, FLOATS, FOOTER_SIZE, masked, unpacked_varints

_HEAD = struct.Struct("<QI")
_BLOCK = 1 << 20


def record_offsets(path: AnyFile) -> tuple[list[int], bool]:
    """Where each whole record begins, and whether the last one ends the file."""
    offsets, position, size = list[int](), 0, state_of(path).size
    with path.open("rb") as file:
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            length, crc = _HEAD.unpack(head)
            if crc != _checksum(memoryview(head)[:8]) or position + _HEAD.size + length + FOOTER_SIZE > size:
                break
            offsets.append(position)
            check_count(len(offsets), MAX_EPISODES, "records")
            position = file.seek(position + _HEAD.size + length + FOOTER_SIZE)
    return offsets, position == size > 0


def read_example(path: AnyFile, offset: int) -> dict[str, list[memoryview] | Array]:
    """By key, its numbers or its byte strings."""
    data = _record(path, offset)
    end = _HEAD.size + _HEAD.unpack_from(data)[0]
    payload = data[_HEAD.size : end]
    if struct.unpack_from("<I", data, end)[0] != _checksum(payload):
        raise ValueError("a record does not match its checksum")
    found: dict[str, list[memoryview] | Array] = {}
    for _, features in _fields(payload):
        for _, entry in _fields(features):
            parts = dict(_fields(entry))
            for kind, body in _fields(parts.get(2, memoryview(b""))):
                items = [item for _, item in _fields(body)]
                key = bytes(parts[1]).decode()
                if kind == BYTES:
                    found[key] = items
                else:
                    packed = b"".join(items)
                    found[key] = np.frombuffer(packed, "<f4") if kind == FLOATS else unpacked_varints(packed)
    return found


def _record(path: AnyFile, offset: int) -> memoryview:
    """A local file is mapped, so that pictures stay on disk until they are read."""
    if isinstance(path, Path):
        return np.memmap(path, np.uint8, "r").data[offset:]
    with path.open("rb") as file:
        file.seek(offset)
        head = file.read(_HEAD.size)
        return memoryview(head + file.read(_HEAD.unpack(head)[0] + FOOTER_SIZE))


def _checksum(data: memoryview) -> int:
    crc = 0
    for start in range(0, len(data), _BLOCK):
        crc = google_crc32c.extend(crc, bytes(data[start : start + _BLOCK]))
    return masked(crc)


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[position + count] & 0x7F) << 7 * count
        if data[position + count] < 0x80:
            return value, position + count + 1
    raise ValueError("a number has no end")


def _fields(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Numbers that are not packed come as their own bytes, which joined are the packed form."""
    position = 0
    while position < len(data):
        tag, start = _varint(data, position)
        if tag & 7 == 2:
            size, start = _varint(data, start)
            position = start + size
        else:
            position = _varint(data, start)[1] if tag & 7 == 0 else start + {1: 8, 5: 4}[tag & 7]
        yield tag >> 3, data[start:position]
