"""Where a ROS message's numbers lie in its bytes, which holds for every message with the same texts and lengths."""

import copy
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype

from bagmill.readers.messages.decoders.field_offsets import FieldOffsets
from bagmill.readers.messages.decoders.forms import FIRST_TRACE


class RosForm(FieldOffsets):
    def __init__(self, types: dict[str, Any], decoded: Any, data: memoryview, *, is_cdr: bool) -> None:
        super().__init__(data)
        self._types, self._is_cdr, self._position = types, is_cdr, 0
        self._order = ">" if is_cdr and data[1] == 0 else "<"
        self._fix(4 if is_cdr else 0)
        self.traced = self._walk(Nodetype.NAME, decoded.__msgtype__, decoded)
        self.is_whole = 0 <= len(data) - self._position <= (3 if is_cdr else 0)

    def _walk(self, kind: Nodetype, about: Any, value: Any) -> Any:
        if kind == Nodetype.NAME:
            traced = copy.copy(value)
            for name, (inner_kind, inner) in self._types[about][1]:
                setattr(traced, name, self._walk(inner_kind, inner, getattr(value, name)))
            return traced
        if kind == Nodetype.BASE and about[0] == "string":
            self._fix(self._length())
            return value
        if kind == Nodetype.BASE:
            return self._numbers(about[0], 1)[0]
        (inner_kind, inner), count = about
        count = self._length() if kind == Nodetype.SEQUENCE else count
        if inner_kind == Nodetype.BASE and inner[0] != "string":
            return np.array(self._numbers(inner[0], count), np.int64)
        return [self._walk(inner_kind, inner, item) for item in value]

    def _numbers(self, name: str, count: int) -> range:
        dtype = np.dtype(name).newbyteorder(self._order)  # type: ignore[arg-type]
        if count:
            self._align(dtype.itemsize)
        positions = range(self._position, self._position + count * dtype.itemsize, dtype.itemsize)
        self.dtypes.update(dict.fromkeys(positions, dtype))
        self._position = positions.stop
        return range(FIRST_TRACE + positions.start, FIRST_TRACE + positions.stop, positions.step)

    def _length(self) -> int:
        self._align(4)
        self._fix(4)
        length = self._example[self._position - 4 : self._position].tobytes()
        return int.from_bytes(length, "big" if self._order == ">" else "little")

    def _align(self, size: int) -> None:
        self._position += (4 - self._position) % size if self._is_cdr else 0

    def _fix(self, size: int) -> None:
        self._fixed_bits[self._position : self._position + size] = 0xFF
        self._position += size
