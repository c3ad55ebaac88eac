"""The catalog in memory, with the labels that were given since the last run already on it."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.schema import CAPTURE_COLUMNS, Column, declared_among, dtypes, episode_columns, label_column
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, MAX_LABEL_COLUMNS, label_series
from bagmill.commands.episode.stored_piece import find_piece
from bagmill.convert.episode_labels import labels_of_pieces
from bagmill.errors import StoreError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.precedence import in_force, with_entries
from bagmill.model.labels import STANDARD_LABELS, Labels
from bagmill.model.spans import CUT, SPLIT
from bagmill.project.load import Project
from bagmill.quality.registry import Checks
from bagmill.store.records import LabelEntry, Records, read_label_file, record_names
from bagmill.store.store import Store

_LABELS = [*STANDARD_LABELS, "labels"]
_LAST_SPANS, _RECENT_TEXTS = 2000, 50


@dataclass(frozen=True)
class Snapshot:
    episodes: pl.DataFrame  # with `_row`, its place in the catalog
    captures: pl.DataFrame
    labels: dict[str, list[LabelEntry]]  # by current capture, oldest first
    signature: object  # of the catalog's files
    last_spans: tuple[LabelEntry, ...] = ()  # the newest entries for spans, and the undos among them
    read_at: int = 0  # in microseconds; it has every label that was stored before then

    def capture_of(self, episode_id: str) -> str:
        """The current capture of an episode, which the catalog may no longer have."""
        first_id = episode_id.rpartition("-")[0]
        return str(self.captures.filter(capture_id=first_id)["superseded_by"].first() or first_id)

    def index_of(self, project: Project, store: Store, capture_ids: list[str]) -> CaptureIndex:
        """An index of only these captures, in a time that does not grow with the store."""
        earlier = self.captures["capture_id"].filter(self.captures["superseded_by"].is_in(capture_ids))
        records = Records.read_some(store, [*capture_ids, *earlier])
        records.labels = [entry for capture_id in capture_ids for entry in self.labels.get(capture_id, ())]
        return CaptureIndex(project, store, records)

    def recent_spans(self) -> list[dict[str, Any]]:
        """The names and values that spans were last given, newest first."""
        given = (pair for entry in reversed(in_force(self.last_spans)) for pair in entry.labels.items())
        named = dict.fromkeys((name, value) for name, value in given if value is not None and name not in (CUT, SPLIT))
        return [{"name": name, "value": value} for name, value in list(named)[:_RECENT_TEXTS]]


class LiveCatalog:
    def __init__(self, store: Store, project: Callable[[], Project]) -> None:
        self.store, self._project, self._lock = store, project, threading.Lock()
        self._read_at = 0
        self._paths = [store.catalog / name for name in (EPISODES_FILE, CAPTURES_FILE)]
        self._label_files: list[str] = []
        self._snapshot: Snapshot | None = None

    def stamp(self) -> object:
        """Changes whenever `now` would, and reads no file."""
        return _signature([*self._paths, self.store.records / "labels"])

    def now(self) -> Snapshot:
        with self._lock:
            self._read_at = max(self._read_at + 1, time.time_ns() // 1000)
            paths, signature = self._paths, _signature(self._paths)
            names, snapshot, applied = record_names(self.store.records / "labels"), self._snapshot, self._label_files
            if snapshot is None or signature != snapshot.signature or names[: len(applied)] != applied:
                episodes, captures = _read(paths[0], episode_columns(Checks())), _read(paths[1], CAPTURE_COLUMNS)
                snapshot, applied = Snapshot(episodes.with_row_index("_row"), captures, {}, signature), []
            if entries := [entry for name in names[len(applied) :] for entry in read_label_file(self.store, name)]:
                snapshot = _with_labels(self._project(), self.store, snapshot, entries)
            self._snapshot, self._label_files = snapshot, names
            return replace(snapshot, read_at=self._read_at)


def _signature(paths: list[Path]) -> list[tuple[int, int]]:
    return [(stat.st_ino, stat.st_mtime_ns) for stat in (path.stat() for path in paths if path.exists())]


def _read(path: Path, columns: dict[str, Column]) -> pl.DataFrame:
    """Before the first run, the catalog is empty."""
    return collect(scan(path), None).rechunk() if path.exists() else pl.DataFrame(schema=dtypes(columns))


def _with_labels(project: Project, store: Store, snapshot: Snapshot, entries: list[LabelEntry]) -> Snapshot:
    successors = dict(snapshot.captures.select("capture_id", "superseded_by").drop_nulls().iter_rows())
    new = defaultdict(list)
    for entry in entries:
        new[successors.get(entry.capture_id, entry.capture_id)].append(entry)
    labels = snapshot.labels | {capture: snapshot.labels.get(capture, []) + added for capture, added in new.items()}
    # Entries that the catalog has are not applied again, since a label file may have followed a cleared label.
    rows = snapshot.captures.filter(pl.col("capture_id").is_in(list(new))).to_dicts()
    done = {row["capture_id"]: row.get("labellings", 0) for row in rows}
    fresh = {
        capture_id: labels[capture_id][max(done.get(capture_id, 0), len(labels[capture_id]) - len(new[capture_id])) :]
        for capture_id in new
    }
    last_spans = (*snapshot.last_spans, *(entry for entry in entries if entry.seconds or entry.undoes))
    snapshot = replace(snapshot, labels=labels, last_spans=last_spans[-_LAST_SPANS:])
    undone = [capture_id for capture_id, added in fresh.items() if any(entry.undoes for entry in added)]
    anew = _labelled_anew(snapshot.index_of(project, store, undone), snapshot) if undone else {}
    return replace(snapshot, episodes=_relabelled(snapshot.episodes, fresh, anew))


def _labelled_anew(index: CaptureIndex, snapshot: Snapshot) -> dict[int, Labels]:
    """The labels of the index's episodes by `_row`, from the weakest up, since an undo uncovers what lay beneath."""
    is_wanted = pl.col("capture_id").is_in(list(index.records.captures))
    keys = dict(snapshot.captures.filter(is_wanted).select("capture_id", "key").rows())
    pieces: dict[str, list[Labels]] = {}
    labels = {}
    for row in snapshot.episodes["_row", "capture_id", "episode_id", "episode_key"].filter(is_wanted).to_dicts():
        capture = index.records.captures[row["capture_id"]]
        with suppress(StoreError):  # without its stored pieces, the undo shows after the next run
            conversion, piece, _ = find_piece(index.store, keys.get(capture.id), row)
            if capture.robot in index.project.settings.robots:
                if capture.id not in pieces:
                    pieces[capture.id] = [own.labels for own in labels_of_pieces(index, capture, conversion)]
                labels[row["_row"]] = pieces[capture.id][piece.number]
    return labels


def _relabelled(table: pl.DataFrame, entries: dict[str, list[LabelEntry]], anew: dict[int, Labels]) -> pl.DataFrame:
    parse, changes, custom = cache(json.loads), [], set[str]()
    rows = table.select("_row", "capture_id", "log_start_ns", "log_end_ns", "holds_end", *_LABELS)
    for row in rows.filter(pl.col("capture_id").is_in(list(entries))).iter_rows(named=True):
        old = {name: row[name] for name in STANDARD_LABELS} | parse(row["labels"])
        period_ns = row["log_start_ns"], row["log_end_ns"]
        if row["_row"] in anew:
            new = dict.fromkeys(old) | anew[row["_row"]]
        else:
            new = with_entries(old, entries[row["capture_id"]], period_ns, holds_end=row["holds_end"])
        if changed := {name for name, value in new.items() if value != old.get(name)}:
            others = {name: new[name] for name in sorted(new) if name not in STANDARD_LABELS and new[name] is not None}
            changes.append(row | {name: new[name] for name in STANDARD_LABELS})
            changes[-1]["labels"] = json.dumps(others, ensure_ascii=False)
            custom |= changed - set(STANDARD_LABELS)
    if not changes:
        return table
    patch = pl.DataFrame(changes, rows.schema).select("_row", *_LABELS)
    table = table.with_columns(table.select(patch.columns).update(patch, on="_row", include_nulls=True))
    declared = declared_among(table.columns)
    for name in sorted(custom):
        if label_column(name, declared) in table.columns or table.width < len(declared) + MAX_LABEL_COLUMNS:
            values = [parse(text).get(name) for text in table["labels"]]
            table = table.with_columns(label_series(label_column(name, declared), values))
    return table
