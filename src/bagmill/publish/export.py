"""The fourth stage: each format makes the keyed results that its datasets lack."""

import shutil
import time
from datetime import datetime

from rich.filesize import decimal

from bagmill.errors import BagmillError, DatasetError, PassingDatasetError, StoreError
from bagmill.formats.contract import FailedEpisodesError
from bagmill.publish.export_context import DISK_RESERVE, WorkerExportContext
from bagmill.publish.plans import DatasetPlan
from bagmill.report import DatasetOutcome, DatasetStatus, explain, is_passing
from bagmill.run import Exported, Run


def export_format(run: Run, name: str) -> list[DatasetPlan]:
    """Returns the plans of the datasets that have this format."""
    plans = [plan for plan in run.plans.datasets.values() if name in plan.settings.formats]
    for plan in plans:
        export_dataset(run, plan, name)
    return plans


def export_dataset(run: Run, plan: DatasetPlan, name: str) -> None:
    while is_due(run, plan) and (plan.name, name) not in run.exports:
        assert plan.selection is not None
        context = WorkerExportContext(run, plan.name)
        try:
            _check(run, plan)
            run.exports[plan.name, name] = Exported(
                run.project.formats[name].writer().export(plan.selection, context), context.used
            )
        except FailedEpisodesError as error:
            _go_on_without(run, plan, name, error)
        except Exception as error:
            fail(run, plan, error)


def _go_on_without(run: Run, plan: DatasetPlan, name: str, failed: FailedEpisodesError) -> None:
    """In every format, since all hold the same episodes. What was made of the others is in the store."""
    for member, error in failed.failures:
        is_refusal = isinstance(error, DatasetError)
        reason = explain(error) if is_refusal else f"its export to {name} failed: {explain(error)}"
        plan.refusals.add(member, reason, lasting=isinstance(error, BagmillError) and not is_passing(error))
        run.report.try_again |= is_passing(error)
        if not is_refusal:
            run.report.failures.setdefault(run.index.partitions[member.row["capture_id"]], reason)
    for each in plan.settings.formats:
        run.exports.pop((plan.name, each), None)
    run.plans.revise(plan)


def is_due(run: Run, plan: DatasetPlan) -> bool:
    """Whether a new version is to be made now. If not, the report says why."""
    if plan.name in run.report.datasets:
        return False
    if problem := plan.problem or (None if run.options.accept_loss else plan.loss):
        run.report.datasets[plan.name] = outcome(plan, "failed", problem)
    elif plan.selection is None or plan.is_current:
        run.report.datasets[plan.name] = outcome(plan, "unchanged" if plan.is_current else "empty")
    elif run.options.unattended and next_publication_s(run, plan) > time.time():
        run.report.datasets[plan.name] = outcome(plan, "deferred")
    return plan.name not in run.report.datasets


def next_publication_s(run: Run, plan: DatasetPlan) -> float:
    try:
        last = datetime.fromisoformat(plan.latest.settings["published_at"]).timestamp() if plan.latest else None
    except (FileNotFoundError, StoreError):
        last = None
    return 0 if last is None else last + run.project.settings.publish_every_s


def _check(run: Run, plan: DatasetPlan) -> None:
    """All its formats are asked before any writes."""
    if plan.selection is None or any((plan.name, name) in run.exports for name in plan.settings.formats):
        return
    sizes = {
        name: run.project.formats[name].writer().check(plan.selection, WorkerExportContext(run, plan.name))
        for name in plan.settings.formats
    }
    free = shutil.disk_usage(run.store.root).free
    if sum(sizes.values()) + DISK_RESERVE > free:
        each = ", ".join(f"{name} {decimal(size)}" for name, size in sizes.items())
        raise PassingDatasetError(
            f"it needs about {decimal(sum(sizes.values()) + DISK_RESERVE)} ({each}), but the store's disk has "
            f"{decimal(free)} free. Free some space (`bagmill gc`), or leave a format out."
        )


def fail(run: Run, plan: DatasetPlan, error: Exception) -> None:
    run.report.datasets[plan.name] = outcome(plan, "failed", explain(error))
    run.report.try_again |= is_passing(error)


def outcome(plan: DatasetPlan, status: DatasetStatus, reason: str | None = None) -> DatasetOutcome:
    members = plan.selection.members if plan.selection else []
    path = plan.latest.path if plan.latest else None
    return DatasetOutcome(
        status,
        len(members),
        sum(each.steps for each in members),
        path,
        tuple(plan.settings.formats),
        reason,
        tuple(plan.unknown_labels),
        plan.kept_out_for(),
        sum(each.split == "valid" for each in members) if plan.settings.valid else None,
        tuple(plan.latest.folders(plan.settings.formats)) if plan.latest else (),
    )
