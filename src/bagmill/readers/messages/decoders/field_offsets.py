"""A form of binary messages that have one size, and each number at one offset."""

from typing import Any

import numpy as np

from bagmill.model.episode import Array, Times


class FieldOffsets:
    """A subclass walks one message, and notes its numbers and which of its bits belong to the form."""

    traced: Any

    def __init__(self, data: memoryview) -> None:
        self.dtypes: dict[int, np.dtype[np.generic]] = {}
        self._example = np.frombuffer(data, np.uint8).copy()
        self._fixed_bits = np.zeros(len(data), np.uint8)

    def match(self, content: memoryview, starts: Times, sizes: Times) -> tuple[Times, Array]:
        size = len(self._example)
        if not len(sized := np.flatnonzero(sizes == size)):
            return sized, np.empty((0, size), np.uint8)
        from_each_byte = np.ndarray(len(content) - size + 1, f"V{size}", content, 0, (1,))
        messages = from_each_byte[starts[sized]].view(np.uint8).reshape(-1, size)
        extremes = np.array([np.bitwise_or.reduce(messages), np.bitwise_and.reduce(messages)])
        if self._fit(extremes).all():
            return sized, messages
        fits = self._fit(messages)
        return sized[fits], messages[fits]

    def _fit(self, messages: Array) -> Array:
        fits: Array = ((messages ^ self._example) & self._fixed_bits).max(axis=1) == 0
        return fits

    def read(self, messages: Array, positions: list[int], dtype: np.dtype[np.generic]) -> Array:
        numbers = np.empty((len(messages), len(positions)), dtype)
        for column, position in enumerate(positions):
            numbers[:, column] = self._column(messages, position)
        return numbers

    def _column(self, messages: Array, position: int) -> Array:
        stored = self.dtypes[position]
        return messages[:, position : position + stored.itemsize].view(stored)[:, 0]

    def is_time(self, position: int) -> bool:
        return self.dtypes[position].str[1:] in ("i4", "u4")
