"""The form of a JSON message, as a pattern that takes the numbers from any text that is the same but for them."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, compress, count
from typing import Any

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.readers.fields import is_structure, is_time, members
from bagmill.readers.messages.decoders.forms import FIRST_TRACE

_TEXT_OR_NUMBER = re.compile(rb'"(?:[^"\\]|\\.)*"|(-?\d[-+.\deE]*)', re.DOTALL)

# Each takes only what the decoder would read as the same number. It reads `-0` as the integer, which has no sign.
_FLOAT = rb"((?:0|-0(?=[.eE])|-?+[1-9]\d{0,30}+)(?:\.\d++)?+(?:[eE][-+]?+\d++)?+)"
_INTEGER = rb"(0|-?+[1-9]\d{0,14}+)"
_PART_OF_TIME = rb"(0|[1-3]\d{9}|[1-9]\d{0,8}+)"
_LONG_INTEGER = rb"([1-8]\d{18}|[1-9]\d{15,17}+)"


class JsonForm:
    def __init__(self, data: memoryview, decode: Callable[[memoryview], Any]) -> None:
        text = bytes(data)
        numbers = [found.span() for found in _TEXT_OR_NUMBER.finditer(text) if found[1]]
        ends = [0, *chain.from_iterable(numbers), len(text)]
        between = [text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True)]
        self.traced = decode(memoryview(_joined(between, (b"%d" % trace for trace in count(FIRST_TRACE)))))
        self._patterns = [_FLOAT] * len(numbers)
        for trace, pattern in _integers(self.traced):
            if 0 <= (position := trace - FIRST_TRACE) < len(numbers):
                is_long = pattern == _INTEGER and re.fullmatch(_LONG_INTEGER, text[slice(*numbers[position])])
                self._patterns[position] = _LONG_INTEGER if is_long else pattern
        self.dtypes: dict[int, np.dtype[np.generic]] = {
            position: np.dtype(np.float64 if pattern == _FLOAT else np.int64)
            for position, pattern in enumerate(self._patterns)
        }
        self._pattern = re.compile(_joined(list(map(re.escape, between)), iter(self._patterns)))

    def match(self, content: memoryview, starts: Times, sizes: Times) -> tuple[Times, Array]:
        fullmatch = self._pattern.fullmatch
        found = [fullmatch(content, *span) for span in zip(starts.tolist(), (starts + sizes).tolist(), strict=True)]
        fitting = np.fromiter(compress(count(), found), np.int64)
        texts = chain.from_iterable(map(re.Match.groups, filter(None, found)))
        return fitting, np.fromiter(texts, object).reshape(len(fitting), self._pattern.groups)

    def read(self, messages: Array, positions: list[int], dtype: np.dtype[np.generic]) -> Array:
        numbers = np.empty((len(messages), len(positions)), dtype)
        for column, position in enumerate(positions):
            parse = float if self._patterns[position] == _FLOAT else int
            numbers[:, column] = np.fromiter(map(parse, messages[:, position].tolist()), self.dtypes[position])
        return numbers

    def is_time(self, position: int) -> bool:
        return self._patterns[position] == _PART_OF_TIME


def _joined(between: list[bytes], numbers: Iterator[bytes]) -> bytes:
    return between[0] + b"".join(next(numbers) + text for text in between[1:])


def _integers(traced: Any) -> Iterator[tuple[int, bytes]]:
    """The trace of each number that is decoded as an integer, with its pattern."""
    if is_time(traced) and type(getattr(traced, "nanosec", None)) is type(getattr(traced, "sec", None)) is int:
        yield from ((trace, _PART_OF_TIME) for trace in (traced.sec, traced.nanosec))
    elif isinstance(traced, int):
        yield traced, _INTEGER
    elif isinstance(traced, np.ndarray):
        yield from _integers(traced.tolist())
    elif isinstance(traced, list) or is_structure(traced):
        for member in traced if isinstance(traced, list) else members(traced).values():
            yield from _integers(member)
