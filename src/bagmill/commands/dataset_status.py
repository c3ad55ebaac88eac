"""The datasets' part of `status`: whether each one's newest version is current, and if not, why."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from bagmill.catalog.build import Catalog
from bagmill.commands.capture_status import CaptureStatus, passing_failure
from bagmill.commands.diff import compare
from bagmill.errors import BagmillError, StoreError, listed
from bagmill.publish.export import next_publication_s
from bagmill.publish.loss import last_held
from bagmill.publish.plans import DatasetPlan
from bagmill.publish.upload import doomed, unsent
from bagmill.publish.versions import version_settings
from bagmill.store.damage import is_marked_damaged
from bagmill.store.run_notes import RunNotes
from bagmill.store.store import Store

DatasetCondition = Literal["current", "stale", "deferred", "held_back", "failed", "empty"]


@dataclass(frozen=True)
class DatasetState:
    state: DatasetCondition
    reason: str | None = None
    version: int | None = None  # the newest
    due_at: datetime | None = None  # from when a deferred dataset is published


@dataclass(frozen=True)
class UploadState:
    """A version that its bucket lacks, or still has although it was forgotten."""

    dataset: str
    url: str
    state: Literal["waiting", "refused"]  # refused: trying again will not help until something is mended
    reason: str


def dataset_state(
    catalog: Catalog, plan: DatasetPlan, notes: RunNotes, captures: Sequence[CaptureStatus], work: str | None
) -> DatasetState:
    """`work` says what the next run does before it comes to the datasets, which may change any of them."""
    version = plan.latest.number if plan.latest else None
    # Until they are converted, the plan takes such captures for lost.
    if why := _why_members_are_stale(catalog, plan, notes, captures):
        return DatasetState("stale", why, version)
    if plan.loss:
        return DatasetState("held_back", plan.problem or plan.loss, version)
    if plan.is_empty and work and not plan.latest:
        return DatasetState("stale", f"it has no version yet, and {work}", version)
    if plan.is_empty:
        return DatasetState("empty", plan.problem or _why_empty(plan), version)
    if plan.problem or plan.selection is None:
        return DatasetState("failed", plan.problem, version)
    if (failure := notes.unpublished.get(plan.name)) and plan.selection.key in failure["keys"]:
        return DatasetState("failed", f"in the last run, {failure['reason']}", version)
    if plan.is_current:
        why = work and f"{work}. It gets a new version if that changes its episodes"
        return DatasetState("stale" if why else "current", why, version)
    why = _what_changed(catalog, plan)
    if plan.name in notes.deferred and (due_s := next_publication_s(catalog.index.project, plan)) > time.time():
        return DatasetState("deferred", why, version, datetime.fromtimestamp(due_s, UTC))
    return DatasetState("stale", why, version)


def _why_members_are_stale(
    catalog: Catalog, plan: DatasetPlan, notes: RunNotes, captures: Sequence[CaptureStatus]
) -> str | None:
    untried = {
        capture_id
        for capture_id, state in catalog.states.items()
        if state.status == "pending" and not passing_failure(state, notes)
    }
    try:
        held = set(
            map(catalog.index.current, last_held(catalog.index.store, plan.name, plan.latest) if untried else ())
        )
    except StoreError:
        held = untried
    held &= untried
    causes = Counter(capture.reason for capture in captures if capture.state == "stale" and capture.capture_id in held)
    clauses = [
        f"{number:,} of its captures {'is' if number == 1 else 'are'} stale, because {why}"
        for why, number in causes.most_common(3)
    ]
    return "; ".join(clauses) or None


def _why_empty(plan: DatasetPlan) -> str:
    if kinds := Counter(plan.kept_out().values()).most_common():
        return f"all its episodes are kept out ({listed(kind for kind, _ in kinds)})."
    unknown = f" No episode has the label {listed(plan.unknown_labels)}." if plan.unknown_labels else ""
    return f"no episode matches its `where`.{unknown}" if plan.settings.where else "there is no usable episode yet."


def _what_changed(catalog: Catalog, plan: DatasetPlan) -> str:
    assert plan.selection is not None
    if plan.latest is None:
        episodes = len(plan.selection.members)
        return f"it has no version yet; {episodes:,} {'episode matches' if episodes == 1 else 'episodes match'}"
    if is_marked_damaged(catalog.index.store, plan.latest):
        return f"v{plan.latest.number} is damaged"
    try:
        difference = compare(plan.latest, plan.manifest(), version_settings(catalog.index.project, plan))
    except (BagmillError, FileNotFoundError):
        return f"v{plan.latest.number} is damaged"
    return f"since v{plan.latest.number}: {difference.summary()}"


def upload_states(store: Store, plans: Sequence[DatasetPlan], notes: RunNotes) -> list[UploadState]:
    """By the store's own records, so that no bucket is asked."""
    states = []
    for plan in plans:
        if not (home := plan.settings.home(plan.name)):
            continue
        # A run gives a bucket up at its first error, so the versions after that one have no note.
        note = None
        for version in unsent(store, plan.name, plan.settings):
            note = notes.uploads.get(url := str(home / version.path.name), note)
            reason = note["reason"] if note else "it has not been sent yet. The next run sends it."
            states.append(UploadState(plan.name, url, "refused" if note and note["is_refused"] else "waiting", reason))
    for upload in doomed(store):
        note = notes.uploads.get(url := str(upload.url))
        reason = note["reason"] if note else "it holds a forgotten capture, and is still to be erased"
        states.append(UploadState(upload.dataset, url, "refused" if note and note["is_refused"] else "waiting", reason))
    return states
