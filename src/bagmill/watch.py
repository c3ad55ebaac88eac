"""Tells cheaply, by listing and comparing, whether a run would have work."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from bagmill.catalog.tables import EPISODES_FILE
from bagmill.converters import RELEASE, VERSIONS
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.ignored import folded_rows
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan, scan_sources
from bagmill.project.load import Project
from bagmill.readers.discovery.leftovers import HIDDEN
from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.keys import is_key, key_of
from bagmill.store.records import record_names
from bagmill.store.store import Store

TRY_AGAIN_AFTER_S = 300
_LOOK_WITHIN_S = 40  # Dagster gives a sensor a minute; a server that takes longer is left to a run


def _path(store: Store) -> Path:
    return Path(store.derived.root, "last-run.json")


def _inputs(project: Project, label_files: list[str], scans: Sequence[SourceScan]) -> dict[str, str]:
    """A digest of each thing that gives a run work, under the words that say so."""
    captures, sidecars = list[object](), []
    for scan in scans:
        waiting = {entry.name for entry in scan.waiting}
        captures.append([[entry.name, entry.signature] for entry in scan.listing.captures if entry.name not in waiting])
        captures += (
            [[*scan.listing.refused, *(entry.name for entry in scan.ahead)]]
            if scan.listing.refused or scan.ahead
            else []
        )
        sidecars.append([[entry.name, entry.signature] for entry in scan.listing.sidecars])
    return {
        "the project file or a calibration changed": project.digest,
        "a converter changed": key_of(RELEASE, VERSIONS, project.checks.batches[0].version),
        "the captures changed": key_of(captures),
        "a label file changed": key_of(sidecars),
        "the ignored files changed": key_of([_ignored_kinds(scan) for scan in scans]),
        "episodes were labelled": key_of(label_files),
        "a robot went away or came back": key_of([bool(scan.problem) for scan in scans]),
    }


def _ignored_kinds(scan: SourceScan) -> list[str]:
    """Neither a log that grows, nor one more picture among thousands, nor a copying tool's file is worth a run."""
    listed = {name: why for name, why in scan.listing.ignored.items() if why != HIDDEN}
    return list(
        folded_rows(
            listed | {entry.name: "" for entry in (*scan.left_out, *scan.listing.unopened) if not is_key(entry.name)}
        )
    )


def note_run(index: CaptureIndex, due_s: Iterable[float]) -> None:
    """Record what a run saw, and when the next one is due even if nothing changes."""
    inputs = _inputs(index.project, index.records.label_files, index.scans)
    write_if_changed(_path(index.store), sealed({"inputs": inputs, "due_s": min(due_s, default=None)}))


def forget_last_run(store: Store) -> None:
    """For a command that gives the next run work in a way that listing cannot see."""
    _path(store).unlink(missing_ok=True)


def find_work(project: Project) -> tuple[str | None, str]:
    """Why a run is needed, or None; and a digest of what was seen."""
    store = Store(project.store_path)
    scans = scan_sources(project, ScanCache.read(store), _LOOK_WITHIN_S)
    inputs = _inputs(project, record_names(store.records / "labels"), scans)
    try:
        last = read_sealed(_path(store))
    except (FileNotFoundError, DamagedRecordError):
        return "no finished run is on record", key_of(inputs)
    reasons = [reason for reason, digest in inputs.items() if last["inputs"].get(reason) != digest]
    reasons += ["the catalog is missing"] if not (store.catalog / EPISODES_FILE).exists() else []
    reasons += ["work that was put off is due"] if last["due_s"] is not None and time.time() >= last["due_s"] else []
    return "; ".join(reasons) or None, key_of(inputs, last)
