"""The captures' part of `status`: each capture or file that is not simply converted, with the reason."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bagmill.catalog.build import Catalog
from bagmill.catalog.captures_table import WAITING, capture_row, catalogued_captures, ignored_rows
from bagmill.catalog.row_views import RowView
from bagmill.catalog.tables import Row
from bagmill.convert.states import CaptureState
from bagmill.errors import listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.units import to_datetime
from bagmill.store.run_notes import RunNotes

# In the order in which they need attention.
CaptureCondition = Literal["failed", "lost", "stale", "new", "waiting", "superseded", "ignored"]

StaleCause = Literal["calibration", "cuts", "profile"]  # "profile" stands for the code and the plug-ins too

_NEW = "it arrived or changed since the last run, and the next run takes it"


@dataclass(frozen=True, slots=True)
class CaptureStatus:
    robot: str
    capture_name: str
    state: CaptureCondition
    reason: str
    capture_id: str | None = None  # None until it is archived
    recorded_at: datetime | None = None
    is_transient: bool = False  # it failed for a reason that may pass, so the next run tries again

    @property
    def title(self) -> str:
        return f"{self.robot}/{self.capture_name}"


@dataclass(frozen=True)
class Stale:
    why: str
    captures: list[str]
    episodes: int
    converted: bool  # only the catalog is behind
    causes: tuple[StaleCause, ...]


def archived_captures(
    catalog: Catalog, notes: RunNotes, lost: Mapping[str, str]
) -> tuple[list[CaptureStatus], list[Stale]]:
    """Also groups the captures that the next run converts or catalogs anew by the reason.

    `lost` has the remedy for each capture that is archived in place and gone, by its partition.
    """
    index, statuses = catalog.index, list[CaptureStatus]()
    before, titles, episodes = (
        catalogued_captures(index.store),
        defaultdict(list),
        Counter[tuple[str, bool, tuple[StaleCause, ...]]](),
    )
    for state in catalog.states.values():
        row, old = capture_row(catalog.results, state), before.get(state.capture.id)
        if row["status"] in ("failed", "superseded"):
            statuses.append(_of_row(row, row["status"], row["reason"] or ""))
            continue
        reasons = list(_why_stale(state, row, old))
        if why := " and ".join(text for _, text in reasons):
            causes = tuple(dict.fromkeys(cause for cause, _ in reasons))
            titles[group := (why, state.status == "ok", causes)].append(state.title)
            episodes[group] += old["episodes"] if old else state.episodes
        if lost and (remedy := lost.get(index.partitions[state.capture.id])):
            statuses.append(_of_row(row, "lost", remedy))
        elif reason := passing_failure(state, notes) or notes.label_files.get(state.title):
            statuses.append(_of_row(row, "failed", reason, is_transient=True))
        elif why:
            statuses.append(_of_row(row, "stale", why))
    return statuses, [Stale(group[0], names, episodes[group], *group[1:]) for group, names in titles.items()]


def passing_failure(state: CaptureState, notes: RunNotes) -> str | None:
    """Why the last try at a pending capture failed. The store keeps only failures that would come again."""
    return notes.unconverted.get(state.key or "") if state.status == "pending" else None


def unarchived_captures(index: CaptureIndex, notes: RunNotes) -> Iterator[CaptureStatus]:
    for scan in index.scans:
        yield from (CaptureStatus(scan.robot, name, "failed", why) for name, why in scan.listing.refused.items())
        for entry in scan.new:
            signature, reason = notes.unarchived.get(f"{scan.robot}/{entry.name}", (None, ""))
            if signature == entry.signature:
                yield CaptureStatus(scan.robot, entry.name, "failed", reason, is_transient=True)
            else:
                yield CaptureStatus(scan.robot, entry.name, "new", _NEW)
        yield from (CaptureStatus(scan.robot, entry.name, "waiting", WAITING) for entry in scan.waiting)


def ignored_captures(catalog: Catalog) -> Iterator[CaptureStatus]:
    return (_of_row(row, "ignored", row["reason"]) for row in ignored_rows(catalog.results).values())


def _of_row(row: Row, state: CaptureCondition, reason: str, *, is_transient: bool = False) -> CaptureStatus:
    recorded_at = None if row.get("recorded_at") is None else to_datetime(1000 * row["recorded_at"])
    return CaptureStatus(
        row["robot"], row["capture_name"], state, reason, row.get("capture_id"), recorded_at, is_transient
    )


def _why_stale(state: CaptureState, row: Row, old: RowView | None) -> Iterator[tuple[StaleCause, str]]:
    is_pending = state.status == "pending"
    if old is None or old["converter_version"] is None:
        yield "profile", "no conversion has been made yet" if is_pending else "the catalog has not been updated"
    elif changes := list(_changes(state, row, old)):
        yield from changes
    elif is_pending and old["status"] != "ok":
        yield "profile", "a conversion that failed is to be tried again"
    elif is_pending and state.episodes:
        yield "profile", "videos or measurements are missing, or from another converter"
    elif is_pending:
        yield "profile", "the results are not in the store"


def _changes(state: CaptureState, row: Row, old: RowView) -> Iterator[tuple[StaleCause, str]]:
    (old_code, _, old_rest), (code, _, rest) = (made["converter_version"].partition("+") for made in (old, row))
    if old["calibration_id"] != row["calibration_id"]:
        was, now = (made["calibration_id"] or "none" for made in (old, row))
        yield "calibration", f"the calibration is now {now}, not {was}"
    elif old["calibration_sha256"] != row["calibration_sha256"]:
        yield "calibration", f"the calibration {row['calibration_id']} changed"
    elif old["key"] != row["key"] and old["converter_version"] == row["converter_version"]:
        yield "cuts", "a cut or split was labelled or taken back"
    if old_code != code:
        yield "profile", f"the converter went from {old_code} to {code}"
    if old["profile"] != row["profile"]:
        yield "profile", f"the profile is now {row['profile']}, not {old['profile']}"
    elif len({text.removeprefix(row["profile"]).partition("+")[0] for text in (old_rest, rest)}) > 1:
        yield "profile", f"the profile {row['profile']} changed"
    for plugin in state.recipe.all_plugins if state.recipe else ():
        if plugin.lineage not in old_rest:
            yield "profile", f"{plugin} is now {plugin.lineage}"
    if checks := [batch.version for batch in state.unmeasured if not batch.has_summary]:
        yield "profile", f"they are still to be checked by {listed(checks)}"
