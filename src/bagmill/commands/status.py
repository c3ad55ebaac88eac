"""`bagmill status`: what the next run would do, and why. It takes no lock, and writes nothing."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import polars as pl

from bagmill.catalog.build import Catalog, build_catalog
from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_keys import capture_states
from bagmill.catalog.tables import EPISODES_FILE
from bagmill.commands.capture_status import (
    CaptureCondition,
    CaptureStatus,
    Stale,
    archived_captures,
    ignored_captures,
    passing_failure,
    unarchived_captures,
)
from bagmill.commands.dataset_status import DatasetState, UploadState, dataset_state, upload_states
from bagmill.commands.disk_needed import bytes_needed
from bagmill.convert.states import StoredResults
from bagmill.errors import BagmillError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.label_files import changed_label_files
from bagmill.ingest.missing_captures import find_lost
from bagmill.ingest.scan_cache import ScanCache
from bagmill.model.labels import STANDARD_LABELS
from bagmill.project.load import Project
from bagmill.project.settings import Cluster
from bagmill.publish.outcomes import left_out
from bagmill.publish.plans import DatasetPlan, Planner
from bagmill.publish.reasons import LIMIT
from bagmill.publish.upload import doomed, unsent
from bagmill.store.run_notes import RunNotes, read_run_notes
from bagmill.store.store import Store


@dataclass(frozen=True)
class Status:
    new: list[str]
    waiting: list[str]
    stale: list[Stale]
    relabelled: int  # episodes whose labels the catalog does not show yet
    reflagged: int  # episodes whose flags it does not show yet
    label_files: int  # that are new or changed
    failed: dict[str, str]
    absent: dict[str, str]  # archived in place, and changed or gone
    unreachable: dict[str, str]
    datasets: dict[str, str]  # those that are not up to date, with the reason
    kept_out: dict[str, list[dict[str, str]]]  # by dataset: episodes, with the reason
    limited: dict[str, int]  # by dataset: how many of those are past its `limit`
    bytes_needed: int
    bytes_free: int
    converted: int  # the number of captures that are converted and up to date
    captures: list[CaptureStatus]  # all the others, and the ignored files; the most urgent first
    dataset_states: dict[str, DatasetState]  # of every dataset in the project file
    uploads: list[UploadState]
    refused_workers: dict[str, str]  # in the last run: the reason, by address
    stopped: str | None  # the error that ended the last run early

    @property
    def up_to_date(self) -> bool:
        return not (self.new or self.stale or self.relabelled or self.reflagged or self.label_files or self.datasets)


def find_status(project: Project, store: Store, *, list_sources: bool = True) -> Status:
    """Without `list_sources`, no robot's source is touched, and so nothing is new, waiting or unreachable."""
    scan_cache, index = ScanCache.read(store), CaptureIndex.read(project, store)
    outlook = Outlook.of(index.scan_sources(scan_cache) if list_sources else index)
    return status_of(outlook, scan_cache, tries_captures=list_sources)


class Outlook(NamedTuple):
    """The catalog and the datasets as the next run would make them of what is converted."""

    notes: RunNotes
    catalog: Catalog
    plans: list[DatasetPlan]

    @classmethod
    def of(cls, index: CaptureIndex) -> "Outlook":
        catalog = _catalog_with_noted_failures(index, notes := read_run_notes(index.store))
        return cls(notes, catalog, Planner(catalog).plan_all())


def status_of(outlook: Outlook, scan_cache: ScanCache, *, tries_captures: bool = False) -> Status:
    """For a caller that has listed the sources itself, or some of them."""
    (notes, catalog, plans), index = outlook, outlook.catalog.index
    project, store, scans = index.project, index.store, index.scans
    new = [(source.robot, entry) for source in scans for entry in source.new]
    pending = [state.capture for state in catalog.states.values() if state.status == "pending"]
    label_files = sum(len(changed_label_files(index, source, scan_cache)[0]) for source in scans)

    lost = find_lost(index)
    archived, stale = archived_captures(catalog, notes, lost)
    captures = [*unarchived_captures(index, notes), *archived, *ignored_captures(catalog)]
    work = _work_before_datasets(len(new) + len(pending), label_files)
    states = {plan.name: dataset_state(catalog, plan, notes, archived, work) for plan in plans}
    reasons = {plan.name: _why_unpublished(states[plan.name], plan) or _why_unsent(store, plan) for plan in plans}
    for upload in doomed(store):
        reasons[upload.dataset] = f"{upload.url} holds a forgotten capture, and is still to be erased"
    kept_out = {plan.name: [episode._asdict() for episode in left_out(catalog.episodes, plan)] for plan in plans}
    return Status(
        new=[f"{robot}/{entry.name}" for robot, entry in new],
        waiting=[f"{source.robot}/{entry.name}" for source in scans for entry in source.waiting],
        stale=stale,
        relabelled=_count_changed(catalog, [*STANDARD_LABELS, "labels", "span_labels", "camera_ids"]),
        reflagged=_count_changed(catalog, ["flags"]),
        label_files=label_files,
        failed={row.title: row.reason for row in captures if row.state == "failed" and not row.is_transient},
        absent=lost,
        unreachable={source.robot: source.problem for source in scans if source.problem},
        datasets={name: why for name, why in reasons.items() if why},
        kept_out={name: episodes for name, episodes in kept_out.items() if episodes},
        limited={plan.name: past for plan in plans if (past := list(plan.kept_out().values()).count(LIMIT))},
        bytes_needed=bytes_needed(catalog, plans, tries_captures=tries_captures),
        bytes_free=shutil.disk_usage(next(path for path in (store.root, *store.root.parents) if path.exists())).free,
        converted=len(catalog.states) - len(archived),
        captures=_by_urgency(captures),
        dataset_states=states,
        uploads=upload_states(store, plans, notes),
        refused_workers=notes.refused_workers if isinstance(project.settings.workers, Cluster) else {},
        stopped=next(iter(notes.stopped.values()), None),
    )


def _catalog_with_noted_failures(index: CaptureIndex, notes: RunNotes) -> Catalog:
    """A dataset that such a failure holds back then gives the same reason as in the run."""
    results = StoredResults(index)
    states = capture_states(results)
    for capture_id, state in states.items() if notes.unconverted else ():
        if reason := passing_failure(state, notes):
            states[capture_id] = replace(state, reason=reason)
    return build_catalog(results, states)


def _by_urgency(captures: Sequence[CaptureStatus]) -> list[CaptureStatus]:
    order = get_args(CaptureCondition)
    return sorted(captures, key=lambda capture: order.index(capture.state))


def _work_before_datasets(captures: int, label_files: int) -> str | None:
    if captures:
        return f"{captures:,} {'capture is' if captures == 1 else 'captures are'} still to be converted"
    if label_files:
        return f"{label_files:,} {'label file is' if label_files == 1 else 'label files are'} still to be read"
    return None


def _count_changed(catalog: Catalog, names: list[str]) -> int:
    """The episodes for which the catalog's file has other values in these columns."""
    columns = ["episode_id", *names]
    try:
        shown = collect(scan(catalog.index.store.catalog / EPISODES_FILE).select(columns), None)
    except BagmillError:
        return 0
    now = catalog.episodes.select(columns).filter(pl.col("episode_id").is_in(shown["episode_id"].implode()))
    return len(now.join(shown, on=columns, how="anti", nulls_equal=True))


def _why_unpublished(dataset: DatasetState, plan: DatasetPlan) -> str | None:
    """A dataset that never had an episode gives a run no work, and so counts as up to date."""
    if dataset.due_at:
        return f"it is deferred until {dataset.due_at:%Y-%m-%d %H:%M} UTC; {dataset.reason}"
    if dataset.state in ("current", "stale"):
        return dataset.reason
    return None if dataset.state == "empty" and not plan.problem else f"it cannot be published: {dataset.reason}"


def _why_unsent(store: Store, plan: DatasetPlan) -> str | None:
    names = [version.path.name for version in unsent(store, plan.name, plan.settings)]
    return f"{plan.settings.home(plan.name)} still lacks {listed(names)}" if names else None
