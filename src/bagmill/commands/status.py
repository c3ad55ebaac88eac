"""`bagmill status`: what the next run would do, and why. It takes no lock, and writes nothing."""

import shutil
from collections import defaultdict
from dataclasses import dataclass

import polars as pl

from bagmill.catalog.build import Catalog, current_catalog
from bagmill.catalog.captures_table import capture_row, catalogued_captures
from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView
from bagmill.catalog.tables import EPISODES_FILE, Row
from bagmill.commands.diff import compare
from bagmill.convert.states import CaptureState
from bagmill.errors import BagmillError, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.label_files import changed_label_files
from bagmill.ingest.missing_captures import find_lost
from bagmill.ingest.scan_cache import ScanCache
from bagmill.model.labels import STANDARD_LABELS
from bagmill.progress import no_progress
from bagmill.project.load import Project
from bagmill.publish.export_context import WorkerExportContext
from bagmill.publish.outcomes import left_out
from bagmill.publish.plans import DatasetPlan, Planner
from bagmill.publish.upload import doomed, unsent
from bagmill.publish.versions import version_settings
from bagmill.store.damage import is_marked_damaged
from bagmill.store.store import Store
from bagmill.store.versions import MANIFEST
from bagmill.workers.local import LocalWorkers


@dataclass(frozen=True)
class Stale:
    why: str
    captures: list[str]
    episodes: int
    converted: bool  # only the catalog is behind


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
    bytes_needed: int
    bytes_free: int

    @property
    def up_to_date(self) -> bool:
        return not (self.new or self.stale or self.relabelled or self.reflagged or self.label_files or self.datasets)


def find_status(project: Project, store: Store, *, list_sources: bool = True) -> Status:
    """Without `list_sources`, no robot's source is touched, and so nothing is new, waiting or unreachable."""
    scan_cache, index = ScanCache.read(store), CaptureIndex.read(project, store)
    if list_sources:
        index = index.scan_sources(scan_cache)
    catalog, scans = current_catalog(index), index.scans
    plans = Planner(catalog).plan_all()
    new = [(source.robot, entry) for source in scans for entry in source.new]
    pending = [state.capture for state in catalog.states.values() if state.status == "pending"]
    label_files = sum(len(changed_label_files(index, source, scan_cache)[0]) for source in scans)

    failed = {f"{source.robot}/{name}": why for source in scans for name, why in source.listing.refused.items()}
    for state in map(catalog.results.as_reported, catalog.states.values()):
        failed |= {state.title: state.reason or ""} if state.status == "failed" else {}
    is_unsettled = bool(new or label_files or pending)
    reasons = {plan.name: _why_unpublished(index, plan, is_unsettled) or _why_unsent(store, plan) for plan in plans}
    for upload in doomed(store):
        reasons[upload.dataset] = f"{upload.url} holds a forgotten capture, and is still to be erased"
    kept_out = {plan.name: [episode._asdict() for episode in left_out(catalog.episodes, plan)] for plan in plans}
    to_copy = sum(entry.size for robot, entry in new if project.settings.robots[robot].archive == "copy")
    to_convert = sum(entry.size for _, entry in new) + sum(capture.size for capture in pending)
    return Status(
        new=[f"{robot}/{entry.name}" for robot, entry in new],
        waiting=[f"{source.robot}/{entry.name}" for source in scans for entry in source.waiting],
        stale=_stale(catalog),
        relabelled=_count_changed(catalog, [*STANDARD_LABELS, "labels", "camera_ids"]),
        reflagged=_count_changed(catalog, ["flags"]),
        label_files=label_files,
        failed=failed,
        absent=find_lost(index),
        unreachable={source.robot: source.problem for source in scans if source.problem},
        datasets={name: why for name, why in reasons.items() if why},
        kept_out={name: episodes for name, episodes in kept_out.items() if episodes},
        bytes_needed=to_copy + _export_bytes(index, plans, to_convert),
        bytes_free=shutil.disk_usage(next(path for path in (store.root, *store.root.parents) if path.exists())).free,
    )


def _stale(catalog: Catalog) -> list[Stale]:
    """The captures that the next run converts or catalogs anew, grouped by the reason."""
    before, titles, episodes = (
        catalogued_captures(catalog.index.store),
        defaultdict(list),
        defaultdict[tuple[str, bool], int](int),
    )
    for state in catalog.states.values():
        row, old = capture_row(catalog.results, state), before.get(state.capture.id)
        if row["status"] not in ("failed", "superseded") and (why := _why_stale(state, row, old)):
            titles[group := (why, state.status == "ok")].append(state.title)
            episodes[group] += old["episodes"] if old else state.episodes
    return [Stale(why, names, episodes[why, converted], converted) for (why, converted), names in titles.items()]


def _why_stale(state: CaptureState, row: Row, old: RowView | None) -> str | None:
    if old is None or old["converter_version"] is None:
        return "they have not been converted" if state.status == "pending" else "the catalog does not have them"
    (old_code, _, old_rest), (code, _, rest) = (made["converter_version"].partition("+") for made in (old, row))
    reasons = []
    if old["calibration_id"] != row["calibration_id"]:
        reasons.append(
            f"their calibration is now {row['calibration_id'] or 'none'}, not {old['calibration_id'] or 'none'}"
        )
    elif old["calibration_sha256"] != row["calibration_sha256"]:
        reasons.append(f"the calibration {row['calibration_id']} changed")
    if old_code != code:
        reasons.append(f"the converter went from {old_code} to {code}")
    if old["profile"] != row["profile"]:
        reasons.append(f"their profile is now {row['profile']}, not {old['profile']}")
    elif len({text.removeprefix(row["profile"]).partition("+")[0] for text in (old_rest, rest)}) > 1:
        reasons.append(f"the profile {row['profile']} changed")
    for plugin in state.recipe.all_plugins if state.recipe else ():
        reasons += [f"{plugin} is now {plugin.lineage}"] * (plugin.lineage not in old_rest)
    if checks := [batch.version for batch in state.unmeasured if not batch.has_summary]:
        reasons.append(f"they are still to be checked by {listed(checks)}")
    if not reasons and state.status == "pending":
        lacking = (
            "their videos or measurements are missing, or from another converter"
            if state.episodes
            else "their results are not in the store"
        )
        reasons.append(lacking if old["status"] == "ok" else "they failed before, and are tried again")
    return " and ".join(reasons) or None


def _count_changed(catalog: Catalog, names: list[str]) -> int:
    """The episodes for which the catalog's file has other values in these columns."""
    columns = ["episode_id", *names]
    try:
        shown = collect(scan(catalog.index.store.catalog / EPISODES_FILE).select(columns), None)
    except BagmillError:
        return 0
    now = catalog.episodes.select(columns).filter(pl.col("episode_id").is_in(shown["episode_id"].implode()))
    return len(now.join(shown, on=columns, how="anti", nulls_equal=True))


def _why_unpublished(index: CaptureIndex, plan: DatasetPlan, is_unsettled: bool) -> str | None:
    if is_unsettled:
        return "it gets a new version if the work above changes its episodes"
    if plan.problem or plan.loss:
        return f"it cannot be published: {plan.problem or plan.loss}"
    if plan.is_current or plan.selection is None:
        return None
    if plan.latest is None:
        return f"it has no version yet; {len(plan.selection.members)} episodes match"
    if is_marked_damaged(index.store, plan.latest):
        return f"v{plan.latest.number} is damaged"
    difference = compare(plan.latest, plan.manifest(), version_settings(index.project, plan))
    return f"since v{plan.latest.number}: {difference.summary()}"


def _why_unsent(store: Store, plan: DatasetPlan) -> str | None:
    url = plan.settings.url
    names = [version.path.name for version in unsent(store, plan.name, url / plan.name)] if url else []
    return f"{url}/{plan.name} still lacks {listed(names)}" if names else None


def _export_bytes(index: CaptureIndex, plans: list[DatasetPlan], to_convert: int) -> int:
    total, shares = 0, dict[str, float]()
    for plan in plans:
        context = WorkerExportContext(index.store, LocalWorkers(0), no_progress, plan.name)
        for name in plan.settings.formats:
            try:
                if plan.selection and not plan.is_current:
                    total += index.project.formats[name].writer().estimate_bytes(plan.selection, context)
                # Datasets share the files of an episode, so each format counts once.
                if to_convert:
                    typical = shares.get(name, index.project.formats[name].typical_share)
                    shares[name] = _measured_share(index, plan, name) or typical
            except (BagmillError, FileNotFoundError):
                continue
    return total + int(to_convert * sum(shares.values()))


def _measured_share(index: CaptureIndex, plan: DatasetPlan, name: str) -> float | None:
    """The bytes that a format has in the latest version, for each byte of its captures."""
    if plan.latest is None:
        return None
    held = collect(scan(plan.latest.path / MANIFEST).select("capture_id").unique(), None)["capture_id"]
    captured = sum(capture.size for capture_id in held if (capture := index.records.captures.get(capture_id)))
    folders = tuple(f"{folder}/" for folder in plan.latest.folders([name]))
    return sum(file.size for path, file in plan.latest.files().items() if path.startswith(folders)) / max(captured, 1)
