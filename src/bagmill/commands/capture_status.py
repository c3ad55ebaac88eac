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
from bagmill.store.run_notes import RunNotes

# In the order in which they need attention.
CaptureCondition = Literal["failed", "lost", "stale", "new", "waiting", "superseded", "ignored"]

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


def archived_captures(
    catalog: Catalog, notes: RunNotes, lost: Mapping[str, str]
) -> tuple[list[CaptureStatus], list[Stale]]:
    """Also groups the captures that the next run converts or catalogs anew by the reason.

    `lost` has the remedy for each capture that is archived in place and gone, by its partition.
    """
    index, statuses = catalog.index, list[CaptureStatus]()
    before, titles, episodes = catalogued_captures(index.store), defaultdict(list), Counter[tuple[str, bool]]()
    for state in catalog.states.values():
        row, old = capture_row(catalog.results, state), before.get(state.capture.id)
        if row["status"] in ("failed", "superseded"):
            statuses.append(_of_row(row, row["status"], row["reason"] or ""))
            continue
        if why := _why_stale(state, row, old):
            titles[group := (why, state.status == "ok")].append(state.title)
            episodes[group] += old["episodes"] if old else state.episodes
        if lost and (remedy := lost.get(index.partitions[state.capture.id])):
            statuses.append(_of_row(row, "lost", remedy))
        elif reason := passing_failure(state, notes) or notes.label_files.get(state.title):
            statuses.append(_of_row(row, "failed", reason, is_transient=True))
        elif why:
            statuses.append(_of_row(row, "stale", why))
    return statuses, [Stale(why, names, episodes[why, is_ok], is_ok) for (why, is_ok), names in titles.items()]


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
    return CaptureStatus(
        row["robot"], row["capture_name"], state, reason, row.get("capture_id"), row.get("recorded_at"), is_transient
    )


def _why_stale(state: CaptureState, row: Row, old: RowView | None) -> str | None:
    if old is None or old["converter_version"] is None:
        return "no conversion has been made yet" if state.status == "pending" else "the catalog has not been updated"
    (old_code, _, old_rest), (code, _, rest) = (made["converter_version"].partition("+") for made in (old, row))
    reasons = []
    if old["calibration_id"] != row["calibration_id"]:
        reasons.append(
            f"the calibration is now {row['calibration_id'] or 'none'}, not {old['calibration_id'] or 'none'}"
        )
    elif old["calibration_sha256"] != row["calibration_sha256"]:
        reasons.append(f"the calibration {row['calibration_id']} changed")
    if old_code != code:
        reasons.append(f"the converter went from {old_code} to {code}")
    if old["profile"] != row["profile"]:
        reasons.append(f"the profile is now {row['profile']}, not {old['profile']}")
    elif len({text.removeprefix(row["profile"]).partition("+")[0] for text in (old_rest, rest)}) > 1:
        reasons.append(f"the profile {row['profile']} changed")
    for plugin in state.recipe.all_plugins if state.recipe else ():
        reasons += [f"{plugin} is now {plugin.lineage}"] * (plugin.lineage not in old_rest)
    if checks := [batch.version for batch in state.unmeasured if not batch.has_summary]:
        reasons.append(f"they are still to be checked by {listed(checks)}")
    if not reasons and state.status == "pending":
        lacking = (
            "videos or measurements are missing, or from another converter"
            if state.episodes
            else "the results are not in the store"
        )
        reasons.append(lacking if old["status"] == "ok" else "a conversion that failed is to be tried again")
    return " and ".join(reasons) or None
