"""The catalog's columns, declared once for the Parquet files, Dagster's check and the docs."""

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from bagmill.quality.contract import Check
from bagmill.quality.registry import BUILT_IN, Checks


class Column(NamedTuple):
    dtype: pl.DataType
    meaning: str


_TEXT, _INTEGER, _NUMBER, _TRUTH = pl.String(), pl.Int64(), pl.Float64(), pl.Boolean()
_TEXTS, _MOMENT = pl.List(pl.String), pl.Datetime("us", "UTC")

SOURCE_FIELDS = {
    "source": Column(_TEXT, "The signal's name in the profile, such as `cameras.top`"),
    "rate_hz": Column(_NUMBER, "Its measured rate"),
    "clock": Column(_TEXT, "`robot`, `other`, `log` where it has no stamps, or `steps`"),
    "offset_s": Column(_NUMBER, "What was added to its first stamp to put it on the robot's clock"),
    "lag_s": Column(_NUMBER, "The least of log time minus stamp"),
    "drift_ppm": Column(_NUMBER, "How fast its clock falls behind the recorder's"),
    "latency_s": Column(_NUMBER, "The latency that was taken off"),
    "stray_stamps": Column(_INTEGER, "Zero or wild stamps, placed by log time"),
    "dropped": Column(_INTEGER, "The capture's messages that held a NaN, nothing, or a broken picture"),
    "repeated": Column(_NUMBER, "For a camera, the share of steps that repeat the frame before"),
}

FINDING_FIELDS = {
    "flag": Column(_TEXT, "The flag that it raises"),
    "source": Column(_TEXT, "The signal's name in the profile; null where the finding is the whole episode's"),
    "start_s": Column(_NUMBER, "When it begins, in seconds from the episode's first step"),
    "end_s": Column(_NUMBER, "When it ends"),
    "value": Column(_NUMBER, "The measurement that passed the threshold"),
    "detail": Column(_TEXT, "What was found, in a sentence"),
}


def _check_columns(checks: Iterable[Check]) -> dict[str, Column]:
    """Each holds the worst value among the episode's signals, and null where none can be measured."""
    return {check.column: Column(_NUMBER, check.meaning) for check in checks if check.column}


MEASURED_COLUMNS = _check_columns(check for check in BUILT_IN if check.measure)
COMPARED_COLUMNS = _check_columns(check for check in BUILT_IN if not check.measure)


def _structs(fields: dict[str, Column]) -> pl.DataType:
    return pl.List(pl.Struct({name: column.dtype for name, column in fields.items()}))


EPISODE_COLUMNS = {
    "episode_id": Column(_TEXT, "Stays the same through any re-conversion"),
    "episode_key": Column(_TEXT, "Changes with any re-conversion"),
    "capture_id": Column(_TEXT, "The start of `capture_sha256`"),
    "capture_name": Column(_TEXT, "The capture's path under its robot's source"),
    "capture_sha256": Column(_TEXT, "The hash of the file; for a folder, of its files' hashes"),
    "robot": Column(_TEXT, "The robot's name"),
    "profile": Column(_TEXT, "The profile's name"),
    "task": Column(_TEXT, "Label"),
    "instruction": Column(_TEXT, "Label"),
    "operator": Column(_TEXT, "Label"),
    "scene": Column(_TEXT, "Label"),
    "objects": Column(_TEXTS, "Label"),
    "success": Column(_TRUTH, "Label; null where it is unknown, or the piece lacks the demonstration's end"),
    "return": Column(_NUMBER, "The sum of the rewards; this and the next four are null where no signal gives them"),
    "success_once": Column(_TRUTH, "Whether the `success` signal is true at any step"),
    "success_at_end": Column(_TRUTH, "Whether it is true at the last step"),
    "fail_once": Column(_TRUTH, "Whether the `fail` signal is true at any step"),
    "fail_at_end": Column(_TRUTH, "Whether it is true at the last step"),
    "labels": Column(_TEXT, "All other labels, as JSON; each also has a column of its own"),
    "spans": Column(_TEXTS, "The name of each of its spans, and `NAME=VALUE` for each text or number"),
    "span_labels": Column(_TEXT, "The spans that a person gave it, with the cuts and splits that bound it, as JSON"),
    "recorded_at": Column(_MOMENT, "The log time of the first step; where that is no date, the label `recorded_at`"),
    "start_ns": Column(_INTEGER, "The first step, on the robot's clock"),
    "log_start_ns": Column(_INTEGER, "The same, with any step back of the recorder's clock taken out"),
    "log_end_ns": Column(_INTEGER, "Likewise, of the last step"),
    "steps": Column(_INTEGER, "The number of steps"),
    "duration_s": Column(_NUMBER, "`steps / fps`"),
    "fps": Column(_NUMBER, "Steps a second"),
    "camera_ids": Column(_TEXT, "Each camera's ID by its name, as JSON"),
    "calibration_id": Column(_TEXT, "Null where no calibration covers the capture"),
    "calibration_sha256": Column(_TEXT, "The hash of the calibration file"),
    "converter_version": Column(_TEXT, "The code's versions, the profile's name and `version`, and its settings' hash"),
    "plugins": Column(_TEXT, "The name, version and code's hash of each plug-in that made or checked it"),
    "calibration": Column(_TEXT, "Each camera's intrinsics and pose, the joint offsets and the tool, as JSON"),
    "status": Column(_TEXT, "`ok`, or `rejected`"),
    "partial": Column(_TRUTH, "Whether some of the demonstration is missing"),
    "holds_end": Column(_TRUTH, "Whether it holds the demonstration's end, without which it has no success"),
    "reason": Column(_TEXT, "Why it is rejected or partial"),
    "flags": Column(_TEXTS, "The checks that fired"),
    "findings": Column(_structs(FINDING_FIELDS), "For each flag, the signal, the stretch of time and the reason"),
    **MEASURED_COLUMNS,
    **COMPARED_COLUMNS,
    "cut_start_s": Column(_NUMBER, "What the capture holds before the first step"),
    "cut_start_by": Column(_TEXT, "The signal that the piece waited for, `first command`, `cut` or `split`"),
    "cut_end_s": Column(_NUMBER, "What the capture holds after the last step"),
    "cut_end_by": Column(_TEXT, "The signal that ended the piece, `cut` or `split`"),
    "sources": Column(_structs(SOURCE_FIELDS), "How each signal was timed"),
    "arrival": Column(_INTEGER, "Which run first saw the capture"),  # the last before the labels' own columns
}

CAPTURE_COLUMNS = {
    "capture_id": Column(_TEXT, "Null until it is archived"),
    "capture_name": Column(_TEXT, "Its path under its robot's source"),
    "capture_sha256": Column(_TEXT, "The hash of the file; for a folder, of its files' hashes"),
    "robot": Column(_TEXT, "The robot's name"),
    "status": Column(_TEXT, "`ok`, `failed`, `pending`, `waiting`, `superseded` or `ignored`"),
    "reason": Column(_TEXT, "Why it is not `ok`, or which credentials were left out of its labels"),
    "episodes": Column(_INTEGER, "Its pieces, rejected ones included"),
    "bytes": Column(_INTEGER, "Its size"),
    "closed": Column(_TRUTH, "Whether the recorder finished it"),
    "recorded_at": Column(_MOMENT, "Its first log time, or else its label `recorded_at`; null if neither is a date"),
    "arrival": Column(_INTEGER, "Which run first saw it"),
    "profile": Column(_TEXT, "The profile's name"),
    "calibration_id": Column(_TEXT, "Null where no calibration covers it"),
    "calibration_sha256": Column(_TEXT, "The hash of the calibration file"),
    "converter_version": Column(_TEXT, "As for its episodes"),
    "key": Column(_TEXT, "The key of its conversion"),
    "superseded_by": Column(_TEXT, "The longer or corrected capture that stands in its place"),
    "labellings": Column(_INTEGER, "How many entries of `bagmill label` the catalog has applied to it"),
}

SPAN_COLUMNS = {
    **{name: EPISODE_COLUMNS[name] for name in ("episode_id", "capture_id", "capture_name", "robot")},
    "name": Column(_TEXT, "`cut`, `split`, or the annotation's name"),
    "value": Column(_TEXT, "Its text, its number, `true` or `false`"),
    "from_s": Column(_NUMBER, "When it begins, in seconds from the episode's first step"),
    "to_s": Column(_NUMBER, "When it ends; a cut lies before 0 or after the episode's end"),
    "first_step": Column(_INTEGER, "Its first step"),
    "end_step": Column(_INTEGER, "The step after its last"),
    "origin": Column(_TEXT, "`label`, or `recording`"),
}

METRIC_COLUMNS = ("return", "success_once", "success_at_end", "fail_once", "fail_at_end")
JSON_COLUMNS = ("labels", "span_labels", "camera_ids", "calibration")


def dtypes(columns: dict[str, Column]) -> dict[str, pl.DataType]:
    return {name: column.dtype for name, column in columns.items()}


def episode_columns(checks: Checks) -> dict[str, Column]:
    """A project's declared columns: `EPISODE_COLUMNS`, and one for each check plug-in."""
    for name, plugin in checks.plugins.of_kind("check").items():
        if label_column(name, [*EPISODE_COLUMNS, *CAPTURE_COLUMNS]) != name or name in ("recorded_ns", "defects"):
            raise plugin.refusal("has a name that the catalog keeps for itself. Rename it.")
    *first, last = EPISODE_COLUMNS.items()
    return dict(first) | _check_columns(checks.by_flag.values()) | dict([last])


def declared_among(columns: Iterable[str]) -> list[str]:
    """Those of the catalog's columns that are not the labels' own."""
    return [*takewhile(lambda name: name != "arrival", columns), "arrival"]


def label_column(label: str, declared: Collection[str]) -> str:
    """A user's label has a column of its own name, unless the catalog needs that name."""
    # Polars takes * and ^...$ for patterns, and a leading underscore marks working columns.
    is_taken = label in declared or label in ("split", "exported") or label.startswith(("label_", "_", "^", "*"))
    return f"label_{label}" if is_taken else label
