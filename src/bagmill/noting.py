"""Writes each step's result into the run notes, from which `status` tells what only a run can know."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from bagmill.convert.captures import Converted
from bagmill.errors import explain, listed
from bagmill.ingest.captures import Ingested
from bagmill.publish.export import Export
from bagmill.publish.upload import Uploaded
from bagmill.store.run_notes import read_run_notes, update_run_notes
from bagmill.store.store import Store
from bagmill.workers.contract import Workers


class _HasStore(Protocol):
    store: Store
    workers: Workers


AnyRun = TypeVar("AnyRun", bound=_HasStore)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def noting_error(
    step: Callable[Concatenate[AnyRun, Arguments], Result],
) -> Callable[Concatenate[AnyRun, Arguments], Result]:
    """For a step of a run: note the error that ends it, and withdraw that note once the same step succeeds."""

    @wraps(step)
    def noted(run: AnyRun, /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            result = step(run, *arguments, **keywords)
        except Exception as error:
            update_run_notes(run.store, stopped={step.__name__: explain(error)}, refused_workers=run.workers.refused)
            raise
        if step.__name__ in read_run_notes(run.store).stopped:
            update_run_notes(run.store, stopped={})
        return result

    return noted


def note_ingested(store: Store, ingested: Ingested) -> None:
    unarchived, label_files = {}, dict(ingested.failures)
    for scan in ingested.index.scans:
        lost_robot = None if scan.problem else ingested.unreachable.get(scan.robot)
        for name in scan.listing.refused:
            label_files.pop(f"{scan.robot}/{name}", None)
        for entry in scan.new:
            title = f"{scan.robot}/{entry.name}"
            if reason := label_files.pop(title, lost_robot and f"it cannot be archived: {lost_robot}"):
                unarchived[title] = [entry.signature, reason]
    update_run_notes(store, unarchived=unarchived, label_files=label_files)


def note_converted(store: Store, converted: Converted) -> None:
    """A capture that this run did not try keeps its note."""
    before, partitions = read_run_notes(store).unconverted, converted.results.index.partitions
    pending = (state for state in converted.states.values() if state.status == "pending")
    reasons = {
        state.key: converted.failures.get(partitions[state.capture.id]) or before.get(state.key or "")
        for state in pending
    }
    update_run_notes(store, unconverted={key: reason for key, reason in reasons.items() if reason})


def note_published(store: Store, exports: Sequence[Export], uploaded: Uploaded, workers: Workers) -> None:
    """A dataset that is not among `exports` keeps its notes."""
    before, tried = read_run_notes(store), {export.plan.name: export for export in exports}
    failures = before.unpublished | {name: _failure_of(export) for name, export in tried.items()}
    deferred = [name for name in before.deferred if name not in tried]
    update_run_notes(
        store,
        unpublished={name: note for name, note in failures.items() if note},
        deferred=deferred + [name for name, export in tried.items() if export.status == "deferred"],
        uploads={
            url: {"reason": reason, "is_refused": url in uploaded.refused} for url, reason in uploaded.failures.items()
        },
        refused_workers=workers.refused,
    )


def _failure_of(export: Export) -> dict[str, Any] | None:
    """The note holds while `status` plans a version with one of its `keys`.

    `status` finds a plan's own problem by itself, and leaves out the episodes whose refusal is stored. So it comes to
    the first key again only if a format's failure on an episode was not stored.
    """
    plan = export.plan
    if export.status == "failed" and export.reason not in (plan.problem, plan.loss):
        return {"keys": [export.first_key, plan.selection and plan.selection.key], "reason": export.reason}
    if not plan.refusals.of_this_run:
        return None
    first_reason = next(iter(export.failures.values() or plan.refusals.of_this_run.values()))
    lacking = f"it was left without {listed(export.failures, 3) if export.failures else 'an episode'}: {first_reason}"
    return {"keys": [export.first_key], "reason": export.reason or lacking}
