"""One CSV, NPZ or Parquet file as named columns."""

import math
import re
import zipfile
from collections import Counter
from contextlib import ExitStack
from functools import partial
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from bagmill.csv_files import DECIMAL_COMMA, CsvTable, decode, table_by_shape
from bagmill.errors import CaptureError
from bagmill.readers import lfs
from bagmill.readers.datasets.attributes import labels_in, plain, rate_in
from bagmill.readers.datasets.contents import (
    MAX_ARRAY_BYTES,
    MAX_ARRAYS,
    MAX_ROWS,
    Array,
    ArrayColumn,
    Contents,
    PictureColumn,
    Table,
    check_array,
    check_count,
    raw_form,
    translated,
)
from bagmill.readers.datasets.parquet import read_parquet
from bagmill.readers.files import AnyFile, file_state

# If a column of such numbers were taken for text, a joint would go missing with no error.
_ODD_NUMBER = r"^[-+\u2212(]?\d+([,\s]\d{3})*([.,]\d+)?[-)]?$|^-?\d+(\.\d{3})*,\d+$"
_EXACT = 2**53
_HEAD_BYTES = 1 << 16


def read_table(path: AnyFile, stack: ExitStack) -> Contents:
    with translated(path.name, [path]):
        if path.suffix.lower() == ".npz":
            return _npz(path, stack)
        return read_parquet(path, stack) if path.suffix.lower() == ".parquet" else Contents(_csv(path))


def column_names(path: AnyFile) -> list[str]:
    with translated(path.name, [path]), path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(file) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist()]
        if path.suffix.lower() == ".parquet":
            return list(pq.read_schema(file).names)
        return _names(csv_head(file))


def csv_head(file: IO[bytes]) -> CsvTable:
    """The beginning of a CSV file. A file that is still being copied may end in zeros."""
    return table_by_shape(decode(file.read(_HEAD_BYTES)).replace("\0", ""))


def _names(table: CsvTable) -> list[str]:
    return [name.strip(" #") for name in table.header.cells]


def _csv(path: AnyFile) -> Table:
    check_count(file_state(path).size, MAX_ARRAY_BYTES, "bytes of CSV")
    if lfs.is_pointer(path):  # a pointer would pass for a table of one column
        raise lfs.refusal(path)
    with path.open("rb") as file:
        text = decode(file.read())
    if "\0" in text or not (names := _names(table := table_by_shape(text))):
        raise CaptureError(f"{path.name} is empty, or not text. Save it as CSV UTF-8.")
    check_count(max(map(text.count, "\r\n")), MAX_ROWS, "rows")
    check_count(len(names), MAX_ARRAYS, "columns")
    if all(re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?|-\d+|", name) for name in names[1:] or names):
        raise CaptureError(
            f"line {table.header.line} of {path.name} holds numbers, not a header. Name the columns above it."
        )
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise CaptureError(f"{path.name} has several columns called {twice[0]!r:.60}. Give each its own name.")
    columns = _plain_columns(text, table) or _columns(path, table)
    return {
        name: ArrayColumn(_cells(path, name, texts, table.delimiter))
        for name, texts in zip(names, columns, strict=True)
        if name
    }


def _plain_columns(text: str, table: CsvTable) -> list[pl.Series] | None:
    """The columns' texts, read all at once. None unless each row is whole, has no quotes, and begins with a value."""
    *above, body = re.split(r"\r\n?|\n", text, maxsplit=table.header.line)
    if len(above) < table.header.line or '"' in body:
        return None
    types = {str(place): pa.string() for place in range(len(table.header.cells))}
    options = csv.ReadOptions(column_names=list(types), use_threads=False), csv.ParseOptions(delimiter=table.delimiter)
    try:
        columns = csv.read_csv(pa.py_buffer(body.encode()), *options, csv.ConvertOptions(column_types=types)).columns
    except pa.ArrowInvalid:
        return None
    texts = [pl.Series(column) for column in columns]
    return texts if texts[0].str.contains(r"\w").all() else None


def _columns(path: AnyFile, table: CsvTable) -> list[pl.Series]:
    rows, count = [], len(table.header.cells)
    for line, cells in table.rows:
        if len(cells) < count or any(cells[count:]):
            raise CaptureError(
                f"line {line} of {path.name} has {len(cells)} cells, but its header has {count}. If it is cut "
                "short, copy it again; if its numbers have decimal commas, save it with semicolons between the cells."
            )
        rows.append(cells)
    return [pl.Series([row[place] for row in rows], dtype=pl.String) for place in range(count)]


def _cells(path: AnyFile, name: str, texts: pl.Series, delimiter: str) -> Array:
    """A CSV column's values.

    Numbers are floats unless that would round them, so that files agree whatever their values.
    """
    plainly = texts.cast(pl.Float64, strict=False).to_numpy()
    if len(plainly) and abs(plainly).max() < _EXACT:  # any other cell is NaN here
        return plainly
    texts = texts.str.strip_chars().replace(["", "NA", "N/A", "n/a", "#N/A", "null"], None)
    whole = texts.cast(pl.Int64, strict=False)
    if not whole.null_count() and (abs(whole.to_numpy()) > _EXACT).any():
        return whole.to_numpy()
    # In a file that commas divide, a comma in a number may just as well mark thousands.
    numbers = (texts if delimiter == "," else texts.str.replace(DECIMAL_COMMA, "${1}.${2}")).cast(
        pl.Float64, strict=False
    )
    odd = (numbers.is_null() & texts.is_not_null()).arg_true()
    if not len(odd):
        return numbers.to_numpy()
    if texts.str.to_lowercase().is_in(["true", "false"]).all(ignore_nulls=False):
        return (texts.str.to_lowercase() == "true").to_numpy()
    if texts.str.contains(r"^\[[-+\d\s.,eEnaif]*\]$").all():
        return np.array([cell[1:-1].replace(",", " ").split() for cell in texts], float)
    if texts.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:").all():
        return texts.str.to_datetime(time_unit="ns", time_zone="UTC").to_numpy()
    if 2 * len(odd) < len(texts) - texts.null_count() or texts.str.contains(_ODD_NUMBER).all():
        raise CaptureError(
            f"row {odd[0] + 1} of {path.name} has {texts[odd[0]]!r:.40} among the numbers of {name!r:.60}. "
            "Write a plain number there, such as -1200.5."
        )
    return np.array(texts.fill_null("").str.replace_all(r"\r\n?", "\n").to_list(), object)


def _npz(path: AnyFile, stack: ExitStack) -> Contents:
    archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(path.open("rb"))))
    table, attributes, unread = Table(), {}, {}
    check_count(len(archive.namelist()), MAX_ARRAYS, "arrays")
    for entry in (member for member in archive.namelist() if member.endswith(".npy")):
        name, file = entry.removesuffix(".npy"), stack.enter_context(archive.open(entry))
        shape, is_transposed, dtype = npy_header(file)
        if dtype.hasobject:
            unread[name] = "is pickled, and bagmill unpickles nothing. Save it as plain arrays of numbers or text."
            continue
        if not is_transposed and (form := raw_form(name, shape[1:], dtype)):
            check_array(name, (1, *shape[1:]), dtype.itemsize)
            check_array(name, shape[:1], 1)
            size = math.prod(shape[1:]) * dtype.itemsize
            table[name] = PictureColumn(shape[0], form, partial(_row, file, file.tell(), size))
            continue
        check_array(name, shape or (1,), dtype.itemsize)
        file.seek(0)
        values = np.lib.format.read_array(file, allow_pickle=False)
        if not shape:
            attributes[name] = plain(values)
        elif dtype.kind in "fiubM":
            table[name] = ArrayColumn(values)
        elif dtype.kind in "SU" and len(shape) == 1:
            table[name] = ArrayColumn(np.array([plain(text) for text in values], object))
    return Contents(table, labels_in(attributes), fps=rate_in(attributes), unread=unread)


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is in Fortran order, and its dtype."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0)(file)


def _row(file: IO[bytes], start: int, size: int, index: int) -> bytes:
    file.seek(start + index * size)
    return file.read(size)
