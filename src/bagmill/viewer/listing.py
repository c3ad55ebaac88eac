"""A page of the catalog, and an episode's neighbours in it."""

from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, Field

from bagmill.catalog.query import plain_rows
from bagmill.errors import NotFoundError
from bagmill.quality.flags import EXCLUDE
from bagmill.viewer.conditions import Conditions

PAGE_ROWS = 50
MOST_CHOICES = 300
_NEIGHBOURS = 500  # on each side

_SHOWN = ("episode_id", "robot", "capture_name", "task", "success", "recorded_at", "duration_s", "steps", "status")


class Filter(BaseModel, frozen=True):
    task: str | None = None
    success: Literal["true", "false", "unknown"] | None = None
    robot: str | None = None
    flag: str | None = None  # or `any`, `none` or `excluded`
    dataset: str | None = None  # a version, whose own manifest is then listed
    where: str = ""
    sort: Literal["recorded_at", "duration_s", "task", "success", "capture_name"] | None = None
    descending: bool = False
    page: int = Field(default=1, ge=1)
    showing: str | None = None  # an episode, whose page is then the one that is wanted


def matches(table: pl.DataFrame, wanted: Filter, conditions: Conditions) -> pl.DataFrame:
    """Each episode's `_row` and `episode_id` in the order asked for, and whether it `matches`."""
    tests = [pl.col(name) == pl.lit(value) for name in ("task", "robot") if (value := getattr(wanted, name))]
    if wanted.success:
        tests.append(pl.col("success").eq_missing({"true": True, "false": False}.get(wanted.success)))
    if wanted.flag:
        flags = pl.col("flags").list
        excluded = pl.col("labels").str.json_path_match(f"$.{EXCLUDE}").is_in(["true", "yes", "1"])
        kinds = {"any": flags.len() > 0, "none": flags.len() == 0, "excluded": excluded}
        tests.append(kinds.get(wanted.flag, flags.contains(wanted.flag)))
    if wanted.where.strip():
        tests.append(pl.col("_row").is_in(conditions.rows(table, wanted.where).implode()))
    rows = table.lazy().with_columns(_matches=pl.all_horizontal(pl.lit(True), *tests).fill_null(False))
    if wanted.sort:
        rows = rows.sort(wanted.sort, descending=wanted.descending, nulls_last=True, maintain_order=True)
    return rows.select("_row", "episode_id", matches="_matches").collect()


def page_of(table: pl.DataFrame, ordered: pl.DataFrame, wanted: Filter) -> dict[str, Any]:
    rows = ordered.filter("matches")["_row"]
    pages = max(1, -(-len(rows) // PAGE_ROWS))
    place = ordered["episode_id"].index_of(wanted.showing) if wanted.showing else None
    page = min(wanted.page if place is None else int(ordered["matches"][:place].sum()) // PAGE_ROWS + 1, pages)
    today = {"today": "_today"} if "_today" in table else {}
    shown = table.select(*_SHOWN, "episode_key", "partial", "reason", "flags", "labels", **today)
    shown = shown[rows.slice((page - 1) * PAGE_ROWS, PAGE_ROWS)]
    return {
        "rows": plain_rows(shown),
        "page": page,
        "pages": pages,
        "matches": len(rows),
        "total": len(table),
        "duration_s": table["duration_s"].gather(rows).sum(),
        "today": dict(counts(table["_today"])) if today else None,
    }


def neighbours(ordered: pl.DataFrame, episode_id: str) -> dict[str, Any]:
    """The `ids` of an episode and of the matching ones around it, and how many more lie `before` and `after` those."""
    place = ordered["episode_id"].index_of(episode_id)
    if place is None:
        raise NotFoundError(f"No episode has the ID {episode_id!r}.")
    before, after = (side.filter("matches")["episode_id"] for side in (ordered[:place], ordered[place + 1 :]))
    return {
        "ids": [*before.tail(_NEIGHBOURS), episode_id, *after.head(_NEIGHBOURS)],
        "matches": ordered["matches"][place],
        "before": max(0, len(before) - _NEIGHBOURS),
        "after": max(0, len(after) - _NEIGHBOURS),
    }


def counts(values: pl.Series, most: int = MOST_CHOICES) -> list[tuple[Any, int]]:
    """The commonest values, with their counts."""
    counted = values.rename("value").value_counts().sort("count", "value", descending=[True, False], nulls_last=True)
    return counted.head(most).rows()


def choices(table: pl.DataFrame) -> dict[str, Any]:
    """What the filters offer."""
    return {
        "task": counts(table["task"].drop_nulls()),
        "robot": counts(table["robot"]),
        "flag": counts(flags_of(table)),
        "columns": [name for name in table.columns if not name.startswith("_")],
    }


def flags_of(table: pl.DataFrame) -> pl.Series:
    return table["flags"].explode().drop_nulls()
