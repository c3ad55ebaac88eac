"""The third stage: the catalog is rewritten from the store."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.row_views import RowView, RowViews
from bagmill.catalog.schema import CAPTURE_COLUMNS, dtypes
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, Row, save_tables, table_of
from bagmill.errors import StoreError
from bagmill.stages.ledger import save_ledger
from bagmill.stages.rows import capture_row
from bagmill.stages.run import Run
from bagmill.store.store import Store

WAITING = "it was not closed, and may still be arriving; it is taken once it has not changed for `settle_s`"


def update_catalog(run: Run) -> pl.DataFrame:
    episodes, report = run.plans.table, run.report
    captures = table_of(_capture_rows(run), dtypes(CAPTURE_COLUMNS))
    save_tables(run.store, {EPISODES_FILE: episodes, CAPTURES_FILE: captures})
    if run.plans.has_new_rows:
        save_ledger(run.store.derived, run.plans.ledger)
    usable = episodes["status", "partial", "flags"].filter(status="ok")
    report.episodes, report.rejected, report.partial = (
        len(usable),
        len(episodes) - len(usable),
        int(usable["partial"].sum()),
    )
    report.flagged = dict(sorted(Counter(usable["flags"].explode(empty_as_null=False).drop_nulls()).items()))
    run.stages_done.add("catalog")
    return episodes


def _capture_rows(run: Run) -> Iterator[Row]:
    """Notes the earlier failures on the way."""
    report, survey = run.report, run.survey
    for state in survey.states.values():
        yield (row := capture_row(survey, state))
        if row["status"] == "failed" and (name := survey.partitions[row["capture_id"]]) not in report.failures:
            report.earlier_failures[name] = row["reason"]
    for view in run.sources:
        known = {found.name for found, _ in view.known}
        waiting = {found.name for found in view.waiting}
        for found in (found for found in view.listing.captures if found.name not in known):
            status = "waiting" if found.name in waiting else "pending"
            reason = report.failures.get(f"{view.robot}/{found.name}", WAITING if status == "waiting" else None)
            yield {"capture_name": found.name, "robot": view.robot, "status": status, "reason": reason}


def catalogued_captures(store: Store) -> dict[str, RowView]:
    """How the last run left each capture, by ID. Only for telling what changed: the store decides what is done."""
    names = ["key", "status", "profile", "calibration_id", "calibration_sha256", "converter_version", "episodes"]
    try:
        table = collect(scan(store.catalog / CAPTURES_FILE).select("capture_id", *names), None)
    except StoreError:
        return {}
    rows = RowViews(table)
    return {capture_id: rows[number] for number, capture_id in enumerate(table["capture_id"])}
