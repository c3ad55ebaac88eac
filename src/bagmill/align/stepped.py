"""Data that is already in steps stays as it is. It has no clocks to reconcile, and no gaps to find."""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from bagmill.align import resample
from bagmill.align.alignment import Alignment, Piece, calibration_of
from bagmill.align.grid import step_times
from bagmill.align.kinematics import Kinematics
from bagmill.align.offsets import joint_offsets
from bagmill.align.series import Series
from bagmill.align.sources import AlignedSource
from bagmill.captures.messages import STALL, Stepping
from bagmill.episode import Array, Episode, Feature, Layout, Times
from bagmill.errors import CaptureError, listed
from bagmill.poses import POSE_NAMES, compose
from bagmill.project.calibration import Corrections
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.project.sources import Camera, Source
from bagmill.signals.reading import Reading
from bagmill.units import SECOND, to_ns

_SAME_RATE, _SAME_MEASURED_RATE = 1e-4, 0.05
_MOST_LOST_FRAMES = 0.05  # of a camera's; encoders often lose the last one or two
_EVENTS = ("signals.terminated", "signals.truncated", "signals.success", "signals.fail")
_OF_AN_ACTION = ("action.", "signals.reward", "signals.discount", *_EVENTS)


def keeps_steps(reading: Reading, profile: Profile) -> bool:
    """A profile that cuts or trims episodes asks for the rules of a bag."""
    return reading.stepping is not None and profile.episodes.by == "capture" and not profile.episodes.trim


def align_steps(reading: Reading, profile: Profile, corrections: Corrections, named: NamedFiles) -> Alignment:
    assert reading.stepping
    rows = _Rows(reading, reading.stepping, profile, corrections)
    values, stamps = dict[str, Array](), dict[str, Times]()
    for name in rows.sources:
        values[name], stamps[name] = rows.sampled(name)
    names = {name: source.names for name, source in rows.sources.items()}
    for name, settings in profile.computed():
        kinematics = Kinematics.of(name, settings, named.contents[settings.urdf or ""], rows.sources)
        count = min((len(values[each]) for each, *_ in kinematics.inputs.values()), default=len(rows.grid))
        joints, times = ({key: each[:count] for key, each in part.items()} for part in (values, stamps))
        values[name], stamps[name] = kinematics.at(joints, times, np.zeros(count, np.int64))
        names[name] = POSE_NAMES
    for name in values:
        if tool := corrections.tool.get(name.partition(".")[2]):
            if values[name].shape[1] != len(POSE_NAMES):
                raise CaptureError(f"its calibration gives a `tool` for {name}, which is not a pose. Correct the name.")
            values[name] = compose(values[name].astype(float), tool)
    for part, command in profile.action.items():
        if command.next_state:
            name, state = f"action.{part}", f"state.{command.next_state}"
            values[name], stamps[name], names[name] = values[state][1:], stamps[state][1:], names[state]
    steps = min(len(rows.grid), *map(len, values.values()))
    if not steps:
        raise CaptureError("it has one row, and so no next state to take an action from. Map a recorded action.")

    groups = ("state", "action", "observations", "signals")
    order = [f"{group}.{part}" for group in groups for part in getattr(profile, group)]
    features = tuple(Feature(name, values[name].dtype.name, names[name]) for name in order)
    cameras = [view.source for view in reading.views]
    final = {name: each[steps] for name, each in values.items() if len(each) > steps}
    episode = Episode(
        rows.grid[:steps] + rows.first_stamp_ns,
        {name: values[name][:steps] for name in order},
        {name: each[:steps] for name, each in stamps.items()},
        {name: values[name][:steps, 0] for name in cameras},
        {name: each for name, each in final.items() if not name.startswith(_OF_AN_ACTION)},
    )
    facts = rows.facts(episode) | {"calibration": calibration_of(reading, rows.sources, corrections)}
    span = int(episode.time_ns[0]), int(episode.time_ns[-1])
    piece = Piece(episode, None, span, True, facts, _labels(reading))
    return Alignment(Layout(profile.rate, features, reading.views, is_stepped=True), [piece])


def _labels(reading: Reading) -> dict[str, Any]:
    return {
        name.removeprefix("labels."): reports.values[reports.track.values[-1, 0]]
        for name, reports in reading.reports.items()
        if reports.track
    }


class _Rows:
    """Each source's rows, on the times that the file's rate gives them."""

    def __init__(self, reading: Reading, stepping: Stepping, profile: Profile, corrections: Corrections) -> None:
        self._reading, self._stepping, self._profile = reading, stepping, profile
        tolerance = _SAME_MEASURED_RATE if stepping.fps_is_measured else _SAME_RATE
        self._is_resampled = stepping.fps is not None and abs(stepping.fps / profile.fps - 1) > tolerance
        self._rate = Fraction(stepping.fps or 0).limit_denominator(10_000) if self._is_resampled else profile.rate
        self._times = step_times(0, int((stepping.steps + 1) * SECOND / self._rate), self._rate)[: stepping.steps + 1]
        self.flags = {"resampled"} if self._is_resampled else set[str]()
        settings = dict(profile.sources())
        stamps = next((track.stamp_ns for track in reading.signals[next(iter(settings))].tracks), self._times[:0])
        if len(stamps := stamps[: stepping.steps]) == stepping.steps > 1 and stamps.any():
            self.flags |= {"uneven_steps"} if np.diff(stamps).max() > STALL * np.median(np.diff(stamps)) else set()
            if self._is_resampled:
                self._times = np.append(stamps, stamps[-1] + self._times[1]) - stamps[0]
        self.grid = step_times(0, int(self._times[-2]), profile.rate)
        numeric = {name: each for name, each in settings.items() if isinstance(each, Source)}
        names = {name: reading.signals[name].names for name in numeric}
        offsets = joint_offsets(corrections.joint_offsets, numeric, names, reading.joints)
        self._latencies = {
            name: (each.latency_s if (given := corrections.latency_of(name)) is None else given) or 0.0
            for name, each in settings.items()
        }
        self.sources = {
            name: AlignedSource(
                name, each, reading.signals[name].names, [self._series(name, each)], (), offsets.get(name)
            )
            for name, each in settings.items()
        }
        self.first_stamp_ns = int(next(iter(self.sources.values())).series[0].original_ns[0])

    def _series(self, name: str, settings: Source | Camera) -> Series:
        signal, steps = self._reading.signals[name], self._stepping.steps
        track = next((each for each in signal.tracks if len(each.columns) == len(signal.names)), None)
        if track is None:
            raise CaptureError(f"{name} finds no topic with all of {listed(signal.names)}. Give each topic a part.")
        count, dtype = self._stepping.rows[track.topic], self._stepping.dtypes.get(track.topic)
        if dtype:
            if len(track.values) - steps not in (0, 1):
                raise CaptureError(
                    f"{name} reads {track.topic}, which has {len(track.values)} rows for {steps} steps. "
                    "Choose a topic with a row for each step."
                )
            values, stamps = track.values[:, np.argsort(track.columns)], track.stamp_ns
            values = values if getattr(settings, "function", None) else values.astype(dtype)
        else:
            # Rows that could not be decoded are missing from the track, and their neighbours stand in.
            whole = self._reading.streams[name].places[track.values[:, 0], 3]
            if max(steps - len(whole), count - steps - 1) > max(2, _MOST_LOST_FRAMES * steps):
                raise CaptureError(
                    f"{name} reads {track.topic}, which has {len(whole)} sound pictures for {steps} steps. "
                    "Copy it again, or take the camera out of the profile."
                )
            shown = resample.nearest(whole, np.arange(steps + (count == steps + 1)))
            self.flags |= {"repeated_frames"} if (whole[shown] != np.arange(len(shown))).any() else set()
            values, stamps = track.values[shown], track.stamp_ns[shown]
        times = self._times[: len(values)]
        return Series(tuple(range(values.shape[1])), times - to_ns(self._latencies[name]), stamps, times, values)

    def sampled(self, name: str) -> tuple[Array, Times]:
        """A row for each step, and one more if it has a final observation."""
        source, steps = self.sources[name], self._stepping.steps
        [series], settings = source.series, source.settings
        values, stamps = series.values, series.original_ns
        if name == "signals.reward" or name in _EVENTS:
            # Each row counts in the step during which it happens, so that no reward or event is lost.
            starts = np.searchsorted(resample.last_before(self.grid, self._times[:steps]), np.arange(len(self.grid)))
            values, stamps = self._corrected(source, values[:steps]), stamps[np.minimum(starts, steps - 1)]
            return (_gathered(name, values, starts) if self._is_resampled else values), stamps
        if not self._is_resampled and not self._latencies[name]:
            return self._corrected(source, values), stamps
        grid = np.append(self.grid, self._times[steps : len(values)])
        if isinstance(settings, Camera):
            return source.at(grid)[:2]
        sampled, stamps, _ = replace(source, series=_without_nans(series)).at(grid)
        sampled[:, ~np.isfinite(values).any(axis=0)] = np.nan if sampled.dtype.kind == "f" else 0
        keeps_dtype = values.dtype.kind == "f" or not (_changes(source) or settings.resample == "linear")
        return sampled.astype(values.dtype) if keeps_dtype else sampled, stamps

    @staticmethod
    def _corrected(source: AlignedSource, values: Array) -> Array:
        if not _changes(source):
            return values
        return source.corrected(values.astype(float)).astype(values.dtype if values.dtype.kind == "f" else float)

    def facts(self, episode: Episode) -> dict[str, Any]:
        return {
            "start_ns": int(episode.time_ns[0]),
            "recorded_ns": None,
            "steps": len(episode),
            "duration_s": float(len(episode) / self._profile.rate),
            "status": "ok",
            "partial": False,
            "reason": None,
            "flags": sorted(self.flags),
            "sources": [self._describe(name, episode) for name in self.sources],
            "cut_start_s": 0.0,
            "cut_start_by": None,
            "cut_end_s": 0.0,
            "cut_end_by": None,
        }

    def _describe(self, name: str, episode: Episode) -> dict[str, Any]:
        frames = episode.frames.get(name, ())
        return {
            "source": name,
            "rate_hz": float(self._rate),
            "clock": "steps",
            "latency_s": self._latencies[name],
            "dropped": self._reading.signals[name].dropped.total(),
            "repeated": round(int(np.count_nonzero(np.diff(frames) == 0)) / len(frames), 4) if len(frames) else None,
        }


def _changes(source: AlignedSource) -> bool:
    moved = source.joint_offsets is not None and bool(source.joint_offsets.any())
    return moved or (isinstance(source.settings, Source) and bool(source.settings.scale or source.settings.offset))


def _without_nans(series: Series) -> list[Series]:
    """Between steps, a NaN is a missing sample of its own column."""
    valid = np.isfinite(series.values)
    if valid.all():
        return [series]
    arrays = series.time_ns, series.original_ns, series.log_ns
    return [
        Series((column,), arrays[0][rows], arrays[1][rows], arrays[2][rows], series.values[rows][:, [column]])
        for column, rows in enumerate(valid.T)
        if rows.any()
    ]


def _gathered(name: str, values: Array, starts: Times) -> Array:
    """Rewards are summed. A flag is set if any of the step's rows has it, and holds through steps that have none."""
    counts = np.diff(starts, append=len(values))[:, None]
    padded = np.vstack([values, np.zeros_like(values[:1])])
    if name == "signals.reward":
        summed = np.where(counts > 0, np.add.reduceat(np.nan_to_num(padded.astype(float)), starts), 0)
        return summed.astype(values.dtype if values.dtype.kind == "f" else float)
    flags: Array = np.where(counts > 0, np.maximum.reduceat(padded, starts), padded[starts - 1])
    flags[-1] = values[-1] if name in ("signals.success", "signals.fail") else flags[-1]
    return flags
