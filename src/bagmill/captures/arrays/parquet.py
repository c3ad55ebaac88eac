"""The columns of a Parquet file, or of one episode's rows in it."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.captures.arrays.contents import (
    MAX_ARRAY_BYTES,
    MAX_ARRAYS,
    MAX_ROWS,
    Array,
    Column,
    Frames,
    check_count,
    file_form,
)
from bagmill.errors import CaptureError

_PICTURES_AT_ONCE = 8


def read_parquet(path: Path, stack: ExitStack, episode: int | None = None) -> dict[str, Column | Frames]:
    file = stack.enter_context(pq.ParquetFile(stack.enter_context(path.open("rb")), buffer_size=1 << 20))
    check_count(file.metadata.num_columns, MAX_ARRAYS, "columns")
    groups, rows = _rows_of(file, episode)
    pictures = [each.name for each in file.schema_arrow if _holds_files(each.type)]
    chunks = (file.metadata.row_group(group).column(n) for group in groups for n in range(file.metadata.num_columns))
    values = sum(each.num_values for each in chunks)
    check_count(values, MAX_ARRAY_BYTES // 4, "values in the row groups of one episode")
    table = file.read_row_groups(groups, [name for name in file.schema_arrow.names if name not in pictures])
    table = table.take(rows).flatten() if table.num_columns else table
    columns = {name: _values(name, table[name].combine_chunks()) for name in table.column_names}
    found: dict[str, Column | Frames] = {name: Column(each) for name, each in columns.items() if each is not None}
    return found | {name: Frames(len(rows), file_form(name), _Files(file, groups, rows, name)) for name in pictures}


def _rows_of(file: Any, episode: int | None) -> tuple[list[int], Array]:
    """The row groups that hold the episode, and its rows in them."""
    if episode is None:
        check_count(file.metadata.num_rows, MAX_ROWS, "rows")
        return list(range(file.num_row_groups)), np.arange(file.metadata.num_rows)
    column, groups = [each.path for each in file.schema].index("episode_index"), []
    for number in range(file.num_row_groups):
        known = file.metadata.row_group(number).column(column).statistics
        if known is None or not known.has_min_max or known.min <= episode <= known.max:
            groups.append(number)
    check_count(sum(file.metadata.row_group(each).num_rows for each in groups), 10 * MAX_ROWS, "rows in a row group")
    indexes = _values("episode_index", file.read_row_groups(groups, ["episode_index"])[0].combine_chunks())
    return groups, np.flatnonzero(indexes == episode)


def _holds_files(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _values(name: str, column: Any) -> Array | None:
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
            if not pa.types.is_floating(column.type.value_type):
                return None
            raise CaptureError(f"the rows of its column {name!r:.100} differ in length. Give each the same length.")
        column, is_list = column.flatten(), True
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_boolean(column.type)):
        return None
    if column.null_count and not pa.types.is_floating(column.type):
        column = column.cast(pa.float64(), safe=False)
    values: Array = column.to_numpy(zero_copy_only=False)
    return values.reshape(rows, -1) if is_list and rows else values


class _Files:
    """A column of picture files, a few rows at a time."""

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
