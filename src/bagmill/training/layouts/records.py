"""Finds the features of a TFRecord file's records by stepping over them, so that no picture is read."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.tf_wire import BYTES, FLOATS, FOOTER_SIZE, HEADER_SIZE, unpacked_varints


class Field(NamedTuple):
    """Where the body of a protobuf field lies. In a `tf.train.Example` every field is length-delimited."""

    number: int
    start: int
    end: int


class TfRecordFile:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)

    def close(self) -> None:
        if getattr(self, "_file", -1) >= 0:
            os.close(self._file)
            self._file = -1

    __del__ = close

    def payloads(self) -> Iterator[Field]:
        at, size = 0, os.fstat(self._file).st_size
        while at < size:
            end = at + HEADER_SIZE + int.from_bytes(os.pread(self._file, 8, at), "little")
            if end + FOOTER_SIZE > size:
                raise ValueError(f"the record at byte {at} is cut short")
            yield Field(0, at + HEADER_SIZE, end)
            at = end + FOOTER_SIZE

    def features(self, payload: Field) -> dict[str, Field]:
        """Each feature's list. Its number says of which kind it is."""
        [features] = self.within(payload)
        found = {}
        for entry in self.within(features):
            key, feature = self.within(entry)
            [found[self.read(key).decode()]] = self.within(feature)
        return found

    def within(self, outer: Field) -> Iterator[Field]:
        at = outer.start
        while at < outer.end:
            head, size, used = os.pread(self._file, 6, at), 0, 1
            while True:
                size |= (head[used] & 0x7F) << 7 * (used - 1)
                used += 1
                if head[used - 1] < 0x80:
                    break
            if head[0] & 7 != 2 or at + used + size > outer.end:
                raise ValueError(f"byte {at} begins no field")
            yield Field(head[0] >> 3, at + used, at + used + size)
            at += used + size

    def read(self, field: Field) -> bytes:
        return os.pread(self._file, field.end - field.start, field.start)

    def numbers(self, feature: Field, dtype: str) -> Array:
        """All steps' values, flat. A list of bytes has a little-endian buffer for each step."""
        packed = b"".join(map(self.read, self.within(feature)))
        if feature.number == BYTES:
            return np.frombuffer(packed, np.dtype(dtype).newbyteorder("<"))
        return (np.frombuffer(packed, "<f4") if feature.number == FLOATS else unpacked_varints(packed)).astype(dtype)
