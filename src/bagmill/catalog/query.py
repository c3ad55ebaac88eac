"""Reads and filters the catalog."""

import io
import json
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from bagmill.catalog.mixed_labels import Kinds, labels_among, read_as, readings
from bagmill.catalog.schema import JSON_COLUMNS
from bagmill.errors import BagmillError, StoreError, did_you_mean, listed

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
# A query may also begin with FROM, and a letter before a quote changes where the text ends.
_BEYOND_A_ROW = re.compile(
    r"\b(select|with|table|values|union|intersect|except|minus)\b|[(,]\s*from\b|\|>|\w&?'|--|/\*|[;$`\\]", re.IGNORECASE
)
_TABLE_FUNCTION = re.compile(r"read_(csv|ipc|json|parquet)\W*\(", re.IGNORECASE)
_EXCLUDE = re.compile(rf"({_QUOTED.pattern})|\bexclude\b")
_MOST_READINGS = 243  # all that five labels have


class QueryError(BagmillError):
    """A SQL condition cannot be applied to the catalog."""


def scan(path: Path) -> pl.LazyFrame:
    if not path.exists():
        raise StoreError(f"{path} does not exist yet. Make it with `bagmill run`.")
    try:
        # From memory, so that a run that replaces the catalog meanwhile does not change what is read.
        table = pl.scan_parquet(io.BytesIO(path.read_bytes()))
        table.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise StoreError(f"{path} is damaged. `bagmill verify` says what can be remade.") from error
    return table


def matching(table: pl.LazyFrame, where: str | None) -> pl.LazyFrame:
    if not where or not where.strip():
        return table
    columns = table.collect_schema().names()
    for name in columns_of(where):
        if name not in columns:
            hint = did_you_mean(name, columns) or f" The columns are {listed(columns, 60)}."
            raise QueryError(f"{where!r} names {name!r}, which is no column.{hint} Text goes in single quotes.")
    return _filtered(table, where, _kinds(table, where))


def undecided(table: pl.LazyFrame, where: str | None) -> pl.LazyFrame:
    """The rows that a condition cannot judge because of a label, each with its `_why`.

    That label has a text where a number or a boolean is needed. Or it is missing, as `n/a` in a sheet leaves it,
    although most rows have it.
    """
    schema, reasons = table.collect_schema(), []
    labels = labels_among(schema, columns_of(where)) if where and where.strip() else []
    kinds = _kinds(table, where) if where and labels else {}
    for name, kind in kinds.items():
        needed = "a number" if kind == "number" else "true or false"
        why = pl.lit(f"its `{name}` is '") + pl.col(name).str.head(60) + pl.lit(f"', but the condition needs {needed}")
        reasons.append(pl.when(read_as(name, kind).is_null()).then(why))
    for name in (name for name in labels if name in kinds or schema[name].is_numeric() or schema[name] == pl.Boolean):
        is_usual = 2 * table.select(pl.col(name).count()).collect().item() >= table.select(pl.len()).collect().item()
        why = pl.lit(f"it has no `{name}`, which the condition needs")
        reasons += [pl.when(pl.col(name).is_null()).then(why)] if is_usual else []
    if not where or not reasons:
        return table.clear().with_columns(_why=pl.lit(""))
    return _filtered(table, where, kinds, "IS NULL").with_columns(_why=pl.coalesce(reasons)).drop_nulls("_why")


def _filtered(table: pl.LazyFrame, where: str, kinds: Kinds, test: str = "") -> pl.LazyFrame:
    kept = {f"_text_{name}": name for name in kinds}
    table = table.with_columns(
        *(pl.col(name).alias(aside) for aside, name in kept.items()), *(read_as(*reading) for reading in kinds.items())
    )
    try:
        # As a query, since only that compares a time with a text such as '2026-03-01'.
        rows = table.sql(f"SELECT * FROM self WHERE ({_as_sql(where)}) {test}")
    except pl.exceptions.PolarsError as error:
        raise _inapplicable(where, error) from error
    return rows.with_columns(pl.col(aside).alias(name) for aside, name in kept.items()).drop(*kept)


def _kinds(table: pl.LazyFrame, where: str) -> Kinds:
    """The first reading of its text labels with which the condition can be applied."""
    schema, names = table.collect_schema(), list(dict.fromkeys(columns_of(where)))
    if not (texts := [name for name in labels_among(schema, names) if schema[name] == pl.String]):
        return {}
    named = collect(table.select(names), where)
    for kinds in islice(readings(named.select(texts), where), _MOST_READINGS):
        with suppress(QueryError):
            collect(_filtered(named.lazy(), where, kinds), where)
            return kinds
    return {}


def unknown_labels(columns: list[str], where: str | None) -> list[str]:
    """Names in a condition that are no column, and look like neither a typo nor text in the wrong quotes."""
    names = columns_of(where) if where and where.strip() else []
    return sorted(
        {
            name
            for name in names
            if name not in columns and f'"{name}"' not in str(where) and not did_you_mean(name, columns, 0.75)
        }
    )


def with_unknown_labels(table: pl.DataFrame, where: str | None) -> pl.DataFrame:
    """A label that a condition names, and that no episode has yet, is null in all of them."""
    return table.with_columns(pl.Series(name, [None] * len(table)) for name in unknown_labels(table.columns, where))


def columns_of(where: str) -> list[str]:
    """Only a plain expression is taken. A subquery could read any file, and so could syntax that hides one."""
    try:
        if forbidden := _BEYOND_A_ROW.search(_QUOTED.sub("''", where)) or _TABLE_FUNCTION.search(where):
            raise pl.exceptions.SQLSyntaxError(f"{forbidden[0]!r} is not allowed")
        return pl.sql_expr(_as_sql(where)).meta.root_names()
    except pl.exceptions.PolarsError as error:
        example = "task = 'pick' AND success"
        raise QueryError(
            f"{where!r} is not a SQL condition ({_first_line(error)}). Write one like: {example}"
        ) from error


def _as_sql(where: str) -> str:
    """The label `exclude` is also a word of SQL's, which no condition needs."""
    return _EXCLUDE.sub(lambda found: found[1] or '"exclude"', where)


def collect(table: pl.LazyFrame, where: str | None) -> pl.DataFrame:
    try:
        return table.collect()
    except pl.exceptions.PolarsError as error:
        if not where:
            raise StoreError(f"The catalog cannot be read ({_first_line(error)}). Run `bagmill verify`.") from error
        raise _inapplicable(where, error) from error


def _inapplicable(where: str, error: Exception) -> QueryError:
    return QueryError(f"{where!r} cannot be applied to the catalog: {_first_line(error)}.")


def select_rows(path: Path, where: str | None, **equal: str | bool | None) -> pl.LazyFrame:
    tests = [pl.col(name) == pl.lit(value) for name, value in equal.items() if value is not None]
    return matching(scan(path), where).filter(*tests or [pl.lit(True)])


def plain_rows(table: pl.DataFrame) -> list[dict[str, Any]]:
    """Rows as JSON values."""
    rows = table.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S%.6f%:z")).to_dicts()
    for name in set(JSON_COLUMNS) & set(table.columns):
        for row in rows:
            row[name] = json.loads(row[name])
    return rows


def _first_line(error: Exception) -> str:
    return re.sub(r"^sql parser error: ", "", str(error).strip().splitlines()[0])
