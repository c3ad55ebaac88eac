"""Reads checksummed records, and the `tf.train.Example` in each."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import numpy as np

from bagmill.captures.arrays.contents import MAX_EPISODES, Array, check_count

_HEAD = struct.Struct("<QI")
_BLOCK = 1 << 20


def record_offsets(path: Path) -> tuple[list[int], bool]:
    """Where each whole record begins, and whether the last one ends the file."""
    offsets, position, size = list[int](), 0, path.stat().st_size
    with path.open("rb") as file:
        while len(head := file.read(_HEAD.size)) == _HEAD.size:
            length, crc = _HEAD.unpack(head)
            if crc != _checksum(memoryview(head)[:8]) or position + _HEAD.size + length + 4 > size:
                break
            offsets.append(position)
            check_count(len(offsets), MAX_EPISODES, "records")
            position = file.seek(position + _HEAD.size + length + 4)
    return offsets, position == size > 0


def read_example(path: Path, offset: int) -> dict[str, list[memoryview] | Array]:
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
                if kind == 1:
                    found[key] = items
                else:
                    found[key] = np.frombuffer(b"".join(items), "<f4") if kind == 2 else _varints(b"".join(items))
    return found


def _record(path: Path, offset: int) -> memoryview:
    """A local file is mapped, so that pictures stay on disk until they are read."""
    if isinstance(path, Path):
        return np.memmap(path, np.uint8, "r").data[offset:]
    with path.open("rb") as file:
        file.seek(offset)
        head = file.read(_HEAD.size)
        return memoryview(head + file.read(_HEAD.unpack(head)[0] + 4))


def _checksum(data: memoryview) -> int:
    crc = 0
    for start in range(0, len(data), _BLOCK):
        crc = google_crc32c.extend(crc, bytes(data[start : start + _BLOCK]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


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


def _varints(packed: bytes) -> Array:
    digits = np.frombuffer(packed, np.uint8)
    if not len(digits):
        return np.empty(0, np.int64)
    starts = np.flatnonzero(np.append(True, digits[:-1] < 0x80))
    shifts = 7 * (np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits))))
    values: Array = np.add.reduceat((digits & 0x7F).astype(np.uint64) << shifts.astype(np.uint64), starts)
    return values.view(np.int64)
