"""The columns of a Parquet file, or of one episode's rows in it."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.readers.datasets.contents import (
    MAX_ARRAY_BYTES,
    MAX_ARRAYS,
    MAX_ROWS,
    Array,
    ArrayColumn,
    Contents,
    PictureColumn,
    check_count,
    file_form,
)
from bagmill.readers.files import AnyFile, FileState, file_state

_PICTURES_AT_ONCE = 8


def read_parquet(
    path: AnyFile, stack: ExitStack, episode: int | None = None, nested: dict[str, Any] | None = None
) -> Contents:
    """`nested` is filled with the Arrow arrays of the columns that cannot be topics."""
    state, handle = file_state(path), stack.enter_context(path.open("rb"))
    cache = _FileCache() if episode is None else _cache_of(state)
    file = stack.enter_context(pq.ParquetFile(handle, metadata=cache.metadata, buffer_size=1 << 20))
    check_count(file.metadata.num_columns, MAX_ARRAYS, "columns")
    pictures = [field.name for field in file.schema_arrow if _holds_files(field.type)]
    groups, rows = cache.rows_of(file, episode)
    table, contents = cache.table(file, groups, pictures), Contents()
    table = table.take(rows).flatten() if table.num_columns else table
    for name in table.column_names:
        if (values := _values(table[name].combine_chunks())) is not None:
            contents.topics[name] = ArrayColumn(values)
        else:
            contents.unread[name] = f"holds {table[name].type}, but text or as many numbers in each row are expected."
            if nested is not None:
                nested[name] = table[name].combine_chunks()
    contents.topics |= {
        name: PictureColumn(len(rows), file_form(name), _PictureFiles(file, groups, rows, name)) for name in pictures
    }
    return contents


class _FileCache:
    """What is known of a file with many episodes. Without this cache, reading them would take quadratic time."""

    def __init__(self) -> None:
        self.metadata: Any = None
        self._order = self._episodes = self._starts = np.empty(0, np.int64)
        self._last: tuple[list[int], Any] | None = None

    def rows_of(self, file: Any, episode: int | None) -> tuple[list[int], Array]:
        """The row groups that hold the episode, and its rows in them."""
        check_count(file.metadata.num_rows, MAX_ROWS * (1 if episode is None else 10), "rows in one file")
        if episode is None:
            return list(range(file.num_row_groups)), np.arange(file.metadata.num_rows)
        if self.metadata is None:
            episodes = np.array(_values(file.read(["episode_index"], use_threads=False)[0].combine_chunks())).ravel()
            self._order = np.argsort(episodes, kind="stable")
            self._starts = np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])
            self._episodes, self.metadata = episodes[self._order], file.metadata
        rows = self._order[slice(*np.searchsorted(self._episodes, [episode, episode + 1]))]
        groups = np.searchsorted(self._starts, rows, "right") - 1
        first, end = (int(groups[0]), int(groups[-1]) + 1) if len(rows) else (0, 0)
        return list(range(first, end)), rows - self._starts[first]

    def table(self, file: Any, groups: list[int], pictures: list[str]) -> Any:
        if (last := self._last) is None or last[0] != groups:
            columns = range(file.metadata.num_columns)
            values = sum(file.metadata.row_group(group).column(n).num_values for group in groups for n in columns)
            check_count(values, MAX_ARRAY_BYTES // 4, "values in the row groups of one episode")
            names = [name for name in file.schema_arrow.names if name not in pictures]
            last = self._last = groups, file.read_row_groups(groups, names, use_threads=False)
        return last[1]


@lru_cache(maxsize=2)
def _cache_of(_state: FileState) -> _FileCache:
    return _FileCache()


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _values(column: Any) -> Array | None:
    rows = len(column)
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return np.array(column.fill_null("").to_pylist(), object)
    if pa.types.is_timestamp(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False), "datetime64[ns]")
    is_list = False
    while hasattr(column, "value_lengths"):
        if column.null_count or len(column.value_lengths().unique()) > 1:
            return None
        column, is_list = column.flatten(), True
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)):
        return None
    if column.null_count and not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    values: Array = column.to_numpy(zero_copy_only=False)
    return values.reshape(rows, -1) if is_list and rows else values


class _PictureFiles:
    """Reads a column of picture files, a few rows at a time."""

    def __init__(self, file: Any, groups: list[int], rows: Array, name: str) -> None:
        self._file, self._groups, self._rows, self._name = file, groups, rows, name
        self._batches: Iterator[Any] | None = None
        self._first = 0
        self._held: list[Any] = []

    def __call__(self, index: int) -> bytes:
        row = int(self._rows[index])
        if self._batches is None or row < self._first:
            self._batches = self._file.iter_batches(_PICTURES_AT_ONCE, self._groups, [self._name], use_threads=False)
            self._first, self._held = 0, []
        while row >= self._first + len(self._held):
            self._first, self._held = self._first + len(self._held), next(self._batches).column(0).to_pylist()
        cell = self._held[row - self._first]
        # A cell's `path` is never followed.
        return (cell["bytes"] if isinstance(cell, dict) else cell) or b""
