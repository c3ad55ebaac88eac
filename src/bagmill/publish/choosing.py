"""Chooses a dataset's episodes: those that its `where` matches, less those that a flag or a label keeps out."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.comparison import Comparison
from bagmill.catalog.query import collect, matching, undecided, unknown_labels, with_unknown_labels
from bagmill.project.datasets import Dataset
from bagmill.quality.flags import EXCLUDE


class Omission(NamedTuple):
    """Why a dataset lacks an episode that has no flag and is not excluded."""

    kind: str
    reason: str


@dataclass(frozen=True)
class Choice:
    """Episodes are given by their row in the catalog."""

    rows: list[int]
    flagged: dict[int, list[str]]  # kept out: by `exclude`, or by these flags
    omitted: dict[int, Omission]
    unknown_labels: list[str]  # that the `where` names, and no episode has


def choose_episodes(catalog: Catalog, dataset: Dataset) -> Choice:
    episodes, twins = catalog.episodes, catalog.comparison.twins
    where = dataset.where if (episodes["status"] == "ok").any() else None
    unknown = unknown_labels(episodes.columns, where)
    table = with_unknown_labels(episodes, where).with_columns(catalog.rows["_is_excluded"])
    usable = table.lazy().with_row_index("_row").filter(status="ok")
    barred = [flag for flag in catalog.index.project.checks.kept_out if flag not in dataset.allow]
    columns = pl.col("_row", "_is_excluded"), pl.col("flags").list.filter(pl.element().is_in(barred))
    matched = collect(matching(usable, where).select(columns), where)
    rows, flagged, present = [], {}, set(matched["_row"]) if twins else set()
    for row, is_excluded, flags in matched.iter_rows():
        # A set may be in a project twice on purpose, as for two datasets. Each dataset holds a take once.
        if flags == ["duplicate"] and catalog.schemas[row].is_stepped and twins[row] not in present:
            present.add(twins[row])
            flags = []
        if is_excluded or flags:
            flagged[row] = [EXCLUDE] * is_excluded + flags
        else:
            rows.append(row)
    omitted = _repeated_takes(catalog.comparison, rows) if dataset.valid else {}
    unjudged = undecided(usable, where).filter(~pl.col("_is_excluded")).select("_row", "_why")
    for row, why in collect(unjudged, where).iter_rows():
        omitted[row] = Omission("unusable_label", f"{why}. Set it with `bagmill label`.")
    return Choice([row for row in rows if row not in omitted], flagged, omitted, unknown)


def _repeated_takes(comparison: Comparison, rows: list[int]) -> dict[int, Omission]:
    """A take that its set holds twice could be trained on and held out at once."""
    firsts, repeats = dict[int, int](), {}
    for row in sorted(rows, key=comparison.repeats.__contains__) if comparison.repeats else ():
        if (first := firsts.setdefault(comparison.repeats.get(row, row), row)) != row:
            reason = f"Its rows are also those of {comparison.title(first)}, and `valid` could part the two."
            repeats[row] = Omission("repeated_take", reason)
    return repeats
