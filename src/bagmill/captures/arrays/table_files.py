"""One CSV, NPZ or Parquet file as named columns."""

import io
import math
import re
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import numpy as np
import polars as pl

from bagmill.captures.arrays.contents import (
    MAX_ARRAY_BYTES,
    MAX_ARRAYS,
    MAX_ROWS,
    Array,
    Column,
    Frames,
    check_array,
    check_count,
    raw_form,
    translated,
)
from bagmill.captures.arrays.facts import plain
from bagmill.captures.arrays.parquet import read_parquet
from bagmill.errors import CaptureError

Table = dict[str, Column | Frames]

_DELIMITERS = ",;\t|"
_EXACT = 2**53
_HEAD_BYTES = 1 << 16


def read_table(path: Path, stack: ExitStack) -> tuple[Table, dict[str, Any]]:
    """Its columns, and its single values."""
    with translated(path.name):
        if path.suffix.lower() == ".npz":
            return _npz(path, stack)
        return read_parquet(path, stack) if path.suffix.lower() == ".parquet" else _csv(path), {}


def column_names(path: Path) -> list[str]:
    with translated(path.name):
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return [name.removesuffix(".npy") for name in archive.namelist()]
        with path.open("rb") as file:
            if path.suffix.lower() == ".parquet":
                return list(pl.read_parquet_schema(file))
            head = file.read(_HEAD_BYTES).replace(b"\0", b"").decode(errors="ignore").lstrip("\ufeff")
    head = re.sub(r"^sep=.\r?\n", "", head)
    return [name.strip('" #') for name in re.split(f"[{_DELIMITERS}]", head.splitlines()[0])] if head else []


def ends_whole(path: Path) -> bool:
    """A CSV file has no mark at its end, but one that is being copied seldom stops between lines."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _csv(path: Path) -> Table:
    check_count(path.stat().st_size, MAX_ARRAY_BYTES, "bytes of CSV")
    content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = str(charset_normalizer.from_bytes(content, cp_isolation=["utf_16", "cp1252"], threshold=1).best() or "")
    text = re.sub(r"^sep=.\n", "", re.sub(r"\r\n?", "\n", text)).strip("\n")
    header = text.partition("\n")[0]
    if not header or "\0" in text:
        raise CaptureError(f"{path.name} is empty, or not text. Save it as CSV UTF-8.")
    delimiter = max(_DELIMITERS, key=header.count)
    check_count(text.count("\n"), MAX_ROWS, "rows")
    check_count(header.count(delimiter), MAX_ARRAYS, "columns")
    if '"' not in text:
        for number, line in enumerate(text.split("\n"), 1):
            if line and line.count(delimiter) != header.count(delimiter):
                raise CaptureError(
                    f"line {number} of {path.name} has {line.count(delimiter) + 1} cells, but its header has "
                    f"{header.count(delimiter) + 1}. If it is cut short, copy it again; if its numbers have decimal "
                    "commas, save it with semicolons between the cells."
                )
    table = pl.read_csv(io.BytesIO(text.encode()), separator=delimiter, infer_schema=False)
    table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    named = {each.name.strip(" #"): each for each in table}
    return {name: Column(_cells(path, name, each)) for name, each in named.items() if name}


def _cells(path: Path, name: str, texts: pl.Series) -> Array:
    """Numbers are floats unless that would round them, so that files agree whatever their values."""
    texts = texts.str.strip_chars().replace(["", "NA", "N/A", "#N/A", "null"], None)
    whole = texts.cast(pl.Int64, strict=False)
    if not whole.null_count() and (abs(whole.to_numpy()) > _EXACT).any():
        return whole.to_numpy()
    numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    odd = (numbers.is_null() & texts.is_not_null()).arg_true()
    if not len(odd):
        return numbers.to_numpy()
    if texts.str.to_lowercase().is_in(["true", "false"]).all(ignore_nulls=False):
        return (texts.str.to_lowercase() == "true").to_numpy()
    if texts.str.contains(r"^\[[-+\d\s.,eEnaif]*\]$").all():
        return np.array([each[1:-1].replace(",", " ").split() for each in texts], float)
    if texts.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:").all():
        return texts.str.to_datetime(time_unit="ns", time_zone="UTC").to_numpy()
    if 2 * len(odd) < len(texts) - texts.null_count():
        raise CaptureError(
            f"row {odd[0] + 1} of {path.name} has {texts[odd[0]]!r:.40} among the numbers of {name!r:.60}. "
            "Write a plain number there, with no unit and no thousands separator."
        )
    return np.array(texts.fill_null("").to_list(), object)


def _npz(path: Path, stack: ExitStack) -> tuple[Table, dict[str, Any]]:
    archive, table, facts = stack.enter_context(zipfile.ZipFile(path)), Table(), {}
    check_count(len(archive.namelist()), MAX_ARRAYS, "arrays")
    for entry in (each for each in archive.namelist() if each.endswith(".npy")):
        name, file = entry.removesuffix(".npy"), stack.enter_context(archive.open(entry))
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        shape, is_transposed, dtype = read_header(file)
        if dtype.hasobject:
            raise CaptureError(
                f"the array {name!r:.60} of {path.name} is pickled, and bagmill unpickles nothing. "
                "Save it as plain arrays of numbers or text."
            )
        if not is_transposed and (form := raw_form(name, shape[1:], dtype)):
            check_array(name, (1, *shape[1:]), dtype.itemsize)
            check_array(name, shape[:1], 1)
            size = math.prod(shape[1:]) * dtype.itemsize
            table[name] = Frames(shape[0], form, partial(_row, file, file.tell(), size))
            continue
        check_array(name, shape or (1,), dtype.itemsize)
        file.seek(0)
        values = np.lib.format.read_array(file, allow_pickle=False)
        if not shape:
            facts[name] = plain(values)
        elif dtype.kind in "fiubM":
            table[name] = Column(values)
        elif dtype.kind in "SU" and len(shape) == 1:
            table[name] = Column(np.array([plain(each) for each in values], object))
    return table, facts


def _row(file: IO[bytes], start: int, size: int, index: int) -> bytes:
    file.seek(start + index * size)
    return file.read(size)
