"""A dataset's `valid`: which side each episode is on. No episode changes sides as the set grows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.query import collect, matching, with_unknown_labels
from bagmill.errors import listed
from bagmill.formats.masks import draw, is_held_out, split_of
from bagmill.project.datasets import HeldOut
from bagmill.publish.grouping import groups_of
from bagmill.store.keys import key_of


@dataclass(frozen=True)
class Sides:
    splits: Mapping[int, str] = field(default_factory=dict)  # by row, where an episode's own hash does not decide
    moved: Mapping[str, str] = field(default_factory=dict)  # the side of each group that is not on its hash's
    note: str | None = None  # for the user


def sides_of(
    catalog: Catalog,
    valid: float | HeldOut,
    rows: Sequence[int],
    moved: Mapping[str, str] | None,
    held: Callable[[], Collection[int]],
    staying: Collection[int],
) -> Sides:
    """`held` gives the rows of the newest version, and `moved` is that version's if it had the same `valid`.

    `staying` are those of the `rows` that nothing else is known to keep out.
    """
    if not valid or not rows or not (isinstance(valid, HeldOut) or catalog.comparison.twins):
        return Sides()
    takes = _takes(catalog, rows)
    if not isinstance(valid, HeldOut):
        own, labels = catalog.rows["_demonstration"].to_list(), catalog.rows["labels"]
        firsts = {take: row for row, take in reversed(list(enumerate(own)))} if takes != own else {}
        copies = {row: firsts[takes[row]] for row in rows if takes[row] != own[row]}
        return Sides({row: split_of({"labels": labels[first]}, own[first], valid) for row, first in copies.items()})
    masked = catalog.rows.with_row_index("_row").filter(pl.col("labels").str.contains('"masks"', literal=True))
    own_held_out = [row for row, labels in masked["_row", "labels"].iter_rows() if is_held_out(labels)]
    if valid.where:
        table = with_unknown_labels(catalog.episodes, valid.where).lazy().with_row_index("_row").filter(status="ok")
        chosen = collect(matching(table, valid.where).select("_row"), valid.where)["_row"].to_list()
        return Sides(_splits(rows, takes, chosen + own_held_out))
    groups = groups_of(catalog.episodes, valid.by, "by")
    digests = {group: key_of(group) for group in set(groups) if None not in group}
    named = {row: digests[group] for row, group in enumerate(groups) if group in digests}
    draws = {group: draw(group) for group in {named[row] for row in staying if row in named}}
    settled = set() if moved is None else {named.get(row) for row in held()}
    sides = {group: "valid" if draw(group) < valid.share else "train" for group in digests.values()}
    sides |= moved or {}
    newly = _for_an_empty_side(sorted(draws, key=draws.__getitem__), sides, settled)
    sides |= newly
    usable = catalog.rows.with_row_index("_row").filter(pl.col("status") == "ok")["_row"]
    chosen = [row for row in usable if row in named and sides[named[row]] == "valid"]
    splits = _splits(rows, takes, chosen + own_held_out)
    unnamed = sum(row not in named and splits[row] == "train" for row in staying)
    note = f"{unnamed:,} of its episodes lack the label {listed(valid.by)}, so `valid` leaves them in training."
    return Sides(splits, {**(moved or {}), **newly}, note if unnamed else None)


def _for_an_empty_side(groups: list[str], sides: Mapping[str, str], settled: Collection[str | None]) -> dict[str, str]:
    """With few groups, chance often leaves a side empty. It gets the nearest group that is not yet published."""
    free, taken = [group for group in groups if group not in settled], {sides[group] for group in groups}
    if free and "train" not in taken:
        return {free[-1]: "train"}
    return {free[0]: "valid"} if free and "valid" not in taken and len(groups) > 1 else {}


def _takes(catalog: Catalog, rows: Sequence[int]) -> list[str]:
    """Each row's demonstration. A duplicate that the dataset holds beside its twin has the twin's."""
    takes, twins = catalog.rows["_demonstration"].to_list(), catalog.comparison.twins
    chosen = set(rows) if twins else set()
    originals: dict[str, str] = {}
    for row in (row for row in sorted(twins) if row in chosen and twins[row] in chosen):
        copy, original = (_followed(takes[number], originals) for number in (row, twins[row]))
        originals |= {copy: original} if copy != original else {}
    return [_followed(take, originals) for take in takes] if originals else takes


def _followed(take: str, originals: Mapping[str, str]) -> str:
    while take in originals:
        take = originals[take]
    return take


def _splits(rows: Sequence[int], takes: Sequence[str], chosen: Sequence[int]) -> dict[int, str]:
    """One chosen piece holds out its whole demonstration."""
    held_out = {takes[row] for row in chosen}
    return {row: "valid" if takes[row] in held_out else "train" for row in rows}
