"""Writes measured latencies as new calibrations."""

import codecs
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

from bagmill.commands.latency_results import CalibrationPeriod, CameraLatency
from bagmill.errors import BagmillError
from bagmill.project.additions import Entry, with_calibrations
from bagmill.project.calibration import Corrections
from bagmill.project.load import PROJECT_FILE, Project, load_project
from bagmill.project.settings import DatedCalibration
from bagmill.store.files import beside, move_into_place, sync
from bagmill.validation import as_list

FOLDER = "calibrations"
UNCALIBRATED = "uncalibrated"  # an ID with no file, which ends a calibration and changes no key


def check_id(project: Project, robots: list[str], wanted: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", wanted, re.ASCII):
        raise BagmillError(f"{wanted!r} becomes part of a file's name, so it may hold only letters, digits and '._-'.")
    for robot in robots:
        if (robot, wanted) in project.calibrations:
            raise BagmillError(f"{robot} already has a calibration {wanted!r}. Give a new ID.")
        if os.path.lexists(path := project.root / _file(robot, wanted)):
            raise BagmillError(f"{path} exists, and is never overwritten. Give another ID.")


def write_latencies(project: Project, found: list[CameraLatency], wanted: str | None) -> list[CameraLatency]:
    """Adds a calibration for each period in which a camera needs one: all of them, or none."""
    wrong = {latency.period for latency in found if latency.is_wrong}
    fixes = defaultdict(list)
    for latency in found:
        # A value that someone gave stands, unless the measurement rules it out.
        if (
            latency.period in wrong
            and latency.latency_s is not None
            and (latency.is_wrong or not _is_given(project, latency))
        ):
            fixes[latency.period].append(latency)
    ids = _write(project, fixes, wanted) if fixes else {}
    return [
        replace(latency, written_id=ids[latency.period]) if latency in fixes.get(latency.period, ()) else latency
        for latency in found
    ]


def _is_given(project: Project, found: CameraLatency) -> bool:
    given = _corrections(project, found.period).latency_of(f"cameras.{found.camera}")
    return given is not None or project.settings.profiles[found.profile].cameras[found.camera].latency_s is not None


def _corrections(project: Project, period: CalibrationPeriod) -> Corrections:
    return (
        project.calibrations[period.robot, period.calibration.id].corrections if period.calibration else Corrections()
    )


def _write(
    project: Project, fixes: dict[CalibrationPeriod, list[CameraLatency]], wanted: str | None
) -> dict[CalibrationPeriod, str]:
    target = (project.root / PROJECT_FILE).resolve()
    content = target.read_bytes()
    marks = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
    encoding = next((name for mark, name in marks.items() if content.startswith(mark)), "utf-8")
    text, files, ids = content.decode(encoding), dict[Path, str](), dict[CalibrationPeriod, str]()
    for period, cameras in fixes.items():
        # An ID that bagmill chooses is no other robot's either, so that `lineage` finds one calibration.
        taken = {name for robot, name in project.calibrations if robot == period.robot or not wanted}
        taken |= {name for other, name in ids.items() if other.robot == period.robot or not wanted}
        free = (name for name in _ids(wanted) if not os.path.lexists(project.root / _file(period.robot, name)))
        ids[period] = new = next(name for name in free if name not in taken)
        files[project.root / _file(period.robot, new)] = _content(_corrections(project, period), cameras)
        ends = (
            period.until if all((other.robot, other.first) != (period.robot, period.until) for other in fixes) else None
        )
        text = with_calibrations(text, str(target), period.robot, _entries(period, new, ends), _moved(project, period))
    written = []
    try:
        for path, lines in files.items():
            _create(path, lines)
            written.append(path)
        if load_project(project.root).digest != project.digest:
            raise BagmillError(f"{target} or a file that it names changed meanwhile. Nothing was written; try again.")
        _replace(target, text.encode(encoding))
    except BaseException:
        for path in written if target.read_bytes() != text.encode(encoding) else ():
            path.unlink()
        raise
    return ids


def _ids(wanted: str | None) -> Iterator[str]:
    return (f"{wanted or 'latency'}-{number}" if number > 1 or not wanted else wanted for number in count(1))


def _file(robot: str, name: str) -> str:
    return f"{FOLDER}/{robot}-{name}.yaml"


def _content(before: Corrections, cameras: list[CameraLatency]) -> str:
    lines = ["# Measured by `bagmill latency`.", "latency_s:  # how much later a frame is stamped than it was taken"]
    for found in cameras:
        # A full name in an earlier file would win over a short one here.
        name = full if (full := f"cameras.{found.camera}") in before.latency_s else found.camera
        lines.append(f"  {json.dumps(name, ensure_ascii=False)}: {found.latency_s:.4f}  # ± {found.uncertainty_s:.4f}")
    return "\n".join(lines) + "\n"


def _entries(period: CalibrationPeriod, new: str, ends: datetime | None) -> list[Entry]:
    def entry(name: str, since: datetime, *more: str) -> Entry:
        files, attached = (period.calibration.file, period.calibration.attach) if period.calibration else ((), ())
        found: Entry = {"id": name, "from": since.isoformat(), "file": [*files, *more], "attach": [*attached]}
        return {key: value for key, value in found.items() if value}

    after = [entry(period.calibration.id if period.calibration else UNCALIBRATED, ends)] if ends else []
    return [entry(new, period.first, _file(period.robot, new)), *after]


def _moved(project: Project, period: CalibrationPeriod) -> dict[int, str]:
    """Two entries cannot start together, so one that starts with the first capture is moved just before it."""
    if period.calibration is None or period.calibration.since != period.first:
        return {}
    written = as_list(project.document.data["robots"][period.robot]["calibrations"])
    number = [DatedCalibration.model_validate(entry) for entry in written].index(period.calibration)
    return {number: (period.first - timedelta(microseconds=1)).isoformat()}


def _create(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    sync(path)
    sync(path.parent)


def _replace(target: Path, content: bytes) -> None:
    draft = beside(target)
    try:
        draft.write_bytes(content)
        draft.chmod(target.stat().st_mode)
        sync(draft)
        move_into_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)
