"""Tells why an episode left or joined a dataset, from what was recorded at the time. Today's catalog has no say."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any

import polars as pl

from bagmill.catalog.query import QueryError, collect, columns_of, matching, scan
from bagmill.catalog.tables import Row, labels_of
from bagmill.commands.removed_versions import numbered
from bagmill.errors import StoreError, listed
from bagmill.ingest.labels.given import GivenLabels
from bagmill.ingest.labels.precedence import settled_labels, shown_labels, with_entries
from bagmill.model.labels import Labels
from bagmill.model.spans import CUT
from bagmill.publish.grouping import groups_of
from bagmill.publish.reasons import FLAGS, LIMIT, NOT_EXPORTABLE, OTHER_SHAPE
from bagmill.quality.flags import EXCLUDE
from bagmill.quality.registry import Checks
from bagmill.store.records import Records
from bagmill.store.store import Store
from bagmill.store.versions import Version, known_versions

_WORDS = {
    EXCLUDE: "it has the label `exclude`",
    CUT: "a cut took all of it",
    "rejected": "it is rejected",
    "split": "its capture was split anew",
    "ignored": "its robot's `include` or `exclude` leaves its capture out",
    "unconverted": "its capture failed to convert",
    "where": "it does not match `where`",
    "unusable_label": "`where` cannot judge one of its labels",
    "repeated_take": "it repeats a take that the dataset holds",
    LIMIT: "its group has reached the dataset's `limit`",
    OTHER_SHAPE: "its cameras or values differ from those of the other episodes",
    NOT_EXPORTABLE: "a format cannot hold it",
}


class Reasons:
    """For the episodes that only one of two versions has: `gone` are the old one's, and `come` the new one's."""

    def __init__(self, store: Store, old: Version, new: Version, gone: pl.DataFrame, come: pl.DataFrame) -> None:
        self._store, self._old, self._new = store, old, new
        self._old_where, self._new_where = (version.settings["settings"]["where"] for version in (old, new))
        is_same = self._old_where == self._new_where
        # An edit of `where` is to blame only for an episode that the other condition judges otherwise.
        self._by_where = set() if is_same else _unmatched(gone, self._new_where) | _unmatched(come, self._old_where)
        self._archived_at: dict[int, str] = {}  # by arrival
        self._come = come

    def removed(self, row: Row, resplit: list[str]) -> list[str]:
        """`resplit` says how the conversion of its capture changed, if the new version has that capture."""
        version, reason = self._departures.get(row["episode_id"], (self._new, None))
        when = "" if version == self._new else f"in v{version.number}, "
        if reason == "split" and resplit:
            return [when + why for why in resplit]
        if reason not in (None, "where"):
            return [when + _in_words(reason)]
        if self._came_after(row, self._new):  # the versions are compared backwards
            return [f"its capture came after {self._new}"]
        labels = labels_of(row)
        later = labels | self._labels_given(row, version)
        if reason is None and later.get(EXCLUDE) is True:
            return [_WORDS[EXCLUDE]]
        if row["episode_id"] in self._by_where:
            return ["it no longer matches: `where` changed"]
        if changes := _changes_named(labels, later, version.settings["settings"]["where"]):
            return [f"{when}it no longer matches `where`, after {changes}"]
        if reason:
            return [when + _WORDS[reason]]
        barred = [flag for flag in row["flags"] if flag in _barred(self._new)]
        if barred:
            return [f"it has the flag {listed(barred)}, which `allow` no longer lets in"]
        return resplit or ["no reason is on record"]

    def added(self, row: Row, resplit: list[str]) -> list[str]:
        if self._came_after(row, self._old):
            return ["its capture is new"]
        earlier = self._labels_given(row, self._old)
        if earlier.get(EXCLUDE) is True:
            return ["its label `exclude` was taken back"]
        if row["episode_id"] in self._by_where:
            return ["it now matches: `where` changed"]
        # A label that was first given in between had no value before, or one from the recording.
        earlier = labels_of(row) | dict.fromkeys(self._labels_given(row, self._new)) | earlier
        if changes := _changes_named(earlier, labels_of(row), self._new_where):
            return [f"it now matches `where`, after {changes}"]
        if allowed := [flag for flag in row["flags"] if flag in _barred(self._old)]:
            return [f"`allow` now lets in its flag {listed(allowed)}"]
        if reason := self._earlier_departures.get(row["episode_id"]):
            return [f"it is back, after it left v{reason[0].number} because {_in_words(reason[1])}"]
        if not resplit and row["episode_id"] in self._in_full_groups:
            return [f"its group had reached the `limit` in v{self._old.number}, and has room now"]
        return resplit or [f"it was not usable when v{self._old.number} was published, or was kept out of it"]

    @cached_property
    def _in_full_groups(self) -> set[str]:
        """The IDs of the episodes that came, and for which the old version's `limit` had no place."""
        if not (limit := self._old.settings["settings"].get("limit")):
            return set()
        tables = collect(scan(self._old.manifest), None), self._come
        # A manifest has a column only for the labels that its own episodes have.
        was, come = (
            groups_of(
                table.with_columns(pl.lit(None).alias(name) for name in limit["per"] if name not in table),
                limit["per"],
                "per",
            )
            for table in tables
        )
        counts = Counter(was)
        return {
            name
            for name, group in zip(self._come["episode_id"], come, strict=True)
            if counts[group] >= limit["episodes"]
        }

    @cached_property
    def _departures(self) -> dict[str, tuple[Version, str]]:
        is_forward = self._old.dataset == self._new.dataset
        return self._recorded(self._old.number, self._new.number) if is_forward else {}

    @cached_property
    def _earlier_departures(self) -> dict[str, tuple[Version, str]]:
        return self._recorded(0, self._old.number)

    def _recorded(self, first: int, last: int) -> dict[str, tuple[Version, str]]:
        """By episode, the last of these versions that dropped it, and why."""
        versions = [v for v in known_versions(self._store, self._old.dataset) if first <= v.number <= last]
        departed: dict[str, tuple[Version, str]] = {}
        for earlier, version in pairwise(versions):
            with suppress(FileNotFoundError, StoreError):
                record = version.settings.get("departures")
                if record and record["from"] == earlier.number and record["rows"]:
                    ids = dict(collect(numbered(scan(earlier.manifest)).select("_row", "episode_id"), None).rows())
                    for reason, rows in record["rows"].items():
                        departed |= {ids[row]: (version, reason) for row in rows if row in ids}
        return departed

    def _came_after(self, row: Row, version: Version) -> bool:
        """The captures of one arrival were archived by one run, so one record tells of them all."""
        if row["arrival"] not in self._archived_at:
            first_id = first_capture_id(row)
            capture = Records.read_some(self._store, [first_id]).captures.get(first_id)
            self._archived_at[row["arrival"]] = capture.archived_at if capture else ""
        return self._archived_at[row["arrival"]] > str(version.settings["published_at"])

    @cached_property
    def _given(self) -> tuple[GivenLabels, dict[str, str]]:
        records = Records.read(self._store)
        successors = records.successors()
        return GivenLabels(records, successors), successors

    def _labels_given(self, row: Row, version: Version) -> Labels:
        """What label files and `bagmill label` had said of an episode when a version was published."""
        (given, successors), until = self._given, version.settings["published_at"]
        capture_id = successors.get(row["capture_id"]) or row["capture_id"]
        files = [file for file in given.history(capture_id) if file.at <= until and not file.problem]
        entries = [entry for entry in given.entries(capture_id) if entry.at <= until]
        filed = settled_labels(files[-1].labels)[0] if files else {}
        return with_entries(filed, entries, (row["log_start_ns"], row["log_end_ns"]), holds_end=row["holds_end"])


def first_capture_id(row: Row) -> str:
    """An episode's ID begins with this, which stays when a longer or corrected capture supersedes its own."""
    return str(row["episode_id"].partition("-")[0])


def arrow(name: str, old: Any, new: Any) -> str:
    return f"{name}: {json.dumps(old, ensure_ascii=False)} → {json.dumps(new, ensure_ascii=False)}"


def label_changes(old: Row, new: Row) -> Iterator[str]:
    return (change for _, change in _changes(labels_of(old), labels_of(new)))


def _changes(old: Labels, new: Labels) -> Iterator[tuple[str, str]]:
    was, now = (shown_labels(old), shown_labels(new)) if old != new else ({}, {})
    for name in (name for name in {**was, **now} if was.get(name) != now.get(name)):
        yield name, arrow(name, was.get(name), now.get(name))


def _changes_named(old: Labels, new: Labels, where: str | None) -> str:
    """The changes of the labels that a condition names."""
    changes = list(_changes(old, new))
    named = columns_of(where) if changes and where and where.strip() else []
    return ", ".join(change for name, change in changes if name in named or f"label_{name}" in named)


def _in_words(reason: str) -> str:
    if reason.startswith(FLAGS):
        return f"it has the flag {listed(reason.removeprefix(FLAGS).split(','))}"
    return _WORDS.get(reason, reason)


def _barred(version: Version) -> set[str]:
    """The flags that keep an episode out of a version."""
    flags = version.settings.get("kept_out_flags") or Checks().kept_out
    return set(flags) - set(version.settings["settings"].get("allow") or ())


def _unmatched(rows: pl.DataFrame, where: str | None) -> set[str]:
    """The IDs of the episodes that a condition does not match."""
    if not where or not where.strip():
        return set()
    with suppress(QueryError):
        # A manifest has a column only for the labels that its own episodes have.
        table = rows.with_columns(pl.lit(None).alias(name) for name in set(columns_of(where)) - set(rows.columns))
        matched = collect(matching(table.lazy(), where).select("episode_id"), where)["episode_id"]
        return set(rows["episode_id"]) - set(matched)
    return set(rows["episode_id"])
