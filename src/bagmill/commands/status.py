"""`bagmill status`: what the next run would do, and why."""

import shutil
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from bagmill.attention import left_out
from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView
from bagmill.catalog.rows import capture_row
from bagmill.catalog.tables import EPISODES_FILE
from bagmill.catalog.update import catalogued_captures
from bagmill.commands.diff import compare
from bagmill.errors import BagmillError, listed
from bagmill.ingest.capture_index import CaptureState
from bagmill.ingest.labels.archiving import changed_sidecars
from bagmill.ingest.missing_captures import find_absences
from bagmill.model.labels import STANDARD_LABELS
from bagmill.publish.export_context import WorkerExportContext
from bagmill.publish.plans import DatasetPlan
from bagmill.publish.upload import doomed, unsent
from bagmill.publish.versions import version_settings
from bagmill.run import Run
from bagmill.store.damage import is_marked_damaged
from bagmill.store.versions import MANIFEST


@dataclass
class Stale:
    why: str
    captures: list[str] = field(default_factory=list)
    episodes: int = 0


@dataclass
class Status:
    new: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    stale: list[Stale] = field(default_factory=list)
    relabelled: int = 0  # episodes whose labels the catalog does not show yet
    reflagged: int = 0  # likewise, their flags
    label_files: int = 0  # that are new or changed
    failed: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # archived in place, and changed or gone
    unreachable: dict[str, str] = field(default_factory=dict)
    datasets: dict[str, str] = field(default_factory=dict)  # those that are not up to date, with the reason
    kept_out: dict[str, list[dict[str, str]]] = field(default_factory=dict)  # by dataset: episodes, with the reason
    bytes_needed: int = 0
    bytes_free: int = 0

    @property
    def up_to_date(self) -> bool:
        return not (self.new or self.stale or self.relabelled or self.reflagged or self.label_files or self.datasets)


def find_status(run: Run) -> Status:
    """The run is only looked through: it holds no lock, and nothing is written."""
    status, index, before = Status(), run.index, catalogued_captures(run.store)
    unconverted = 0
    for view in run.sources:
        status.new += [f"{view.robot}/{found.name}" for found in view.new]
        status.waiting += [f"{view.robot}/{found.name}" for found in view.waiting]
        status.label_files += len(changed_sidecars(index, view)[0])
        status.unreachable |= {view.robot: view.problem} if view.problem else {}
        status.failed |= {f"{view.robot}/{name}": why for name, why in view.listing.refused.items()}
        unconverted += (size := sum(found.size for found in view.new))
        status.bytes_needed += size if run.project.settings.robots[view.robot].archive == "copy" else 0
    groups: dict[str, Stale] = defaultdict(lambda: Stale(""))
    for state in index.states.values():
        row, old = capture_row(index, state), before.get(state.capture.id)
        if row["status"] == "failed":
            status.failed[state.title] = row["reason"]
        elif why := _why_stale(state, row, old):
            groups[why].why = why
            groups[why].captures.append(state.title)
            groups[why].episodes += old["episodes"] if old else state.episodes
            unconverted += state.capture.size if state.status == "pending" else 0
    status.relabelled = _count_changed(run, [*STANDARD_LABELS, "labels", "camera_ids"])
    status.reflagged = _count_changed(run, ["flags"])
    status.stale, status.absent = list(groups.values()), find_absences(run)
    unsettled = bool(
        status.new or status.label_files or any(each.status == "pending" for each in index.states.values())
    )
    for plan in run.plans.datasets.values():
        if why := _why_unpublished(run, plan, unsettled=unsettled) or _why_unsent(run, plan):
            status.datasets[plan.name] = why
        if episodes := left_out(run.plans.table, plan):
            status.kept_out[plan.name] = [episode._asdict() for episode in episodes]
    for upload in doomed(run.store):
        status.datasets[upload.dataset] = f"{upload.url} holds a forgotten capture, and is still to be erased"
    status.bytes_needed += _export_bytes(run, unconverted)
    status.bytes_free = shutil.disk_usage(
        next(each for each in (run.store.root, *run.store.root.parents) if each.exists())
    ).free
    return status


def _why_stale(state: CaptureState, row: dict[str, Any], old: RowView | None) -> str | None:
    if state.status == "superseded":
        return None
    if old is None or old["converter_version"] is None:
        return "they have not been converted" if state.status == "pending" else "the catalog does not have them"
    (old_code, _, old_rest), (code, _, rest) = (each["converter_version"].partition("+") for each in (old, row))
    reasons = []
    if old["calibration_id"] != row["calibration_id"]:
        reasons.append(
            f"their calibration is now {row['calibration_id'] or 'none'}, not {old['calibration_id'] or 'none'}"
        )
    elif old["calibration_sha256"] != row["calibration_sha256"]:
        reasons.append(f"{row['calibration_id']} changed")
    if old_code != code:
        reasons.append(f"the converter went from {old_code} to {code}")
    if old["profile"] != row["profile"]:
        reasons.append(f"their profile is now {row['profile']}, not {old['profile']}")
    elif old_rest != rest:
        reasons.append(f"the profile {row['profile']} changed")
    if not reasons and state.status == "pending":
        lacking = (
            "their videos or measurements are missing, or from another converter"
            if state.episodes
            else "their results are not in the store"
        )
        reasons.append(lacking if old["status"] == "ok" else "they failed before, and are tried again")
    return " and ".join(reasons) or None


def _count_changed(run: Run, names: list[str]) -> int:
    columns = ["episode_id", *names]
    try:
        shown = collect(scan(run.store.catalog / EPISODES_FILE).select(columns), None)
    except BagmillError:
        return 0
    now = run.plans.table.select(columns).filter(pl.col("episode_id").is_in(shown["episode_id"].implode()))
    return len(now.join(shown, on=columns, how="anti", nulls_equal=True))


def _why_unpublished(run: Run, plan: DatasetPlan, *, unsettled: bool) -> str | None:
    if unsettled:
        return "it gets a new version if the work above changes its episodes"
    if plan.problem or plan.loss:
        return f"it cannot be published: {plan.problem or plan.loss}"
    if plan.is_current or plan.selection is None:
        return None
    if plan.latest is None:
        return f"it has no version yet; {len(plan.selection.members)} episodes match"
    if is_marked_damaged(run.store, plan.latest):
        return f"v{plan.latest.number} is damaged"
    difference = compare(plan.latest, plan.manifest(), version_settings(run, plan))
    return f"since v{plan.latest.number}: {difference.summary()}"


def _why_unsent(run: Run, plan: DatasetPlan) -> str | None:
    url = plan.settings.url
    names = [each.path.name for each in unsent(run.store, plan.name, url / plan.name)] if url else []
    return f"{url}/{plan.name} still lacks {listed(names)}" if names else None


def _export_bytes(run: Run, unconverted: int) -> int:
    total, shares = 0, dict[str, float]()
    for plan in run.plans.datasets.values():
        for name in plan.settings.formats:
            try:
                if plan.selection and not plan.is_current:
                    total += (
                        run.project.formats[name].writer().check(plan.selection, WorkerExportContext(run, plan.name))
                    )
                # Datasets share the files of an episode, so each format counts once.
                if unconverted:
                    shares[name] = _measured_share(run, plan, name) or shares.get(
                        name, run.project.formats[name].typical_share
                    )
            except (BagmillError, FileNotFoundError):
                continue
    return total + int(unconverted * sum(shares.values()))


def _measured_share(run: Run, plan: DatasetPlan, name: str) -> float | None:
    if plan.latest is None:
        return None
    held = collect(scan(plan.latest.path / MANIFEST).select("capture_id").unique(), None)["capture_id"]
    captured = sum(capture.size for each in held if (capture := run.index.records.captures.get(each)))
    folders = tuple(f"{folder}/" for folder in plan.latest.folders([name]))
    return sum(each.size for path, each in plan.latest.files().items() if path.startswith(folders)) / max(captured, 1)
