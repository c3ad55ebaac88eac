"""Reads and unpacks a bag's next batch in another thread, while the one before is taken apart."""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

from bagmill.readers.batch import Batch

# Handing over a smaller batch takes longer than reading it, and a second larger one would take too much memory.
_SIZES = range(256 << 10, 32 << 20)


@contextmanager
def read_ahead(batches: Iterator[Batch]) -> Iterator[Iterator[Batch]]:
    """The same batches, and any error in its turn. Only one thread reads at a time, and none outlives the block."""
    with ThreadPoolExecutor(1) as pool:
        yield _ahead(batches, pool)


def _ahead(batches: Iterator[Batch], pool: Executor) -> Iterator[Batch]:
    batch = next(batches, None)
    while batch is not None:
        coming = pool.submit(next, batches, None) if len(batch.content) in _SIZES else None
        yield batch
        batch = coming.result() if coming else next(batches, None)
