"""The catalog in memory, with the labels that were given since the last run already on it."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.schema import CAPTURE_COLUMNS, Column, declared_among, dtypes, episode_columns, label_column
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, MAX_LABEL_COLUMNS, label_series
from bagmill.ingest.labels.precedence import with_entries
from bagmill.model.labels import STANDARD_LABELS
from bagmill.quality.registry import Checks
from bagmill.store.records import LabelEntry, read_label_file, record_names
from bagmill.store.store import Store

_LABELS = [*STANDARD_LABELS, "labels"]


@dataclass(frozen=True)
class Snapshot:
    episodes: pl.DataFrame  # with `_row`, its place in the catalog
    captures: pl.DataFrame
    labels: dict[str, list[LabelEntry]]  # by current capture, oldest first
    signature: object  # of the catalog's files


class LiveCatalog:
    def __init__(self, store: Store) -> None:
        self.store, self._lock = store, threading.Lock()
        self._paths = [store.catalog / name for name in (EPISODES_FILE, CAPTURES_FILE)]
        self._label_files: list[str] = []
        self._snapshot: Snapshot | None = None

    def stamp(self) -> object:
        """Changes whenever `now` would, and reads no file."""
        return _signature([*self._paths, self.store.records / "labels"])

    def now(self) -> Snapshot:
        with self._lock:
            paths, signature = self._paths, _signature(self._paths)
            names, snapshot, applied = record_names(self.store.records / "labels"), self._snapshot, self._label_files
            if snapshot is None or signature != snapshot.signature or names[: len(applied)] != applied:
                episodes, captures = _read(paths[0], episode_columns(Checks())), _read(paths[1], CAPTURE_COLUMNS)
                snapshot, applied = Snapshot(episodes.with_row_index("_row"), captures, {}, signature), []
            if entries := [entry for name in names[len(applied) :] for entry in read_label_file(self.store, name)]:
                snapshot = _with_labels(snapshot, entries)
            self._snapshot, self._label_files = snapshot, names
            return snapshot


def _signature(paths: list[Path]) -> list[tuple[int, int]]:
    return [(stat.st_ino, stat.st_mtime_ns) for stat in (path.stat() for path in paths if path.exists())]


def _read(path: Path, columns: dict[str, Column]) -> pl.DataFrame:
    """Before the first run, the catalog is empty."""
    return collect(scan(path), None).rechunk() if path.exists() else pl.DataFrame(schema=dtypes(columns))


def _with_labels(snapshot: Snapshot, entries: list[LabelEntry]) -> Snapshot:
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
    return replace(snapshot, episodes=_relabelled(snapshot.episodes, fresh), labels=labels)


def _relabelled(table: pl.DataFrame, entries: dict[str, list[LabelEntry]]) -> pl.DataFrame:
    parse, changes, custom = cache(json.loads), [], set[str]()
    rows = table.select("_row", "capture_id", "log_start_ns", "log_end_ns", "holds_end", *_LABELS)
    for row in rows.filter(pl.col("capture_id").is_in(list(entries))).iter_rows(named=True):
        old = {name: row[name] for name in STANDARD_LABELS} | parse(row["labels"])
        period_ns = row["log_start_ns"], row["log_end_ns"]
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
