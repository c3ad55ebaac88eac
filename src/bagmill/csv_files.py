"""Reads CSV as people and spreadsheets save it: in several encodings, with any delimiter, and under title lines."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from statistics import median_low
from typing import NamedTuple

import charset_normalizer

# A number with a decimal comma. The groups are the text before and after the comma.
DECIMAL_COMMA = r"^([-+]?\d*),(\d+(?:[eE][-+]?\d+)?)$"

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN, _SHAPE_FROM = 50, 30  # rows


class CsvRow(NamedTuple):
    line: int  # the line on which it begins, counted from 1
    cells: list[str]


class CsvTable(NamedTuple):
    delimiter: str
    header: CsvRow
    rows: Iterator[CsvRow]  # without the blank ones; reading them may raise csv.Error


def decode(content: bytes) -> str:
    """Empty if the content is not text. UTF-8 is preferred wherever it fits."""
    if content.isascii() and b"\0" not in content:
        return content.decode()
    # The high threshold keeps a table of numbers and signs from being rejected as noise.
    matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    return str(min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=""))


def table_with_header(text: str, is_header: Callable[[list[str]], bool]) -> CsvTable | None:
    """The table under the first row that `is_header`, with whichever delimiter gives such a row."""
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter)
        if header := next((row for row in islice(rows, _HEADER_WITHIN) if is_header(row.cells)), None):
            return _table(delimiter, header, rows)
    return None


def table_by_shape(text: str) -> CsvTable:
    """For a table whose column names are unknown. Titles and comments have fewer cells than its header."""
    lines = re.split(r"\r\n?|\n", text, maxsplit=_SHAPE_FROM)[:_SHAPE_FROM]
    # Commas come last, since they may be decimal commas.
    delimiter = next((mark for mark in "\t;|" if 2 * sum(mark in line for line in lines) > sum(map(bool, lines))), ",")
    widths = [sum(bool(cell.strip()) for cell in row.cells) for row in _rows("\n".join(lines), delimiter)]
    usual = median_low(list(filter(None, widths)) or [0])
    titles = next((number for number, width in enumerate(widths) if 2 * width > usual and width >= min(usual, 2)), 0)
    rows = islice(_rows(text, delimiter), titles, None)
    return _table(delimiter, next(rows, CsvRow(1, [])), rows)


def _table(delimiter: str, header: CsvRow, rows: Iterator[CsvRow]) -> CsvTable:
    return CsvTable(delimiter, header, (row for row in rows if "".join(row.cells).strip()))


def _rows(text: str, delimiter: str) -> Iterator[CsvRow]:
    reader, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        yield CsvRow(line, cells)
        line = reader.line_num + 1
