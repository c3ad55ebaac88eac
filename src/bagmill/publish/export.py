"""The export step: each format writes the files that a dataset's next version needs and the store lacks."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple

from rich.filesize import decimal

from bagmill.errors import BagmillError, DatasetError, StoreError, TransientDatasetError, explain, is_transient
from bagmill.formats.contract import FailedEpisodesError, Folders, Writer
from bagmill.progress import Progress
from bagmill.project.load import Project
from bagmill.publish.export_context import DISK_RESERVE, WorkerExportContext
from bagmill.publish.plans import DatasetPlan, Planner
from bagmill.workers.contract import Workers

DatasetStatus = Literal["published", "unchanged", "empty", "deferred", "failed"]


class FormatFiles(NamedTuple):
    folders: Folders
    results: set[tuple[str, str]]  # the kind and key of each stored result that they come from


@dataclass(frozen=True)
class Export:
    """How far one dataset has come on its way from a plan to a version."""

    plan: DatasetPlan
    status: DatasetStatus | None = None  # None while a new version is under way
    reason: str | None = None  # why it failed
    files: Mapping[str, FormatFiles] = field(default_factory=dict)  # by format
    results_written: int = 0
    failures: Mapping[str, str] = field(default_factory=dict)  # captures that a format failed on, by robot and name
    due_s: float | None = None  # when a deferred dataset may be published
    try_again: bool = False
    first_key: str | None = None  # of the version that was planned before any format failed on an episode

    def failed(self, error: Exception) -> "Export":
        try_again = self.try_again or is_transient(error)
        return replace(self, status="failed", reason=explain(error), files={}, try_again=try_again)


@dataclass(frozen=True)
class Exporter:
    planner: Planner
    workers: Workers
    progress: Progress
    accept_loss: bool
    unattended: bool  # publish no more often than `publish_every_s`

    def begin(self, dataset: str) -> Export:
        plan = self.planner.plan(dataset)
        return self._with_status(Export(plan, first_key=plan.selection.key if plan.selection else None))

    def export_format(self, export: Export, name: str) -> Export:
        """Does nothing unless a new version is under way, and has this format."""
        while export.status is None and name in export.plan.settings.formats and name not in export.files:
            plan, context = export.plan, self._context(export.plan)
            assert plan.selection is not None
            try:
                if not export.files:
                    self._check_room(plan)
                files = FormatFiles(self._writer(name).export(plan.selection, context), context.used)
                export = replace(export, files={**export.files, name: files})
            except FailedEpisodesError as error:
                export = self._replan_without_failed(export, name, error)
            except Exception as error:
                export = export.failed(error)
            export = replace(export, results_written=export.results_written + context.results_written)
        return export

    def export_missing_formats(self, export: Export) -> Export:
        """A format's asset was not materialized, or a later format kept out an episode that an earlier one had."""
        while export.status is None and (missing := [f for f in export.plan.settings.formats if f not in export.files]):
            export = self.export_format(export, missing[0])
        return export

    def _with_status(self, export: Export) -> Export:
        """Decide whether a new version is to be made now."""
        plan = export.plan
        if problem := plan.problem or (None if self.accept_loss else plan.loss):
            return replace(export, status="failed", reason=problem)
        if plan.selection is None or plan.is_current:
            return replace(export, status="unchanged" if plan.is_current else "empty")
        if self.unattended and (due_s := next_publication_s(self.planner.catalog.index.project, plan)) > time.time():
            return replace(export, status="deferred", due_s=due_s)
        return export

    def _replan_without_failed(self, export: Export, name: str, failed: FailedEpisodesError) -> Export:
        """Plan again without the episodes that failed. Every format begins anew, since all hold the same episodes."""
        plan, partitions = export.plan, self.planner.catalog.index.partitions
        refused, failures = dict(plan.refusals.of_this_run), dict(export.failures)
        for member, error in failed.failures:
            is_refusal = isinstance(error, DatasetError)
            refused[member.digest] = reason = f"its export to {name} failed: " * (not is_refusal) + explain(error)
            if isinstance(error, BagmillError) and not is_transient(error):
                plan.refusals.store(member, reason)
            if not is_refusal:
                failures.setdefault(partitions[member.row["capture_id"]], reason)
        try_again = export.try_again or any(is_transient(error) for _, error in failed.failures)
        plan = self.planner.plan(plan.name, refused)
        return self._with_status(replace(export, plan=plan, files={}, failures=failures, try_again=try_again))

    def _check_room(self, plan: DatasetPlan) -> None:
        """Ask all of a dataset's formats for their size before any of them writes."""
        assert plan.selection is not None
        sizes = {
            name: self._writer(name).estimate_bytes(plan.selection, self._context(plan))
            for name in plan.settings.formats
        }
        needed, free = sum(sizes.values()) + DISK_RESERVE, shutil.disk_usage(self.planner.catalog.index.store.root).free
        if needed > free:
            shares = ", ".join(f"{name} {decimal(size)}" for name, size in sizes.items())
            raise TransientDatasetError(
                f"it needs about {decimal(needed)} ({shares}), but the store's disk has "
                f"{decimal(free)} free. Free some space (`bagmill gc`), or leave a format out."
            )

    def _writer(self, name: str) -> Writer:
        return self.planner.catalog.index.project.formats[name].writer()

    def _context(self, plan: DatasetPlan) -> WorkerExportContext:
        return WorkerExportContext(self.planner.catalog.index.store, self.workers, self.progress, plan.name)


def next_publication_s(project: Project, plan: DatasetPlan) -> float:
    """From when a run that nobody started may publish the dataset again."""
    try:
        last = datetime.fromisoformat(plan.latest.settings["published_at"]).timestamp() if plan.latest else None
    except (FileNotFoundError, StoreError):
        last = None
    return 0 if last is None else last + project.settings.publish_every_s
