"""`bagmill label`: appends labels for captures, episodes and spans, and takes them back."""

import getpass
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, matching, scan
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, Row
from bagmill.commands.capture_names import CaptureNames
from bagmill.commands.episode.stored_piece import FoundPiece, find_piece
from bagmill.commands.span_labels import SpanLabel, SpanPlacer, refuse_spans_without_times, span_values
from bagmill.convert.episode_labels import labels_of_pieces
from bagmill.convert.piece_spans import PieceSpan, spans_of_piece
from bagmill.errors import LabelError, NotFoundError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.precedence import in_force, shown_labels
from bagmill.model.credentials import without_credentials
from bagmill.model.dates import period_of
from bagmill.model.labels import RECORDED_AT, Labels, clean_labels
from bagmill.model.spans import CUT, SPLIT
from bagmill.store.records import LabelEntry, add_labels, now
from bagmill.store.store import Store

LAST = "last"  # in place of a change's ID


@dataclass
class Labelled:
    entries: list[LabelEntry] = field(default_factory=list)
    change: str | None = None  # the ID by which they can be undone; None if nothing was labelled
    problems: list[str] = field(default_factory=list)  # rows or episodes that were left out
    notes: list[str] = field(default_factory=list)
    without_success: int = 0  # pieces that a condition matched, but that lack the demonstration's end


class Labeller:
    """Each method that labels appends one change. Given the ID of a `change` that is there already, it appends none."""

    def __init__(self, store: Store, index: Callable[[], CaptureIndex], rows: pl.LazyFrame | None = None) -> None:
        """`rows` are those of the catalog that may be named, if the caller has read them already."""
        self._store, self._read_index, self._rows = store, index, rows
        self._notes: list[str] = []
        self._last_placer: SpanPlacer | None = None

    def by_id(self, ids: Iterable[str], labels: Mapping[str, Any], change: str | None = None) -> Labelled:
        """With `from_s`, `to_s` or `at_s` among the labels, the others are a span's."""
        cleaned = _checked(labels)
        return self.append([entry for text in ids for entry in self.entries(text, cleaned)], change)

    def by_spans(self, episode_id: str, spans: Iterable[SpanLabel], change: str | None = None) -> Labelled:
        if change and self._is_there(change):  # a resent erasure would find nothing left to erase
            return Labelled(change=change)
        row, checked = self.only_episode(episode_id), (span._replace(labels=_checked(span.labels)) for span in spans)
        return self.append([entry for span in checked for entry in self._span_entries(row, span)], change)

    def by_condition(self, where: str, labels: Mapping[str, Any]) -> Labelled:
        cleaned = _checked(labels)
        if not where.strip():
            raise LabelError("The condition is empty. Write `true` to label every episode.")
        rows = collect(matching(self._catalog, where), where).iter_rows(named=True)
        if span := SpanLabel.of(cleaned):
            return self._by_span_in_each(rows, span)
        _check_whole(cleaned)
        # In bulk, nobody has looked at how a piece without the demonstration's end turned out.
        endless = {name: value for name, value in cleaned.items() if name != "success" or value is None}
        entries = [self._episode_entry(row, cleaned if row["holds_end"] else endless) for row in rows]
        return replace(self.append(entries), without_success=sum(entry.labels != cleaned for entry in entries))

    def undo(self, undone: str, change: str | None = None) -> Labelled:
        """Take back one change, and leave later ones in force. `last` is this user's newest that is in force."""
        entries = self._index.records.labels
        if undone == LAST:
            undone = next((entry.change for entry in reversed(in_force(entries)) if entry.by == _user()), undone)
        undos = {
            entry.episode_id or entry.capture_id: replace(
                entry, labels={}, seconds=None, positions=None, sheet=None, undoes=undone
            )
            for entry in entries
            if entry.change == undone
        }
        if not undos:
            what = f"Nothing that {_user()} labelled is left" if undone == LAST else f"There is no change {undone!r}"
            raise NotFoundError(f"{what} to undo. `bagmill label --history ID` lists an episode's changes.")
        return self.append(list(undos.values()), change)

    def labels(self, episode_id: str) -> Labels:
        """An episode's labels with all that was said since the last run. An undo can uncover weaker ones."""
        row = self.only_episode(episode_id)
        conversion, piece, _ = self._piece(row)
        capture = self._index.records.captures[row["capture_id"]]
        return list(labels_of_pieces(self._index, capture, conversion))[piece.number].labels

    def spans(self, episode_id: str) -> list[PieceSpan]:
        """An episode's span labels in force, with the cuts and splits that lie in it or bound it, even before a run."""
        row, given = self.only_episode(episode_id), self._index.given
        capture_id = self._index.current(row["capture_id"])
        if not (spans := [*given.cuts(capture_id), *given.annotations(capture_id)]) or not row["steps"]:
            return []
        conversion, piece, stored = self._piece(row)
        return spans_of_piece(spans, piece, stored.positions(conversion.schema))

    def history(self, text: str) -> list[dict[str, Any]]:
        """All that was ever said of an episode or capture after it was recorded, oldest first."""
        [target], records = self.entries(text, {}), self._index.records
        family = self._index.families[self._index.current(target.capture_id)]
        files = [
            {
                "at": sidecar.at,
                "by": ", ".join(sidecar.files) or "no file",
                "of": capture_id,
                "labels": shown_labels(sidecar.labels),
            }
            for capture_id in family
            for sidecar in records.sidecars.get(capture_id, ())
        ]
        commands = [_event(entry) for entry in records.labels if entry.capture_id in family and _meet(entry, target)]
        return sorted(files + commands, key=lambda event: str(event["at"]))

    @property
    def columns(self) -> list[str]:
        return self._catalog.collect_schema().names()

    def has_episode(self, episode_id: str) -> bool:
        return episode_id in self._episodes[1]

    def entries(self, text: str, labels: Labels) -> list[LabelEntry]:
        """The entries that give clean labels to the episode or capture that `text` names."""
        if span := SpanLabel.of(labels):
            return list(self._span_entries(self.only_episode(text), span))
        _check_whole(labels)
        if row := self._episode(text):
            return [self._episode_entry(row, labels)]
        return [LabelEntry(self._names.find(text).id, labels)]

    def append(self, entries: list[LabelEntry], change: str | None = None) -> Labelled:
        if change is not None and not re.fullmatch(r"[\w-]{1,64}", change, re.ASCII):
            raise LabelError(f"A change's ID is up to 64 letters, digits, '_' and '-', but this is {change!r:.80}.")
        at, by = now(), _user()
        entries = [replace(entry, at=at, by=by) for entry in entries if entry.labels or entry.undoes]
        notes, self._notes = self._notes, []
        return Labelled(entries, add_labels(self._store, entries, change) if entries else None, notes=notes)

    def _by_span_in_each(self, rows: Iterable[Row], span: SpanLabel) -> Labelled:
        entries, problems = list[LabelEntry](), []
        span_values(dict(span.labels))  # a wrong label is refused once, and not for each episode
        for row in rows:
            try:
                entries += list(self._span_entries(row, span))
            except LabelError as error:
                problems.append(str(error))
        return replace(self.append(entries), problems=problems)

    def _span_entries(self, row: Row, span: SpanLabel) -> Iterator[LabelEntry]:
        if not (values := span_values(dict(span.labels))):
            raise LabelError("The span has no label. Give it one, such as cut=true or subtask=grasp.")
        for name, value in values.items():
            placer = self.placer(row)
            placed = placer.place(span.from_s, span.to_s, name, value)
            self._notes += placer.notes(placed)
            profile = self._index.project.settings.profiles.get(row["profile"])
            if profile and any(part.when == name for part in profile.action.values()):
                self._notes.append(f"{row['episode_id']}: its action still goes by the {name} that was recorded.")
            yield replace(
                _of_episode(row, {name: value}), seconds=(span.from_s, span.to_s), positions=(placed.start, placed.end)
            )

    def placer(self, row: Row) -> SpanPlacer:
        if not row["steps"]:
            raise LabelError(f"{row['episode_id']} has no steps, so it can have no span.")
        if not (self._last_placer and self._last_placer.episode_id == row["episode_id"]):
            conversion, _, stored = self._piece(row)
            schema, cuts = conversion.schema, self._index.given.cuts(self._index.current(row["capture_id"]))
            self._last_placer = SpanPlacer(
                row["episode_id"], stored.positions(schema), schema.rate, schema.is_stepped, cuts
            )
        return self._last_placer

    def _episode_entry(self, row: Row, labels: Labels) -> LabelEntry:
        entry = _of_episode(row, labels)
        if not (labels and {CUT, SPLIT} & set(row.get("spans") or ())):
            return entry
        conversion, piece, _ = self._piece(row)
        parts = [
            other for other in conversion.pieces if other.cutting and other.cutting[:1] == (piece.cutting or ())[:1]
        ]
        if not (piece.cutting and parts[1:]):
            return entry
        # A part of a set's episode is known by its rows, since the set's rate may be corrected later.
        positions = piece.cutting.positions if self._index.records.captures[row["capture_id"]].arrays else None
        return replace(entry, part="last" if piece is parts[-1] else "earlier", positions=positions)

    def _piece(self, row: Row) -> FoundPiece:
        return find_piece(self._store, self._conversion_keys.get(row["capture_id"]), row)

    def _is_there(self, change: str) -> bool:
        return any(entry.change == change for entry in self._index.records.labels)

    @cached_property
    def _index(self) -> CaptureIndex:
        """A fleet's records take seconds to read, and labelling an episode by its ID needs none."""
        return self._read_index()

    @cached_property
    def _names(self) -> CaptureNames:
        return CaptureNames(self._index)

    @cached_property
    def _conversion_keys(self) -> dict[str, str]:
        captures = scan(self._store.catalog / CAPTURES_FILE).select("capture_id", "key")
        return dict(collect(captures.join(self._catalog, "capture_id", "semi"), None).rows())

    @cached_property
    def _catalog(self) -> pl.LazyFrame:
        return scan(self._store.catalog / EPISODES_FILE) if self._rows is None else self._rows

    @cached_property
    def _episodes(self) -> tuple[pl.DataFrame, dict[str, int]]:
        table = collect(self._catalog.drop("sources"), None)
        return table, {episode_id: row for row, episode_id in enumerate(table["episode_id"])}

    @cached_property
    def _episodes_by_capture(self) -> dict[str, list[str]]:
        by_capture = defaultdict(list)
        for capture_id, episode_id in self._episodes[0]["capture_id", "episode_id"].iter_rows():
            by_capture[capture_id].append(episode_id)
        return by_capture

    def _episode(self, episode_id: str) -> Row | None:
        table, rows = self._episodes
        return table.row(rows[episode_id], named=True) if episode_id in rows else None

    def only_episode(self, text: str) -> Row:
        """The episode with this ID, or the one episode of the capture with this name."""
        ids = [text] if self.has_episode(text) else self._episodes_by_capture[self._names.find(text).id]
        if len(ids) != 1 or not (row := self._episode(ids[0])):
            has = f"has the episodes {listed(ids)}. Name one" if ids else "has no episode yet. Run `bagmill run`"
            raise LabelError(f"A span's seconds count from the first step of an episode, and {text} {has}.")
        return row


def _checked(labels: Mapping[str, Any]) -> Labels:
    SpanLabel.of(labels)  # cleaning would take a time that is NaN for none
    if not (cleaned := clean_labels(labels)):
        raise LabelError("No label was given. Write them as NAME=VALUE, such as task=pick success=true.")
    if credentials := without_credentials(cleaned, by_hand=True)[1]:
        raise LabelError(
            f"Nothing was labelled, since credentials never become labels. Leave out {listed(credentials)}."
        )
    return cleaned


def _check_whole(labels: Labels) -> None:
    """Refuse what cannot be the labels of a whole episode or capture."""
    refuse_spans_without_times(labels)
    if labels.get(RECORDED_AT) is not None:
        period_of(labels[RECORDED_AT])


def _of_episode(row: Row, labels: Labels) -> LabelEntry:
    return LabelEntry(row["capture_id"], labels, (row["log_start_ns"], row["log_end_ns"]), row["episode_id"])


def _event(entry: LabelEntry) -> dict[str, Any]:
    event = {"at": entry.at, "by": entry.by, "of": entry.episode_id or entry.capture_id, "change": entry.change}
    span = dict(zip(("from_s", "to_s"), entry.seconds, strict=True)) if entry.seconds else {}
    return event | {"labels": shown_labels(entry.labels)} | span | ({"undoes": entry.undoes} if entry.undoes else {})


def _meet(one: LabelEntry, other: LabelEntry) -> bool:
    return (
        not one.span_ns
        or not other.span_ns
        or (one.span_ns[0] <= other.span_ns[1] and other.span_ns[0] <= one.span_ns[1])
    )


def _user() -> str:
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return "unknown"
