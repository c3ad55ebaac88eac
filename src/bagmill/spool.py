"""Long arrays lie in temporary files, and are read a block at a time: an hour at 1 kHz would fill the memory."""

import mmap
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from bagmill.model.episode import Array, Times

BLOCK_BYTES = 1 << 20
_BUFFER_BYTES = 1 << 18


class Spool:
    def __init__(self) -> None:
        self._pending = bytearray()
        self._file: IO[bytes] | None = None

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def add(self, values: Array) -> None:
        if self._file:
            self._file.write(np.ascontiguousarray(values).data)
            return
        self._pending += values.tobytes()
        if len(self._pending) >= BLOCK_BYTES:
            self._file = tempfile.TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
            self._file.write(self._pending)
            self._pending = bytearray()

    def array(self, dtype: np.dtype[np.generic]) -> Array:
        if not self._file:
            return np.frombuffer(self._pending, dtype)
        self._file.flush()
        return np.ndarray(self._file.tell() // dtype.itemsize, dtype, mmap.mmap(self._file.fileno(), 0))


def blocks(values: Array) -> Iterator[tuple[int, Array]]:
    """Runs of rows, each with the number of its first."""
    step = max(1, BLOCK_BYTES // max(1, values[:1].nbytes))
    for first in range(0, len(values), step):
        yield first, values[first : first + step]
        release(values)


def neighbours(*arrays: Times) -> Iterator[tuple[int, list[Times]]]:
    """Blocks of times that overlap by a row, so that each two neighbours lie in one, with the number of its first."""
    step = BLOCK_BYTES // 8
    for first in range(0, max(1, len(arrays[0]) - 1), step):
        yield first, [each[first : first + step + 1] for each in arrays]
        for each in arrays:
            release(each)


def rows_of(values: Array, rows: Times) -> Array:
    """The same as `values[rows]`."""
    if values.nbytes <= BLOCK_BYTES or np.any(rows[1:] < rows[:-1]):
        return values[rows]
    taken = np.empty((len(rows), *values.shape[1:]), values.dtype)
    for first, block in blocks(values[: rows[-1] + 1][rows[0] :]) if len(rows) else ():
        first += rows[0]
        here = slice(*np.searchsorted(rows, [first, first + len(block)]))
        taken[here] = block[rows[here] - first]
    return taken


def are_equal(ours: Array, theirs: Array) -> bool:
    pairs = zip(blocks(ours), blocks(theirs), strict=True)
    return ours.shape == theirs.shape and all(np.array_equal(a, b) for (_, a), (_, b) in pairs)


def release(values: Array) -> None:
    """Give a spooled array's pages back. They are read again when needed."""
    base: object = values
    while isinstance(base, np.ndarray):
        base = base.base
    if isinstance(base, mmap.mmap):
        base.madvise(mmap.MADV_DONTNEED)
