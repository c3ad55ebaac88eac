"""The disk space that the next run needs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from bagmill.catalog.build import Catalog
from bagmill.catalog.query import collect, scan
from bagmill.errors import BagmillError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.progress import no_progress
from bagmill.publish.export_context import WorkerExportContext
from bagmill.publish.forecast import Export, Pending, forecast
from bagmill.publish.plans import DatasetPlan
from bagmill.readers.datasets.registry import plugin_for
from bagmill.readers.discovery.side_by_side import join_side_by_side
from bagmill.store.versions import MANIFEST
from bagmill.workers.local import LocalWorkers

_FIRST_RUN_BYTES = 1_000_000  # Dagster's databases, and the catalog's empty tables
_METADATA_BYTES = 20_000  # of a format in a new version
_ONE_ROBOT = re.compile(r"\s*robot\s*=\s*'([^']*)'\s*(?:and\s(?:(?!\bor\b).)*)?", re.IGNORECASE | re.DOTALL)


class _Group(NamedTuple):
    """What captures must share for one to stand for the others."""

    profile: str
    datasets: tuple[str, ...]  # that may take them
    is_aligned: bool  # they lack only a video or a check
    can_be_tried: bool  # they lie on this machine, and need no plug-in


def bytes_needed(catalog: Catalog, plans: Sequence[DatasetPlan], *, tries_captures: bool) -> int:
    """Without `tries_captures`, no capture is opened, and those that are not converted are judged by their size."""
    index, project, groups = catalog.index, catalog.index.project, defaultdict(list)
    for group, capture in _pending(catalog, plans, opens=tries_captures):
        groups[group].append(capture)
    copied = (source for source in index.scans if project.settings.robots[source.robot].archive == "copy")
    total = sum(entry.size for source in copied for entry in source.new) + sum(_unexported(index, plans))
    for group, captures in groups.items():
        exports = {
            export: plan
            for plan in plans
            for export in Export.all_of(plan.settings, project.formats)
            if plan.name in group.datasets and not (group.is_aligned and _bytes_in_latest(plan, export))
        }
        foreseen = None
        if tries_captures and group.can_be_tried:
            profile, named = project.settings.profiles[group.profile], project.named_files[group.profile]
            foreseen = forecast(captures, profile, named, list(exports))
        if foreseen:
            total += foreseen.total - int(foreseen.converted) * group.is_aligned
        else:
            shares = (_share(index, plan, export) for export, plan in exports.items())
            total += int(sum(capture.size for capture in captures) * sum(shares))
    return total + _FIRST_RUN_BYTES * bool(groups and not index.records.captures)


def _pending(catalog: Catalog, plans: Sequence[DatasetPlan], *, opens: bool) -> Iterator[tuple[_Group, Pending]]:
    index, robots = catalog.index, catalog.index.project.settings.robots
    takers = {robot: tuple(plan.name for plan in plans if _may_take(plan, robot)) for robot in robots}
    for source in index.scans:
        newest = max(robots[source.robot].profile, key=lambda entry: entry.since).name
        for entry in join_side_by_side(source.new) if opens and not robots[source.robot].url else source.new:
            is_plain = not robots[source.robot].url and not plugin_for(entry.name, index.readers)
            yield _Group(newest, takers[source.robot], False, is_plain), Pending.of(entry)
    for state in catalog.states.values():
        if state.status == "pending" and state.recipe:
            capture, files = state.capture, index.files(state.capture)
            is_plain = bool(files) and not (files.download or files.plugin)
            group = _Group(state.recipe.profile_name, takers[capture.robot], bool(state.episodes), is_plain)
            yield group, Pending(capture.size, files.unfetched)


def _may_take(plan: DatasetPlan, robot: str) -> bool:
    """A capture has no rows to query yet, so only a `where` that begins by naming a robot is heeded."""
    named = _ONE_ROBOT.fullmatch(plan.settings.where or "")
    return not named or named[1] == robot


def _unexported(index: CaptureIndex, plans: Sequence[DatasetPlan]) -> Iterator[int]:
    for plan in plans:
        context = WorkerExportContext(index.store, LocalWorkers(0), no_progress, plan.name)
        for name in plan.settings.formats:
            with suppress(BagmillError, FileNotFoundError):
                if plan.selection and not plan.is_current:
                    yield _METADATA_BYTES + index.project.formats[name].writer().estimate_bytes(plan.selection, context)


def _bytes_in_latest(plan: DatasetPlan, export: Export) -> int:
    with suppress(BagmillError, FileNotFoundError):
        if plan.latest:
            folders = tuple(f"{folder}/" for folder in plan.latest.folders([export.format.name]))
            return sum(file.size for path, file in plan.latest.files().items() if path.startswith(folders))
    return 0


def _share(index: CaptureIndex, plan: DatasetPlan, export: Export) -> float:
    """The bytes that a format has for each byte of its captures: in the latest version, or else as is typical."""
    with suppress(BagmillError, FileNotFoundError):
        if plan.latest and (exported := _bytes_in_latest(plan, export)):
            held = collect(scan(plan.latest.path / MANIFEST).select("capture_id").unique(), None)["capture_id"]
            captures = index.records.captures
            return exported / max(1, sum(captures[capture_id].size for capture_id in held if capture_id in captures))
    return export.format.typical_share
