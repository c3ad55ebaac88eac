"""Works out `bagmill status` for the viewer, and only when the project, the store or a source has changed."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import polars as pl

from bagmill.commands.capture_status import CaptureStatus
from bagmill.commands.status import Outlook, Status, status_of
from bagmill.errors import explain
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.scan_cache import ScanCache
from bagmill.project.load import load_project
from bagmill.store.store import Store
from bagmill.viewer.membership import planned_memberships
from bagmill.viewer.source_listings import SourceListings

_DURING_A_RUN_EVERY_S = 5
_REST = 10  # during a run, the least pause between two looks, as a multiple of the time that one takes
_AS_THEY_ARE = ("relabelled", "reflagged", "label_files", "unreachable", "refused_workers", "stopped", "converted")
_CAPTURE_TYPES = {"recorded_at": pl.Datetime("us", "UTC"), "is_transient": pl.Boolean()}


@dataclass(frozen=True)
class Findings:
    """A status, in the form in which it is quick to send to another process and to cut into pages."""

    summary: dict[str, Any]
    captures: pl.DataFrame
    memberships: pl.DataFrame

    @classmethod
    def of(cls, status: Status, outlook: Outlook, unlisted: list[str]) -> "Findings":
        columns = [
            pl.Series(name, [getattr(row, name) for row in status.captures], _CAPTURE_TYPES.get(name, pl.String()))
            for name in (field.name for field in fields(CaptureStatus))
        ]
        summary = {name: getattr(status, name) for name in _AS_THEY_ARE} | {
            "up_to_date": status.up_to_date,
            "stale": [
                {"why": group.why, "captures": len(group.captures), "episodes": group.episodes}
                for group in status.stale
            ],
            "dataset_states": {name: asdict(state) for name, state in status.dataset_states.items()},
            "uploads": [asdict(upload) for upload in status.uploads],
            "kept_out": {name: len(episodes) for name, episodes in status.kept_out.items()},
            "unlisted": unlisted,
        }
        return cls(summary, pl.DataFrame(columns), planned_memberships(outlook.catalog, outlook.plans))

    def equals(self, other: "Findings") -> bool:
        tables = (self.captures, other.captures), (self.memberships, other.memberships)
        return self.summary == other.summary and all(own.equals(others) for own, others in tables)


@dataclass(frozen=True)
class Look:
    findings: Findings | None = None  # None if nothing has changed, or after an error
    error: str | None = None
    is_running: bool = False  # a run, or some upkeep, holds the store


class StatusWatcher:
    def __init__(self, root: Path) -> None:
        self._root, self._listings = root, SourceListings()
        self._scan_cache: tuple[object, ScanCache] = None, ScanCache()
        self._seen: object = None
        self._last = Look()
        self._expires_s = float("inf")  # when the status changes with time alone

    def look(self, *, fresh: bool) -> Look:
        try:
            return self._look(fresh=fresh)
        except Exception as error:
            self._seen = None
            return Look(error=explain(error))

    def _look(self, *, fresh: bool) -> Look:
        project = load_project(self._root)
        store = Store(project.store_path)
        store_stamp, is_running = _stamp_of(store), _is_running(store)
        if (cache_stamp := _stamps([ScanCache.path(store)])) != self._scan_cache[0]:
            self._scan_cache = cache_stamp, ScanCache.read(store)
        scan_cache = self._scan_cache[1]
        listed = self._listings.now(project, scan_cache, (project.digest, cache_stamp), fresh=fresh)
        seen = project.digest, store_stamp, is_running, {robot: last.digest for robot, last in listed.items()}
        if seen == self._seen and time.time() < self._expires_s and not fresh:
            return replace(self._last, findings=None)

        self._seen, self._expires_s, began_s = seen, float("inf"), time.time()
        try:
            index = CaptureIndex.read(project, store).with_scans([last.scan for last in listed.values()])
            status = status_of(outlook := Outlook.of(index), scan_cache)
        except Exception as error:
            # A run may have replaced what was being read. Its end brings another look.
            look, due_s = Look(error=None if is_running else explain(error), is_running=is_running), []
        else:
            unlisted = [robot for robot in project.settings.robots if robot not in listed]
            look = Look(Findings.of(status, outlook, unlisted), is_running=is_running)
            due_s = [state.due_at.timestamp() for state in status.dataset_states.values() if state.due_at]
        if is_running or look.error:
            due_s.append(time.time() + max(_DURING_A_RUN_EVERY_S, _REST * (time.time() - began_s)))
        self._last, self._expires_s = replace(look, findings=None), min(due_s, default=float("inf"))
        return look


def _is_running(store: Store) -> bool:
    """The lock is tried only if its holder's scratch folder is there, which a killed run also leaves."""
    with suppress(OSError):
        return any(store.scratch.parent.iterdir()) and store.is_locked()
    return False


def _stamp_of(store: Store) -> object:
    """Changes with the store: a new file touches its folder, and whoever takes or frees the lock touches `scratch`."""
    parents = store.root, store.records, store.datasets, Path(store.derived.root)
    return _stamps([store.root, *(path for parent in parents for path in sorted(parent.glob("[!.]*")))])


def _stamps(paths: list[Path]) -> list[tuple[Path, int, int]]:
    stamps = []
    for path in (path for path in paths if path.name != "lock"):
        with suppress(OSError):
            stamps.append((path, (stat := path.stat()).st_ino, stat.st_mtime_ns))
    return stamps
