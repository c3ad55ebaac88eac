"""Prints the catalog's rows as a table, JSON or CSV."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bagmill.cli.output import count, note, print_json, print_table

if TYPE_CHECKING:
    import polars as pl

CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV, which `bagmill label --csv` takes back.")]
LimitOption = Annotated[
    int | None, typer.Option(min=0, help="The most rows to print [default: 100 in a table, else all].")
]
_TABLE_ROWS = 100


def print_rows(
    rows: "pl.LazyFrame",
    shown: "list[pl.Expr]",
    noun: str,
    where: str | None,
    limit: int | None,
    *,
    json: bool,
    csv: bool,
) -> None:
    import polars as pl

    from bagmill.catalog.query import collect, plain_rows

    if json or csv:
        table = collect(rows if limit is None else rows.head(limit), where)
        if json:
            print_json(plain_rows(table))
            return
        from bagmill.catalog.schema import declared_among
        from bagmill.catalog.spreadsheets import MARKS_COLUMN, with_marks, write_csv
        from bagmill.model.labels import STANDARD_LABELS

        # The byte order mark tells Excel that the file is UTF-8.
        sys.stdout.reconfigure(encoding="utf-8-sig", newline="")  # type: ignore[union-attr]
        columns = [name for name in table.columns if name not in ("sources", "labels", "span_labels", "calibration")]
        lines = (row for part in table.iter_slices() for row in plain_rows(part))
        if noun == "episode":
            labels = [name for name in columns if name in STANDARD_LABELS or name not in declared_among(columns)]
            lines, columns = (with_marks(row, labels) for row in lines), [*columns, MARKS_COLUMN]
        write_csv(lines, columns, sys.stdout)
        return
    table = collect(rows.head(_TABLE_ROWS if limit is None else limit).select(shown), where)
    total = collect(rows.select(pl.len()), where).item()
    print_table(table.columns, table.iter_rows())
    note(
        count(total, noun)
        + (f"; the first {len(table):,} are shown (--limit, --json or --csv gives more)" if total > len(table) else "")
    )
