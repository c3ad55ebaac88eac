"""Tells cheaply, by listing and comparing, whether a run would have work."""

import time
from pathlib import Path

from bagmill.catalog.tables import EPISODES_FILE
from bagmill.converters import RELEASE, VERSIONS
from bagmill.ingest.ignored import folded_rows
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan, scan_sources
from bagmill.project.load import Project
from bagmill.publish.export import next_publication_s
from bagmill.readers.discovery.leftovers import HIDDEN
from bagmill.run import Run
from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_if_changed
from bagmill.store.keys import is_key, key_of
from bagmill.store.records import record_names
from bagmill.store.store import Store

TRY_AGAIN_AFTER_S = 300
_LOOK_WITHIN_S = 40  # Dagster gives a sensor a minute; a server that takes longer is left to a run


def _path(store: Store) -> Path:
    return Path(store.derived.root, "last-run.json")


def _inputs(project: Project, label_files: list[str], views: list[SourceScan]) -> dict[str, str]:
    """A digest of each thing that gives a run work, under the words that say so."""
    captures, sidecars = list[object](), []
    for view in views:
        waiting = {found.name for found in view.waiting}
        captures.append([[each.name, each.signature] for each in view.listing.captures if each.name not in waiting])
        captures += (
            [[*view.listing.refused, *(each.name for each in view.ahead)]] if view.listing.refused or view.ahead else []
        )
        sidecars.append([[each.name, each.signature] for each in view.listing.sidecars])
    return {
        "the project file or a calibration changed": project.digest,
        "a converter changed": key_of(RELEASE, VERSIONS),
        "the captures changed": key_of(captures),
        "a label file changed": key_of(sidecars),
        "the ignored files changed": key_of([_ignored_kinds(view) for view in views]),
        "episodes were labelled": key_of(label_files),
        "a robot went away or came back": key_of([bool(view.problem) for view in views]),
    }


def _ignored_kinds(view: SourceScan) -> list[str]:
    """Neither a log that grows, nor one more picture among thousands, nor a copying tool's file is worth a run."""
    listed = {name: why for name, why in view.listing.ignored.items() if why != HIDDEN}
    return list(
        folded_rows(
            listed | {each.name: "" for each in (*view.left_out, *view.listing.unopened) if not is_key(each.name)}
        )
    )


def note_run(run: Run) -> None:
    """Keep what this run saw, and when one is next due even if nothing changes."""
    deferred = [name for name, outcome in run.report.datasets.items() if outcome.status == "deferred"]
    due = [next_publication_s(run, run.plans.datasets[name]) for name in deferred]
    due += [time.time() + TRY_AGAIN_AFTER_S] if run.report.try_again else []
    inputs = _inputs(run.project, run.index.records.label_files, run.sources)
    if run.is_complete:
        write_if_changed(_path(run.store), sealed({"inputs": inputs, "due_s": min(due, default=None)}))


def forget_last_run(store: Store) -> None:
    """For a command that gives the next run work in a way that listing cannot see."""
    _path(store).unlink(missing_ok=True)


def find_work(project: Project) -> tuple[str | None, str]:
    """Why a run is needed, or None; and a digest of what was seen."""
    store = Store(project.store_path)
    views = scan_sources(project, ScanCache.read(store), _LOOK_WITHIN_S)
    inputs = _inputs(project, record_names(store.records / "labels"), views)
    try:
        last = read_sealed(_path(store))
    except (FileNotFoundError, DamagedRecordError):
        return "no finished run is on record", key_of(inputs)
    reasons = [reason for reason, digest in inputs.items() if last["inputs"].get(reason) != digest]
    reasons += ["the catalog is missing"] if not (store.catalog / EPISODES_FILE).exists() else []
    reasons += ["work that was put off is due"] if last["due_s"] is not None and time.time() >= last["due_s"] else []
    return "; ".join(reasons) or None, key_of(inputs, last)
