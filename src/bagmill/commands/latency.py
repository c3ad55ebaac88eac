"""`bagmill latency`: how late each camera is stamped, from a sample of the episodes under each calibration."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from bagmill.catalog.query import collect, select_rows
from bagmill.commands.latency_results import CalibrationPeriod, CameraLatency
from bagmill.convert.measuring import thumbnails_of
from bagmill.convert.recipes import PieceEntry
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.errors import BagmillError, did_you_mean, listed
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.episode import CameraSpec
from bagmill.model.units import to_datetime
from bagmill.progress import Progress
from bagmill.project.settings import DatedCalibration, in_force
from bagmill.quality.latency import POOLED_S, Filmed, pooled_latency
from bagmill.quality.latency.frame_times import frame_times

_EPISODES = 16, 48  # in a sample; more, the shorter they are
_COLUMNS = ("robot", "capture_id", "episode_key", "duration_s", "flags")
_SHOWN = pl.Schema(
    dict.fromkeys(("robot", "camera"), pl.String())
    | dict.fromkeys(("latency_s", "uncertainty_s", "corrected_s", "remainder_s"), pl.Float64())
    | {"episodes": pl.Int64()}
    | dict.fromkeys(("calibration_id", "profile", "reason", "written_id"), pl.String())
)


class _Row(NamedTuple):
    start_ns: int
    capture_id: str
    episode_key: str
    duration_s: float
    is_wrong: bool


class _Sampled(NamedTuple):
    state: CaptureState
    piece: PieceEntry


def measure_latencies(
    index: CaptureIndex, robot: str | None, where: str | None, progress: Progress
) -> list[CameraLatency]:
    robots = index.project.settings.robots
    if robot is not None and robot not in robots:
        raise BagmillError(f"There is no robot {robot!r}, only {listed(robots)}.{did_you_mean(robot, robots)}")
    periods = list(_periods(index, robot, where))
    if not periods:
        raise BagmillError("No usable episode matches, so there is nothing to measure. `bagmill episodes` lists them.")
    results = StoredResults(index)
    samples = [(period, _sample(results, period, rows)) for period, rows in periods]
    cameras = [
        (period, camera, sample)
        for period, sample in samples
        for camera in index.project.settings.profiles[period.profile].cameras
        if sample[0].state.conversion and f"cameras.{camera}" in sample[0].state.conversion.schema.signals
    ]
    found = []
    with progress("Measuring cameras", len(cameras)) as advance:
        for period, camera, sample in cameras:
            found.append(_measure(results, period, camera, sample))
            advance(1)
    return found


def table_of(found: list[CameraLatency]) -> pl.DataFrame:
    return pl.DataFrame([[getattr(latency, name) for name in _SHOWN] for latency in found], _SHOWN, orient="row")


def _periods(
    index: CaptureIndex, robot: str | None, where: str | None
) -> Iterator[tuple[CalibrationPeriod, list[_Row]]]:
    project, path = index.project, index.store.catalog / "episodes.parquet"
    usable = select_rows(path, None, robot=robot, status="ok").select(_COLUMNS)
    chosen = collect(select_rows(path, where, robot=robot, status="ok").select("episode_key"), where)["episode_key"]
    table = collect(usable.with_columns(is_chosen=pl.col("episode_key").is_in(chosen.implode())), None)
    groups = defaultdict[tuple[str, DatedCalibration | None, str], list[_Row]](list)
    starts = defaultdict[tuple[str, DatedCalibration | None], list[int]](list)
    for name, capture_id, key, duration_s, flags, is_chosen in table.iter_rows():
        capture = index.records.captures.get(capture_id)
        if capture is None or name not in project.settings.robots:
            continue
        settings, start_ns = project.settings.robots[name], index.dating.date_ns(capture)
        calibration, profile = in_force(settings.calibrations, start_ns), in_force(settings.profile, start_ns)
        starts[name, calibration].append(start_ns)
        if is_chosen:
            row = _Row(start_ns, capture_id, key, duration_s, any(flag in project.checks.kept_out for flag in flags))
            groups[name, calibration, (profile or settings.profile[0]).name].append(row)
    for (name, calibration, profile_name), rows in sorted(
        groups.items(), key=lambda group: (group[0][0], min(group[1]))
    ):
        rows.sort(key=lambda row: row.start_ns)
        later = (time_ns for time_ns in starts[name, calibration] if time_ns > rows[-1].start_ns)
        until = None if (until_ns := min(later, default=None)) is None else to_datetime(until_ns)
        yield CalibrationPeriod(name, profile_name, calibration, to_datetime(rows[0].start_ns), until), rows


def _sample(results: StoredResults, period: CalibrationPeriod, rows: list[_Row]) -> list[_Sampled]:
    """Episodes from all through the period. Frozen cameras and duplicates would mislead the fit, and stay out."""
    rows = [row for row in rows if not row.is_wrong] or rows
    count = min(int(np.clip(POOLED_S / np.median([row.duration_s for row in rows]), *_EPISODES)), len(rows))
    found = []
    for row in (rows[number * len(rows) // count] for number in range(count)):
        state = results.state_of(results.index.records.captures[row.capture_id])
        if state.status == "ok":
            found += [_Sampled(state, piece) for piece in state.pieces if piece.key == row.episode_key]
    if not found:
        raise BagmillError(
            f"The episodes of {period.robot} are not converted with its present settings. Run `bagmill run`."
        )
    schemas = Counter(sampled.state.conversion.schema for sampled in found if sampled.state.conversion)
    [(usual, _)] = schemas.most_common(1)
    return [sampled for sampled in found if sampled.state.conversion and sampled.state.conversion.schema == usual]


def _measure(results: StoredResults, period: CalibrationPeriod, camera: str, sample: list[_Sampled]) -> CameraLatency:
    conversion, signal = sample[0].state.conversion, f"cameras.{camera}"
    assert conversion
    view = next(spec for spec in conversion.schema.cameras if spec.signal == signal)
    joints = [feature.signal for feature in conversion.schema.group("state")]
    filmed = [_filmed(results, sampled, view, joints) for sampled in sample]
    corrected_s = sample[0].piece.facts.timings[signal].latency_s
    found = pooled_latency(filmed)
    return CameraLatency(
        robot=period.robot,
        camera=camera,
        latency_s=round(corrected_s + found.latency_s, 4) if found else None,
        uncertainty_s=found.uncertainty_s if found else None,
        corrected_s=corrected_s,
        remainder_s=found.latency_s if found else None,
        calibration_id=period.calibration.id if period.calibration else None,
        profile=period.profile,
        episodes=len(sample),
        reason=None if found else "its pictures show too little of the joints' motion, or motion that is too regular",
        period=period,
    )


def _filmed(results: StoredResults, sampled: _Sampled, camera: CameraSpec, joints: list[str]) -> Filmed:
    episode = results.stored_piece(sampled.state, sampled.piece.number).episode()
    return Filmed(
        thumbnails_of(results.index.store.derived, sampled.piece.clips[camera.signal], camera),
        frame_times(episode, sampled.piece.facts.timings, camera.signal),
        np.hstack([episode.values[signal] for signal in joints]),
        episode.time_ns,
    )
