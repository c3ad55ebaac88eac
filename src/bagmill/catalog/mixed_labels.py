"""One text such as `n/a` makes a label's whole column text. A condition may still read it as numbers or booleans."""

import re
from collections.abc import Iterator
from itertools import product
from typing import Literal

import polars as pl

from bagmill.catalog.schema import EPISODE_COLUMNS

Kind = Literal["number", "boolean"]
Kinds = dict[str, Kind]  # by column; the others are read as they are

# Polars would compare a text with these by its spelling, so that `n/a` passes `score <> 0`.
_LITERALS: dict[Kind, str] = {"number": r"[-+]?\.?\d[\d.e]*", "boolean": r"(true|false)\b"}
_EQUALITY = r"(=|<>|!=|\b(NOT\s+)?IN\s*\(|\bIS\s+(NOT\s+)?(DISTINCT\s+FROM)?)"


def labels_among(schema: pl.Schema, names: list[str]) -> list[str]:
    """The columns that are users' own labels. The table of captures has none."""
    return [name for name in dict.fromkeys(names) if name not in EPISODE_COLUMNS] if "labels" in schema else []


def read_as(name: str, kind: Kind) -> pl.Expr:
    """A text column as numbers or booleans, with null where the text is none."""
    text = pl.col(name).str.strip_chars().str.to_lowercase()
    if kind == "boolean":
        return text.replace_strict({"true": True, "false": False}, default=None, return_dtype=pl.Boolean)
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number.is_finite()).then(number).alias(name)


def readings(texts: pl.DataFrame, where: str) -> Iterator[Kinds]:
    """The ways in which a condition may mean these text columns, the likeliest first."""
    choices = [_choices(column, where) for column in texts]
    for kinds in product(*choices):
        yield {name: kind for name, kind in zip(texts.columns, kinds, strict=True) if kind}


def _choices(texts: pl.Series, where: str) -> list[Kind | None]:
    counts = {kind: texts.to_frame().select(read_as(texts.name, kind).count()).item() for kind in _LITERALS}
    kinds = sorted(counts, key=lambda kind: -counts[kind])
    name, unquoted = rf'(?<![\w"])"?{re.escape(texts.name)}"?(?![\w"])', re.sub(r"'[^']*'", "''", where)
    for kind, literal in _LITERALS.items():
        if re.search(rf"{name}\s*{_EQUALITY}\s*{literal}|(?<!\w){literal}\s*(=|<>|!=)\s*{name}", unquoted, re.I):
            return [kind, None]
    # As texts, 9 would be more than 10.
    is_ordered = re.search(rf"{name}\s*(<=?|>=?)\s*[\w\"]|[\w\"]\s*(<=?|>=?)\s*{name}", unquoted)
    return ["number", None] if is_ordered and 2 * counts["number"] >= texts.count() else [None, *kinds]
