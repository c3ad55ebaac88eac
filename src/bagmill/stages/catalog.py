"""The third stage: the catalog is rewritten from the store."""

from collections import Counter
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.tables import CAPTURES_FILE, EPISODES_FILE, Row, capture_table, save_tables
from bagmill.errors import StoreError
from bagmill.stages.rows import capture_row
from bagmill.stages.run import Run
from bagmill.store.store import Store

WAITING = "it was not closed, and may still be arriving; it is taken once it has not changed for `settle_s`"


def update_catalog(run: Run) -> pl.DataFrame:
    episodes, report, survey = run.plans.table, run.report, run.survey
    rows: list[Row] = [capture_row(survey, state) for state in survey.states.values()]
    for row in rows:
        if row["status"] == "failed" and (name := survey.partitions[row["capture_id"]]) not in report.failures:
            report.earlier_failures[name] = row["reason"]
    for view in run.sources:
        known = {found.name for found, _ in view.known}
        waiting = {found.name for found in view.waiting}
        for found in (found for found in view.listing.captures if found.name not in known):
            status = "waiting" if found.name in waiting else "pending"
            reason = report.failures.get(f"{view.robot}/{found.name}", WAITING if status == "waiting" else None)
            rows.append({"capture_name": found.name, "robot": view.robot, "status": status, "reason": reason})
    save_tables(run.store, {EPISODES_FILE: episodes, CAPTURES_FILE: capture_table(rows)})
    usable = episodes.filter(status="ok")
    report.episodes, report.rejected, report.partial = (
        len(usable),
        len(episodes) - len(usable),
        int(usable["partial"].sum()),
    )
    report.flagged = dict(sorted(Counter(usable["flags"].explode(empty_as_null=False).drop_nulls()).items()))
    run.stages_done.add("catalog")
    return episodes


def catalogued_captures(store: Store) -> dict[str, dict[str, Any]]:
    """How the last run left each capture, by ID. Only for telling what changed: the store decides what is done."""
    try:
        table = collect(scan(store.catalog / CAPTURES_FILE), None)
    except StoreError:
        return {}
    names = ["key", "status", "profile", "calibration_id", "calibration_sha256", "converter_version", "episodes"]
    return {row["capture_id"]: row for row in table.select("capture_id", *names).iter_rows(named=True)}
