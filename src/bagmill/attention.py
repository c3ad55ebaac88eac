"""Gathers what a person should look at after a run."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from bagmill.catalog.schema import EPISODE_COLUMNS
from bagmill.errors import StoreError
from bagmill.ingest.labels.misspellings import verdict_meant_by
from bagmill.publish.loss import held_captures
from bagmill.publish.plans import DatasetPlan
from bagmill.quality.flags import EXCLUDE, KEPT_OUT
from bagmill.report import LateCamera, LeftOut
from bagmill.run import Run

_TITLE = pl.concat_str("robot", "capture_name", separator="/")
_WITHHELD = "it holds a credential, so exports have no copy of it. Take the credential out to have one."


def note_attention(run: Run) -> None:
    table, report = run.plans.table, run.report
    rejected = table.lazy().filter(pl.col("status") != "ok").select("episode_id", _TITLE, "reason").reverse()
    report.rejections = [LeftOut(*row) for row in rejected.collect().iter_rows()]
    partial = table.lazy().filter("partial", status="ok").select("episode_id", _TITLE, "reason").reverse()
    report.losses = [LeftOut(*row) for row in partial.collect().iter_rows()]
    report.late_cameras = _late_cameras(table) if "camera_latency" in report.flagged else []
    others = (name for name in table.columns if name not in EPISODE_COLUMNS)
    report.misspelt = {name: verdict for name in others if (verdict := verdict_meant_by(name))}
    for name, outcome in report.datasets.items():
        plan = run.plans.datasets[name]
        report.credentials |= dict.fromkeys(_withheld_files(plan), _WITHHELD)
        report.datasets[name] = replace(
            outcome, left_out=left_out(table, plan), failed_checks=_failed_checks(plan), gone=_gone(run, plan)
        )


def left_out(table: pl.DataFrame, plan: DatasetPlan) -> list[LeftOut]:
    """Those with a flag come last, since the catalog shows them too. Among either kind, the newest come first."""
    rows = [row for row, kinds in plan.kept_out.items() if EXCLUDE not in kinds]
    rows.sort(key=lambda row: (row not in plan.reasons, -row))
    chosen = table["episode_id", "robot", "capture_name", "findings"][rows].select("episode_id", _TITLE, "findings")
    return [
        LeftOut(episode_id, title, plan.reasons.get(row) or _flag_reason(plan.kept_out[row][0], findings))
        for row, (episode_id, title, findings) in zip(rows, chosen.iter_rows(), strict=True)
    ]


def _flag_reason(flag: str, findings: list[dict[str, str]]) -> str:
    for finding in (finding for finding in findings if finding["flag"] == flag):
        return f"{flag}{' in ' + finding['source'] if finding['source'] else ''}. {finding['detail']}"
    return flag


def _late_cameras(table: pl.DataFrame) -> list[LateCamera]:
    flagged = table.lazy().filter(pl.col("flags").list.contains("camera_latency"), status="ok")
    flagged = flagged.filter(~pl.any_horizontal(pl.col("flags").list.contains(each) for each in KEPT_OUT))
    findings = flagged.select("robot", "findings").explode("findings").unnest("findings").filter(flag="camera_latency")
    cameras = findings.group_by("robot", pl.col("source").str.strip_prefix("cameras."))
    found = cameras.agg(pl.col("value").median(), pl.len()).sort("robot", "source")
    return [LateCamera(*row) for row in found.collect().iter_rows()]


def _failed_checks(plan: DatasetPlan) -> dict[str, str]:
    with suppress(StoreError):  # `verify` tells of it
        checks = plan.latest.checks() if plan.latest else []
        return {check["check"]: check["detail"] for check in checks if not check["passed"]}
    return {}


def _withheld_files(plan: DatasetPlan) -> list[str]:
    with suppress(FileNotFoundError, StoreError):
        calibrations = plan.latest.settings["calibrations"] if plan.latest else {}
        return [
            f"{file} (calibration {name})" for name, own in calibrations.items() for file in own.get("withheld", ())
        ]
    return []


def _gone(run: Run, plan: DatasetPlan) -> list[str]:
    """One that was archived in place is not just gone but lost, which the report says elsewhere."""
    gone, index = run.report.gone, run.index
    with suppress(StoreError):
        held = dict.fromkeys(map(index.current, held_captures(plan.latest))) if gone and plan.latest else {}
        return [gone[name] for name in held if name in gone and index.records.captures[name].archive]
    return []
