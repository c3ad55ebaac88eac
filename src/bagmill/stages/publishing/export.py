"""The fourth stage: each format makes the keyed results that its datasets lack."""

import shutil
import time
from collections.abc import Sequence
from datetime import datetime
from functools import partial

from rich.filesize import decimal

from bagmill.errors import DatasetError, PassingDatasetError, StoreError
from bagmill.formats.contract import Job
from bagmill.formats.registry import FORMATS
from bagmill.stages.publishing.plans import Plan
from bagmill.stages.report import DatasetOutcome, DatasetStatus, explain, is_passing
from bagmill.stages.run import Exported, Run
from bagmill.store.derived import Derived, Result
from bagmill.tasks.building import build

DISK_RESERVE = 64 << 20


class RunWorkshop:
    """Makes a format's results on the run's workers, and notes which were used."""

    def __init__(self, run: Run, dataset: str) -> None:
        self._run, self._dataset = run, dataset
        self.used: set[tuple[str, str]] = set()

    @property
    def derived(self) -> Derived:
        return self._run.store.derived

    def make(self, jobs: Sequence[Job]) -> list[Result]:
        found = {(job.kind, job.key): self.derived.get(job.kind, job.key) for job in jobs}
        missing = {(job.kind, job.key): job for job in jobs if found[job.kind, job.key] is None}
        failures: list[tuple[Job, Exception]] = []
        # After a failure nothing more is started, but what is running is waited for.
        tasks = ((job, partial(build, self.derived, job)) for job in missing.values() if not failures)
        with self._run.progress(f"{self._dataset}: {jobs[0].kind}" if jobs else "", len(missing)) as advance:
            for job, error in self._run.workers.map(tasks):
                advance(1)
                self._run.report.results_written += not error
                failures += [(job, error)] if error else []
        if failures:
            job, error = failures[0]
            kind = PassingDatasetError if is_passing(error) else DatasetError
            raise error if isinstance(error, DatasetError) else kind(f"{job.about}: {explain(error)}")
        self.used.update(found)
        return [found[job.kind, job.key] or self.stored(job.kind, job.key) for job in jobs]

    def make_here(self, job: Job) -> Result:
        if self.derived.get(job.kind, job.key) is None:
            build(self.derived, job)
            self._run.report.results_written += 1
        return self.stored(job.kind, job.key)

    def stored(self, kind: str, key: str) -> Result:
        if (result := self.derived.get(kind, key)) is None:
            self.derived.discard(kind, key)
            raise PassingDatasetError(f"{self.derived.folder(kind, key)} was damaged. The next run makes it again.")
        self.used.add((kind, key))
        return result


def export_format(run: Run, name: str) -> list[Plan]:
    """Returns the plans of the datasets that have this format."""
    plans = [plan for plan in run.plans.datasets.values() if name in plan.settings.formats]
    for plan in plans:
        if is_due(run, plan) and (plan.name, name) not in run.exports:
            assert plan.selection is not None
            workshop = RunWorkshop(run, plan.name)
            try:
                _check(run, plan)
                run.exports[plan.name, name] = Exported(FORMATS[name].export(plan.selection, workshop), workshop.used)
            except Exception as error:
                fail(run, plan, error)
    return plans


def is_due(run: Run, plan: Plan) -> bool:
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


def next_publication_s(run: Run, plan: Plan) -> float:
    try:
        last = datetime.fromisoformat(plan.latest.settings["published_at"]).timestamp() if plan.latest else None
    except (FileNotFoundError, StoreError):
        last = None
    return 0 if last is None else last + run.project.settings.publish_every_s


def _check(run: Run, plan: Plan) -> None:
    """All its formats are asked before any writes."""
    if plan.selection is None or any((plan.name, name) in run.exports for name in plan.settings.formats):
        return
    sizes = {name: FORMATS[name].check(plan.selection, RunWorkshop(run, plan.name)) for name in plan.settings.formats}
    free = shutil.disk_usage(run.store.root).free
    if sum(sizes.values()) + DISK_RESERVE > free:
        each = ", ".join(f"{name} {decimal(size)}" for name, size in sizes.items())
        raise PassingDatasetError(
            f"it needs about {decimal(sum(sizes.values()) + DISK_RESERVE)} ({each}), but the store's disk has "
            f"{decimal(free)} free. Free some space (`bagmill gc`), or leave a format out."
        )


def fail(run: Run, plan: Plan, error: Exception) -> None:
    run.report.datasets[plan.name] = outcome(plan, "failed", explain(error))
    run.report.try_again |= is_passing(error)


def outcome(plan: Plan, status: DatasetStatus, reason: str | None = None) -> DatasetOutcome:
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
