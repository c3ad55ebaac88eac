"""The rows of captures.parquet: each archived capture, and each file of a source that is waiting or ignored."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView, RowViews
from bagmill.catalog.tables import CAPTURES_FILE, Row
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.errors import StoreError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.ignored import ignored_files
from bagmill.store.store import Store

WAITING = "it was not closed, and may still be arriving; it is taken once it has not changed for `settle_s`"


def capture_row(results: StoredResults, state: CaptureState) -> Row:
    index, capture, reported = results.index, state.capture, results.as_reported(state)
    recorded_ns = index.dating.recorded_ns(capture)
    return {
        "capture_id": capture.id,
        "capture_name": capture.name,
        "capture_sha256": capture.sha256,
        "robot": capture.robot,
        "status": reported.status,
        "reason": reported.reason,
        "episodes": state.episodes if state.status == "ok" else 0,
        "bytes": capture.size,
        "closed": capture.closed,
        "recorded_at": None if recorded_ns is None else recorded_ns // 1000,  # polars takes microseconds quickest
        "labellings": len(index.given.entries(capture.id)),
        "arrival": capture.arrival,
        "key": state.key,
        "superseded_by": index.successors.get(capture.id)
        or next((leader.id for leader in index.joins.leaders.get(capture.id, ())), None),
        **(state.recipe.lineage() if state.recipe else {}),
    }


def unarchived_rows(index: CaptureIndex, failures: Mapping[str, str]) -> Iterator[Row]:
    """The captures that a source has and the archive lacks. `failures` are this run's, by robot and name."""
    for source in index.scans:
        if len(source.known) == len(source.listing.captures):
            continue
        known, waiting = {entry.name for entry, _ in source.known}, {entry.name for entry in source.waiting}
        for name in (entry.name for entry in source.listing.captures if entry.name not in known):
            status, reason = ("waiting", WAITING) if name in waiting else ("pending", None)
            reason = failures.get(f"{source.robot}/{name}", reason)
            yield {"capture_name": name, "robot": source.robot, "status": status, "reason": reason}


def ignored_rows(results: StoredResults) -> dict[str, Row]:
    """By robot and name: archived captures that `include` or `exclude` leaves out, and files that are no capture."""
    index, rows = results.index, {}
    for capture_id, why in index.left_out.items():
        state = CaptureState(index.records.captures[capture_id], "ignored", f"{why}; it stays in the archive")
        rows[index.partitions[capture_id]] = capture_row(results, state)
    for (robot, name), why in ignored_files(index).items():
        rows[f"{robot}/{name}"] = {"capture_name": name, "robot": robot, "status": "ignored", "reason": why}
    return rows


def catalogued_captures(store: Store) -> dict[str, RowView]:
    """How the last run left each capture, by ID. Only for telling what changed: the store decides what is done."""
    names = ["key", "status", "profile", "calibration_id", "calibration_sha256", "converter_version", "episodes"]
    try:
        table = collect(scan(store.catalog / CAPTURES_FILE).select("capture_id", *names), None)
    except StoreError:
        return {}
    rows = RowViews(table)
    return {capture_id: rows[number] for number, capture_id in enumerate(table["capture_id"])}


def not_yet_catalogued(results: StoredResults, states: Mapping[str, CaptureState]) -> set[str]:
    """The IDs of captures that the catalog shows otherwise, as after a killed run or a return to earlier settings."""
    changed, names = set(states), ["capture_id", "key", "status", "calibration_id"]
    with suppress(StoreError):
        before = collect(scan(results.index.store.catalog / CAPTURES_FILE).select(names), None)
        for capture_id, key, status, calibration_id in before.iter_rows():
            if (state := states.get(capture_id)) and (key, status) == (state.key, results.as_reported(state).status):
                calibration = state.recipe and state.recipe.calibration
                if calibration_id == (calibration.id if calibration else None):
                    changed.discard(capture_id)
    return changed
