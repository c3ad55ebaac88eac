"""Groups episodes by their labels, for `valid` and `limit`."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl

from bagmill.catalog.query import QueryError
from bagmill.errors import did_you_mean

Group = tuple[str | None, ...]  # each label as text, or None where the episode lacks it


def groups_of(episodes: pl.DataFrame, names: Sequence[str], key: str) -> list[Group]:
    """Each row's group. A label that no episode has yet is null, unless it looks like a typo. `key` is the setting."""
    columns: list[list[str | None]] = []
    for name in names:
        if name not in episodes.columns and (hint := did_you_mean(name, episodes.columns, 0.75)):
            raise QueryError(f"`{key}` names {name!r}, which is no column or label.{hint}")
        columns.append(list(map(_as_text, episodes[name])) if name in episodes.columns else [None] * len(episodes))
    return list(zip(*columns, strict=True)) if columns else [()] * len(episodes)


def _as_text(value: Any) -> str | None:
    """The same text whichever type the label's column has, since a later episode can widen that."""
    if isinstance(value, pl.Series):
        return ", ".join(sorted(map(str, value))) or None
    text = json.dumps(value) if isinstance(value, bool) else "" if value is None else str(value).strip()
    return text.removesuffix(".0") or None
