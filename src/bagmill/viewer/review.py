"""Stores a page's change of labels, and tells an episode's labels, by the code of `bagmill label`."""

from functools import cached_property
from typing import Any

import polars as pl
from pydantic import BaseModel, Field

from bagmill.catalog.query import plain_rows
from bagmill.catalog.tables import labels_of
from bagmill.commands.label import Labeller
from bagmill.commands.span_labels import SpanLabel
from bagmill.errors import BagmillError, LabelError, NotFoundError, StoreError
from bagmill.ingest.labels.precedence import in_force
from bagmill.model.labels import Labels, clean_labels
from bagmill.model.spans import SPLIT
from bagmill.model.units import SECOND
from bagmill.project.load import Project
from bagmill.store.keys import key_of
from bagmill.store.store import Store
from bagmill.viewer.live_catalog import Snapshot

Value = bool | int | float | str | list[str] | None

# What decides an episode's steps and pictures. Its key also changes with settings that change neither.
_SEEN = ("log_start_ns", "log_end_ns", "steps", "fps", "capture_sha256", "converter_version")


class OutdatedError(BagmillError):
    """A change was made on a page that showed other steps or pictures than the episode has today."""


class Seen(BaseModel, frozen=True):
    """The conversion of an episode that a page shows."""

    digest: str
    start_ns: str = Field(pattern=r"^-?[0-9]{1,20}$")  # as text, since a browser's numbers cannot hold it

    @classmethod
    def of(cls, row: dict[str, Any]) -> "Seen":
        return cls(digest=key_of([row[name] for name in _SEEN]), start_ns=str(row["log_start_ns"]))


class GivenSpan(BaseModel, frozen=True):
    name: str
    value: Value  # None erases
    from_s: float = Field(allow_inf_nan=False)
    to_s: float | None = Field(allow_inf_nan=False)  # None for a split


class Change(BaseModel, frozen=True):
    """Labels, or spans, or the ID of a change to undo."""

    change: str | None = None  # its own ID, which makes it safe to send again
    project: str | None = None
    seen: Seen | None = None
    anyway: bool = False  # although the episode has been converted again
    labels: dict[str, Value] = {}
    spans: list[GivenSpan] = []
    undo: str | None = None


class Review:
    """One episode at one moment. It reads only that capture's records."""

    def __init__(self, project: Project, store: Store, catalog: Snapshot, episode_id: str) -> None:
        self._project, self._store, self._catalog, self._id = project, store, catalog, episode_id
        self._rows = catalog.episodes.filter(episode_id=episode_id).drop("_row")
        self._capture_id = (self._rows["capture_id"].to_list() or [catalog.capture_of(episode_id)])[0]
        self._entries = catalog.labels.get(self._capture_id, [])

    @cached_property
    def _labeller(self) -> Labeller:
        index = self._catalog.index_of(self._project, self._store, [self._capture_id])
        return Labeller(self._store, lambda: index, self._rows.lazy())

    def store(self, change: Change) -> list[str]:
        """Returns what the user should know of it, such as that a cut takes a short rest with it."""
        if change.project not in (None, _identity(self._store)):
            raise LabelError("It was made in another project. Try again when that project's viewer has this address.")
        if any(entry.change == change.change for entry in self._entries):
            return []
        if change.undo:
            return self._labeller.undo(change.undo, change.change).notes
        [row] = plain_rows(row_of(self._catalog, self._id))
        if change.seen and change.seen != Seen.of(row) and not change.anyway:
            raise OutdatedError("A run has converted the episode again since you saw it. Look at it once more.")
        if change.spans and change.labels:
            raise LabelError("A change has labels or spans, but not both.")
        if not change.spans:
            return self._labeller.by_id([self._id], _as_typed(change.labels), change.change).notes
        late_s = (int(change.seen.start_ns) - row["log_start_ns"]) / SECOND if change.seen else 0
        spans = [_span_label(span, late_s) for span in change.spans]
        return self._labeller.by_spans(self._id, spans, change.change).notes

    def state(self) -> dict[str, Any]:
        """What the page shows of the episode's labels. Empty if a run has removed the episode."""
        if self._rows.is_empty():
            return {}
        [row] = plain_rows(self._rows)
        return {
            "project": _identity(self._store),
            "seen": Seen.of(row),
            "read_at": self._catalog.read_at,
            "labels": labels_of(row),
            "spans": self._spans(),
            "history": self._history(),
            "recent": self._catalog.recent_spans(),
        }

    def _spans(self) -> list[GivenSpan]:
        try:
            spans = self._labeller.spans(self._id)
        except StoreError:  # its arrays were freed, so it has no timeline
            return []
        return [
            GivenSpan(name=name, value=value, from_s=from_s, to_s=None if name == SPLIT else to_s)
            for name, value, from_s, to_s, *_ in spans
        ]

    def _history(self) -> list[dict[str, Any]]:
        """An undo is no line of its own, but marks the change that it took back."""
        undone = {entry.change for entry in self._entries} - {entry.change for entry in in_force(self._entries)}
        lines = []
        for event in (event for event in self._labeller.history(self._id) if "undoes" not in event):
            times = {name: event[name] for name in ("from_s", "to_s") if name in event}
            spans = [{"name": name, "value": value} | times for name, value in event["labels"].items() if times]
            labels = {} if times else event["labels"]
            lines.append(event | {"labels": labels, "spans": spans, "is_undone": event.get("change") in undone})
        return lines


def _identity(store: Store) -> str:
    """A browser keeps unsent changes by address, and another project's viewer may have that address later."""
    return key_of(str(store.root.resolve()))


def _as_typed(labels: dict[str, Value]) -> Labels:
    """Text means what it means on the command line, so that `3` is a number and `true` a flag."""
    texts = {name: value for name, value in labels.items() if isinstance(value, str)}
    return {name: value for name, value in labels.items() if name not in texts} | clean_labels(texts, typed=False)


def _span_label(span: GivenSpan, late_s: float) -> SpanLabel:
    """`late_s` is how long after today's first step the page's first step lay. What lies before today's is left out."""
    from_s, to_s = span.from_s + late_s, None if span.to_s is None else span.to_s + late_s
    if late_s and span.value is not None:
        from_s = max(0, from_s)
    return SpanLabel(from_s, to_s, _as_typed({span.name: span.value}))


def row_of(catalog: Snapshot, episode_id: str) -> pl.DataFrame:
    place = catalog.episodes["episode_id"].index_of(episode_id)
    if place is None:
        raise NotFoundError(f"No episode has the ID {episode_id!r}. A run may have split its capture anew.")
    return catalog.episodes[place].drop("_row")
