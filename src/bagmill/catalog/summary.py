"""Sums up the catalog for a run's report: the counts, and what a person should look at."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.schema import declared_among
from bagmill.ingest.ignored import folded_rows, unmatched_patterns
from bagmill.ingest.labels.misspellings import verdict_meant_by

CAPTURE_TITLE = pl.concat_str("robot", "capture_name", separator="/")
_RIG_FLAGS = {"cameras_swapped", "gripper_differs"}


class LeftOut(NamedTuple):
    episode_id: str
    capture: str  # its robot and name
    reason: str


class LateCamera(NamedTuple):
    robot: str
    camera: str
    latency_s: float  # the median, of the episodes that have the flag
    episodes: int


@dataclass(frozen=True, kw_only=True)
class CatalogSummary:
    episodes: int = 0  # the usable ones
    rejected: int = 0
    partial: int = 0
    flagged: dict[str, int] = field(default_factory=dict)  # of the usable episodes, by flag
    rejections: list[LeftOut] = field(default_factory=list)  # the newest first
    losses: list[LeftOut] = field(default_factory=list)  # partial episodes, with what they lack
    late_cameras: list[LateCamera] = field(default_factory=list)
    rig_changes: list[LeftOut] = field(default_factory=list)  # swapped cameras and differing grippers; they stay in
    earlier_failures: dict[str, str] = field(default_factory=dict)  # the reason, by robot and name
    ignored: dict[str, str] = field(default_factory=dict)  # files that are no capture: the reason, by robot and name
    unmatched: list[str] = field(default_factory=list)  # patterns of `include` and `exclude` that match nothing
    credentials: dict[str, str] = field(default_factory=dict)  # by capture or calibration file, what was not published
    misspelt: dict[str, str] = field(default_factory=dict)  # labels that are taken for `success` or `exclude`


def summarize(catalog: Catalog, ignored: dict[str, str], failures: Mapping[str, str]) -> CatalogSummary:
    """`failures` are this run's, which do not count as earlier ones."""
    table, index = catalog.episodes, catalog.index
    usable = table["status", "partial", "flags"].filter(status="ok")
    flagged = dict(sorted(Counter(usable["flags"].explode(empty_as_null=False).drop_nulls()).items()))
    states = map(catalog.results.as_reported, catalog.states.values())
    failed = {index.partitions[state.capture.id]: state.reason or "" for state in states if state.status == "failed"}
    labels = (name for name in table.columns if name not in declared_among(table.columns))
    return CatalogSummary(
        episodes=len(usable),
        rejected=len(table) - len(usable),
        partial=int(usable["partial"].sum()),
        flagged=flagged,
        rejections=_with_reasons(table.lazy().filter(pl.col("status") != "ok")),
        losses=_with_reasons(table.lazy().filter("partial", status="ok")),
        late_cameras=_late_cameras(table, index.project.checks.kept_out) if "camera_latency" in flagged else [],
        rig_changes=_rig_changes(table) if _RIG_FLAGS & flagged.keys() else [],
        earlier_failures={name: reason for name, reason in failed.items() if name not in failures},
        ignored=ignored,
        unmatched=list(unmatched_patterns(index)),
        credentials=_credentials(catalog),
        misspelt={name: verdict for name in labels if (verdict := verdict_meant_by(name))},
    )


def _with_reasons(episodes: pl.LazyFrame) -> list[LeftOut]:
    newest_first = episodes.select("episode_id", CAPTURE_TITLE, "reason").reverse()
    return [LeftOut(*row) for row in newest_first.collect().iter_rows()]


def _late_cameras(table: pl.DataFrame, kept_out: tuple[str, ...]) -> list[LateCamera]:
    flagged = table.lazy().filter(pl.col("flags").list.contains("camera_latency"), status="ok")
    flagged = flagged.filter(~pl.any_horizontal(pl.col("flags").list.contains(flag) for flag in kept_out))
    findings = flagged.select("robot", "findings").explode("findings").unnest("findings").filter(flag="camera_latency")
    cameras = findings.group_by("robot", pl.col("source").str.strip_prefix("cameras."))
    medians = cameras.agg(pl.col("value").median(), pl.len()).sort("robot", "source")
    return [LateCamera(*row) for row in medians.collect().iter_rows()]


def _rig_changes(table: pl.DataFrame) -> list[LeftOut]:
    findings = table.lazy().select("episode_id", CAPTURE_TITLE, "findings").explode("findings").unnest("findings")
    changes = findings.filter(pl.col("flag").is_in(_RIG_FLAGS)).select("episode_id", "robot", "detail")
    return [LeftOut(*row) for row in changes.collect().iter_rows()]


def _credentials(catalog: Catalog) -> dict[str, str]:
    by_robot = defaultdict[str, dict[str, str]](dict)
    for capture_id, note in catalog.credential_notes.items():
        if (state := catalog.results.as_reported(catalog.states[capture_id])).status == "ok":
            by_robot[state.capture.robot][state.capture.name] = note
    return {f"{robot}/{name}": note for robot, notes in by_robot.items() for name, note in folded_rows(notes).items()}
