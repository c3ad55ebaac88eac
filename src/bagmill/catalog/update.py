"""The third stage: the catalog is rewritten from the store."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_cache import save_row_cache
from bagmill.catalog.row_views import RowView, RowViews
from bagmill.catalog.rows import capture_row
from bagmill.catalog.schema import CAPTURE_COLUMNS, dtypes
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, Row, save_tables, table_of
from bagmill.errors import StoreError
from bagmill.ingest.capture_index import CaptureState
from bagmill.ingest.ignored import folded_rows, ignored_files, unmatched_patterns
from bagmill.model.credentials import left_out_note
from bagmill.run import Run
from bagmill.store.store import Store

WAITING = "it was not closed, and may still be arriving; it is taken once it has not changed for `settle_s`"


def update_catalog(run: Run) -> pl.DataFrame:
    episodes, report = run.plans.table, run.report
    captures = table_of(_capture_rows(run), dtypes(CAPTURE_COLUMNS))
    save_tables(run.store, {EPISODES_FILE: episodes, CAPTURES_FILE: captures})
    if run.plans.has_new_rows:
        save_row_cache(run.store.derived, run.plans.row_cache)
    usable = episodes["status", "partial", "flags"].filter(status="ok")
    report.episodes, report.rejected, report.partial = (
        len(usable),
        len(episodes) - len(usable),
        int(usable["partial"].sum()),
    )
    report.flagged = dict(sorted(Counter(usable["flags"].explode(empty_as_null=False).drop_nulls()).items()))
    report.unmatched = list(unmatched_patterns(run.index, run.sources))
    run.stages_done.add("catalog")
    return episodes


def _capture_rows(run: Run) -> Iterator[Row]:
    """Notes on the way the earlier failures, and what is ignored."""
    report, index = run.report, run.index
    credentials = dict(run.plans.row_cache["capture_id", "_credentials"].drop_nulls().rows())
    withheld: dict[str, dict[str, str]] = defaultdict(dict)
    for state in index.states.values():
        row = capture_row(index, state)
        if row["status"] == "ok" and state.capture.id in credentials:
            row["reason"] = left_out_note(credentials[state.capture.id])
            withheld[state.capture.robot][state.capture.name] = row["reason"]
        yield row
        if row["status"] == "failed" and (name := index.partitions[row["capture_id"]]) not in report.failures:
            report.earlier_failures[name] = row["reason"]
    for camera in run.sources:
        known = {found.name for found, _ in camera.known}
        waiting = {found.name for found in camera.waiting}
        for found in (found for found in camera.listing.captures if found.name not in known):
            status = "waiting" if found.name in waiting else "pending"
            reason = report.failures.get(f"{camera.robot}/{found.name}", WAITING if status == "waiting" else None)
            yield {"capture_name": found.name, "robot": camera.robot, "status": status, "reason": reason}
    for capture_id, why in index.left_out.items():
        state = CaptureState(index.records.captures[capture_id], "ignored", f"{why}; it stays in the archive")
        report.ignored[index.partitions[capture_id]] = state.reason or ""
        yield capture_row(index, state)
    for (robot, name), why in ignored_files(index, run.sources).items():
        report.ignored[f"{robot}/{name}"] = why
        yield {"capture_name": name, "robot": robot, "status": "ignored", "reason": why}
    for robot, notes in withheld.items():
        report.credentials |= {f"{robot}/{name}": why for name, why in folded_rows(notes).items()}


def catalogued_captures(store: Store) -> dict[str, RowView]:
    """How the last run left each capture, by ID. Only for telling what changed: the store decides what is done."""
    names = ["key", "status", "profile", "calibration_id", "calibration_sha256", "converter_version", "episodes"]
    try:
        table = collect(scan(store.catalog / CAPTURES_FILE).select("capture_id", *names), None)
    except StoreError:
        return {}
    rows = RowViews(table)
    return {capture_id: rows[number] for number, capture_id in enumerate(table["capture_id"])}
