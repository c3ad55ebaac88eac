"""Describes what became of a dataset in a run, for its report."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.summary import CAPTURE_TITLE, LeftOut
from bagmill.errors import StoreError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.publish.export import DatasetStatus, Export
from bagmill.publish.loss import held_captures
from bagmill.publish.plans import DatasetPlan
from bagmill.publish.reasons import LIMIT
from bagmill.quality.flags import EXCLUDE
from bagmill.store.versions import Version

_WITHHELD = "it holds a credential, so exports have no copy of it. Take the credential out to have one."


@dataclass(frozen=True)
class DatasetOutcome:
    status: DatasetStatus
    episodes: int = 0
    steps: int = 0
    path: Path | None = None  # its newest version
    formats: tuple[str, ...] = ()
    reason: str | None = None
    unknown_labels: tuple[str, ...] = ()  # that its `where` names, and no episode has
    notes: tuple[str, ...] = ()  # on labels that its `valid` and `limit` miss
    kept_out: dict[str, int] = field(default_factory=dict)  # counted by flag, `exclude`, or kind of reason
    held_out: int | None = None  # episodes, where it has `valid`
    folders: tuple[str, ...] = ()  # under `path`: each format's, and then those of the held-out episodes
    left_out: list[LeftOut] = field(default_factory=list)  # those kept out, but not by `exclude` or `limit`
    failed_checks: dict[str, str] = field(default_factory=dict)  # of its newest version: the detail, by check
    gone: list[str] = field(default_factory=list)  # captures of that version which their source no longer has


def outcome_of(export: Export, catalog: Catalog, gone: Mapping[str, str]) -> DatasetOutcome:
    """`gone` has the names of the captures that their source no longer has, by ID."""
    assert export.status is not None
    plan, latest = export.plan, export.plan.latest
    members = plan.selection.members if plan.selection else []
    unasked = {row: omission for row, omission in plan.omitted.items() if omission.kind != LIMIT}
    return DatasetOutcome(
        export.status,
        episodes=len(members),
        steps=sum(member.steps for member in members),
        path=latest.path if latest else None,
        formats=tuple(plan.settings.formats),
        reason=export.reason,
        unknown_labels=plan.unknown_labels,
        notes=plan.notes,
        kept_out=dict(Counter(plan.kept_out().values()).most_common()),
        held_out=sum(member.split == "valid" for member in members) if plan.settings.valid else None,
        folders=tuple(latest.folders(plan.settings.formats)) if latest else (),
        left_out=left_out(catalog.episodes, replace(plan, omitted=unasked)),
        failed_checks=_failed_checks(latest) if latest else {},
        gone=_gone(latest, catalog.index, gone) if latest and gone else [],
    )


def left_out(episodes: pl.DataFrame, plan: DatasetPlan) -> list[LeftOut]:
    """Flagged episodes come last, since the catalog shows them too. Among either kind, the newest come first."""
    flagged = (row for row, flags in plan.flagged.items() if EXCLUDE not in flags)
    rows = [*sorted(plan.omitted, reverse=True), *sorted(flagged, reverse=True)]
    chosen = episodes["episode_id", "robot", "capture_name", "findings"][rows]
    return [
        LeftOut(episode_id, title, plan.omitted[row].reason if row in plan.omitted else _why(plan.flagged[row], found))
        for row, (episode_id, title, found) in zip(
            rows, chosen.select("episode_id", CAPTURE_TITLE, "findings").iter_rows(), strict=True
        )
    ]


def _why(flags: list[str], findings: list[dict[str, str]]) -> str:
    for finding in (finding for finding in findings if finding["flag"] == flags[0]):
        return f"{flags[0]}{' in ' + finding['source'] if finding['source'] else ''}. {finding['detail']}"
    return flags[0]


def _failed_checks(version: Version) -> dict[str, str]:
    with suppress(StoreError):  # `verify` reports it
        return {check["check"]: check["detail"] for check in version.checks() if not check["passed"]}
    return {}


def _gone(version: Version, index: CaptureIndex, gone: Mapping[str, str]) -> list[str]:
    """A capture that was archived in place is not just gone but lost, which the report says elsewhere."""
    with suppress(StoreError):
        held = dict.fromkeys(map(index.current, held_captures(version)))
        return [gone[name] for name in held if name in gone and index.records.captures[name].archive]
    return []


def withheld_calibrations(version: Version | None) -> dict[str, str]:
    """The calibration files that a version has no copy of, with the reason."""
    with suppress(FileNotFoundError, StoreError):
        calibrations = version.settings["calibrations"] if version else {}
        return {
            f"{file} (calibration {name})": _WITHHELD
            for name, calibration in calibrations.items()
            for file in calibration.get("withheld", ())
        }
    return {}
