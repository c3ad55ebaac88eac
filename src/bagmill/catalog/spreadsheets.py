"""CSV files, as spreadsheets save and open them."""

import csv
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from bagmill import csv_files
from bagmill.errors import LabelError, listed
from bagmill.model.credentials import masked
from bagmill.model.dates import Period, readings
from bagmill.model.labels import RECORDED_AT, STANDARD_LABELS, as_text, clean_labels
from bagmill.model.units import SECOND

ID_COLUMNS = ("episode_id", "capture_id", "capture_name")
MARKS_COLUMN = "exported"
MAX_BYTES = 256 << 20

# A spreadsheet runs a cell that begins like this; an apostrophe before it keeps it text.
_FORMULA = re.compile(r"'*[\s\x00-\x1f]*[=+\-@＝＋－＠]|'*[\t\r]")  # noqa: RUF001


@dataclass(frozen=True)
class SheetRow:
    line: int
    cells: dict[str, str]  # the cells that are not empty
    problem: str | None = None
    is_export: bool = False  # whether bagmill wrote its sheet


def date_marks(cell: str) -> set[str]:
    """A hash of each minute that a date cell may mean. Spreadsheets save dates in their own form, without seconds."""
    return {
        f"d{zlib.crc32(str(period.first_ns // (60 * SECOND)).encode()):08x}"
        for period in readings(cell) or [Period(0, 0)]
    }


def label_marks(cells: dict[str, str]) -> dict[str, str]:
    """By column, a short hash of what the cell means, so that saving 2.0 as 2 or true as TRUE is no edit."""
    meanings = {
        name: float(value) if type(value) is int else value for name, value in clean_labels(cells, typed=False).items()
    }
    return {name: f"h{zlib.crc32(json.dumps([name, value]).encode()):08x}" for name, value in meanings.items()}


def with_marks(row: dict[str, Any], labels: Iterable[str]) -> dict[str, Any]:
    """Add hashes that later show which cells were edited, so that an old export neither undoes nor freezes a label."""
    cells = {name: as_text(row[name]) for name in labels if row[name] is not None}
    return row | {MARKS_COLUMN: " ".join([*date_marks(row[RECORDED_AT]), *label_marks(cells).values()])}


def write_csv(rows: Iterable[dict[str, Any]], columns: list[str], file: TextIO) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)


def _cell(value: Any) -> str:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else as_text(value)


def read_sheet(path: Path, known_columns: Iterable[str]) -> Iterator[SheetRow]:
    """The rows under the header, which is the first line that names an ID column."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise LabelError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Split it.")
    text = csv_files.decode(content)
    if (content and not text) or "\0" in text:
        raise LabelError(f"{path} is not text. Save the sheet as CSV UTF-8.")
    try:
        yield from _rows(path, text, {_plain(name): name for name in known_columns})
    except csv.Error as error:
        raise LabelError(f"{path} is not CSV ({error}). Look for a quote that is never closed.") from error


def _rows(path: Path, text: str, known: dict[str, str]) -> Iterator[SheetRow]:
    def names(cells: list[str]) -> list[str]:
        return [known.get(_plain(cell), _unescaped(cell)) for cell in cells]

    if not (table := csv_files.table_with_header(text, lambda cells: not set(ID_COLUMNS).isdisjoint(names(cells)))):
        first = text.lstrip().partition("\n")[0]
        raise LabelError(f"{path} begins {masked(first)!r:.80}, but needs a header with one of {listed(ID_COLUMNS)}.")
    header = names(table.header.cells)
    if twice := {name for name in header if name and header.count(name) > 1}:
        raise LabelError(f"{path}, line {table.header.line}: {listed(twice)} heads two columns. Rename one.")
    return (_row(line, header, cells, table.delimiter) for line, cells in table.rows if cells != table.header.cells)


def _row(line: int, header: list[str], cells: list[str], delimiter: str) -> SheetRow:
    if any(cell.strip() for cell in cells[len(header) :]):
        return SheetRow(
            line, {}, f"it has {len(cells)} cells under {len(header)} headings. Quote text with {delimiter!r}."
        )
    if any(
        cell.count("\n") and cell.count(delimiter) >= len(header) - 1 > 0 and cell.endswith("\n") for cell in cells[-1:]
    ):
        return SheetRow(line, {}, "a quote opens here and is never closed, which hides the rows below. Close it.")
    values = {name: _unescaped(cell) for name, cell in zip(header, cells, strict=False) if name and cell.strip()}
    if delimiter == ";":  # the mark of a spreadsheet that writes decimal commas
        values = {
            name: cell if name in STANDARD_LABELS else re.sub(csv_files.DECIMAL_COMMA, r"\1.\2", cell)
            for name, cell in values.items()
        }
    return SheetRow(line, values, is_export=not {"episode_key", "capture_sha256", MARKS_COLUMN}.isdisjoint(header))


def _unescaped(cell: str) -> str:
    cell = cell.strip()
    if forced_text := re.fullmatch(r'="(.*)"', cell):
        return forced_text[1]
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())
