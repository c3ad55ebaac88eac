"""The sources of data that is already in steps, each with a value for every step."""

from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from bagmill.align import resample
from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.bad_readings import Quantity, quantity_of
from bagmill.align.defects import defects_in
from bagmill.align.grid import step_times
from bagmill.align.offsets import joint_offsets
from bagmill.align.rivals import rival_publishers
from bagmill.align.row_values import UnknownValueError, mended
from bagmill.align.series import Series
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Array, Episode, Times
from bagmill.model.units import SECOND, to_ns
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import CameraMapping, NumberMapping
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading
from bagmill.readers.signal import Track
from bagmill.readers.stepping import STALL, Stepping

_SAME_RATE, _SAME_MEASURED_RATE = 1e-4, 0.05
_MOST_LOST_FRAMES = 0.05  # of a camera's; encoders often lose the last one or two
_MOST_REPEATS = 2  # frames away from a step's own
_LONGEST_STALL, _LONGEST_BLEND = 8, 4  # in steps: where rows are kept as they are, and where they are resampled
EVENTS = ("signals.terminated", "signals.truncated", "signals.success", "signals.fail")


class Stall(NamedTuple):
    """Rows that lie so far apart that the episode is split between them."""

    first_step: int  # the first that lies after the earlier row
    end_step: int  # the first at or after the later
    reason: str


class SteppedSignals:
    """Each source's rows, on the times that the file's rate gives them."""

    def __init__(self, reading: Reading, stepping: Stepping, profile: Profile, corrections: Corrections) -> None:
        self._reading, self._stepping, self._profile = reading, stepping, profile
        tolerance = _SAME_MEASURED_RATE if stepping.fps_is_measured else _SAME_RATE
        self._is_resampled = stepping.fps is not None and abs(stepping.fps / profile.fps - 1) > tolerance
        self._rate = Fraction(stepping.fps or 0).limit_denominator(10_000) if self._is_resampled else profile.rate
        self._times = step_times(0, int((stepping.steps + 1) * SECOND / self._rate), self._rate)[: stepping.steps + 1]
        self.flags = {*reading.guesses, *(["resampled"] if self._is_resampled else [])}
        self._wrong: list[str] = []
        self._whole_rows = range(stepping.steps + 1)  # those in which every value is known, with a final observation
        settings = dict(profile.mappings())
        if (elapsed := stepping.elapsed_ns) is not None:
            self.flags |= {"uneven_steps"} if np.diff(elapsed).max() > STALL * np.median(np.diff(elapsed)) else set()
            if self._is_resampled:
                # Rows that share a time must still be in order.
                order = np.arange(len(elapsed))
                elapsed = np.maximum.accumulate(elapsed - order) + order
                self._times = np.append(elapsed, elapsed[-1] + self._times[1])
        self.grid = step_times(0, int(self._times[-2]), profile.rate)
        numeric = {name: each for name, each in settings.items() if isinstance(each, NumberMapping)}
        names = {name: reading.signals[name].names for name in numeric}
        offsets = joint_offsets(corrections.joint_offsets, numeric, names, reading.joints)
        self._latencies = {
            name: (each.latency_s if (given := corrections.latency_of(name)) is None else given) or 0.0
            for name, each in settings.items()
        }
        self.sources = {
            name: AlignedSignal(
                name, each, signal.names, [self._series(name, each)], signal.quaternions, offsets.get(name)
            )
            for name, each in settings.items()
            for signal in [reading.signals[name]]
        }
        # The audit of the steps finds a second track, unless resampling blurs it or a piece shows too little of it.
        blurred = self.sources.values() if (self._is_resampled or self.stalls()) and not self._wrong else ()
        self._defects = [each for source in blurred for each in rival_publishers(source, is_stepped=True)]
        self.first_stamp_ns = int(next(iter(self.sources.values())).series[0].original_ns[0])

    def _series(self, name: str, settings: NumberMapping | CameraMapping) -> Series:
        signal, steps = self._reading.signals[name], self._stepping.steps
        track = next((each for each in signal.tracks if len(each.columns) == len(signal.names)), None)
        if track is None:
            raise CaptureError(f"{name} finds no topic with all of {listed(signal.names)}. Give each topic a part.")
        if dtype := self._stepping.dtypes.get(track.topic):
            if len(track.values) - steps not in (0, 1):
                raise CaptureError(
                    f"{name} reads {track.topic}, which has {len(track.values)} rows for {steps} steps. "
                    "Choose a topic with a row for each step."
                )
            values, stamps = track.values[:, np.argsort(track.columns)], track.stamp_ns
            values = values if getattr(settings, "function", None) else values.astype(dtype)
            if (quantity := quantity_of(name, settings)) != "other":
                values = self._mended(name, values, quantity, hold=settings.on_change)
        else:
            shown = self._shown(name, track)
            values, stamps = track.values[shown], track.stamp_ns[shown]
        times = self._times[: len(values)]
        return Series(tuple(range(values.shape[1])), times - to_ns(self._latencies[name]), stamps, times, values)

    def _mended(self, name: str, values: Array, quantity: Quantity, *, hold: bool) -> Array:
        try:
            found = mended(values, self._times[: len(values)], self._reading.signals[name].names, quantity, hold=hold)
        except UnknownValueError as error:
            self._wrong.append(f"{name} {error}")
            return values
        self.flags |= set() if found.values is values or hold else {"mended_values"}
        end = self._whole_rows.stop if found.end == len(values) else min(self._whole_rows.stop, found.end)
        self._whole_rows = range(max(self._whole_rows.start, found.first), end)
        if end < self._stepping.steps and self._profile.signals:
            self._wrong.append(f"{name} has no value in its last row, which holds the episode's outcome. Correct it")
        return found.values

    @property
    def whole_steps(self) -> range:
        """The steps at which every value is known. It reaches one past the last if the final observation is too."""
        first, end = self._whole_rows.start, self._whole_rows.stop
        last = int(np.searchsorted(self.grid, self._times[end - 1], "right")) + (end > self._stepping.steps)
        return range(int(np.searchsorted(self.grid, self._times[first])), last)

    def _shown(self, name: str, track: Track) -> Times:
        """For each row, its picture. One that is lost or broken is not in the track, and a neighbour stands in."""
        steps, count = self._stepping.steps, self._stepping.rows[track.topic]
        every = self._stepping.picture_rows.get(track.topic, np.arange(count))
        rows = every[self._reading.streams[name].places[track.values[:, 0], 3]]
        stride = max(1, float(np.median(np.diff(every)))) if count > 1 else 1
        wanted = np.arange(steps + int(stride == 1 and abs(every[-1] - steps) < 0.25))
        if (elapsed := self._stepping.elapsed_ns) is not None:  # a picture from beyond a stall is no neighbour
            stalled = np.append(0, np.cumsum(np.maximum(np.diff(elapsed) / np.median(np.diff(elapsed)) - STALL, 0)))
            rows, wanted = (each + np.interp(each, np.arange(steps), stalled) for each in (rows, wanted))
        shown = resample.nearest(rows, wanted)
        away = abs(rows[shown] - wanted) / stride
        lost = np.count_nonzero(away > (0.55 if stride == 1 else 1))
        is_surplus = track.topic not in self._stepping.picture_rows and count > steps + 1
        if is_surplus or lost > max(2, _MOST_LOST_FRAMES * steps) or away.max() > _MOST_REPEATS + 0.25:
            raise CaptureError(
                f"{name} reads {track.topic}, which has {len(rows)} sound pictures for {steps} steps. "
                "Copy it again, or take the camera out of the profile."
            )
        self.flags |= {"repeated_frames"} if lost or not np.diff(shown).all() else set()
        return shown

    def stalls(self) -> list[Stall]:
        elapsed, settings = self._stepping.elapsed_ns, next(iter(self.sources.values())).settings
        if elapsed is None or settings.on_change:
            return []
        intervals = np.diff(elapsed)
        limit = (_LONGEST_BLEND if self._is_resampled else _LONGEST_STALL) * SECOND / self._rate
        limit = max(limit, _LONGEST_BLEND * SECOND / self._profile.rate)
        return [
            Stall(
                int(np.searchsorted(self.grid, self._times[row], "right")),
                int(np.searchsorted(self.grid, self._times[row + 1])),
                f"its rows stop for {intervals[row] / SECOND:.2f} s",
            )
            for row in np.flatnonzero(intervals > (to_ns(settings.max_gap_s) if settings.max_gap_s else float(limit)))
        ]

    def sampled(self, name: str) -> tuple[Array, Times]:
        """A row for each step, and one more if it has a final observation."""
        source, steps = self.sources[name], self._stepping.steps
        [series], settings = source.series, source.settings
        values, stamps = series.values, series.original_ns
        if name == "signals.reward" or name in EVENTS:
            # Each row counts in the step during which it happens, so that no reward or event is lost.
            starts = np.searchsorted(resample.last_before(self.grid, self._times[:steps]), np.arange(len(self.grid)))
            values, stamps = self._corrected(source, values[:steps]), stamps[np.minimum(starts, steps - 1)]
            return (_gathered(name, values, starts) if self._is_resampled else values), stamps
        if not self._is_resampled and not self._latencies[name]:
            return self._corrected(source, values), stamps
        grid = np.append(self.grid, self._times[steps : len(values)])
        if isinstance(settings, CameraMapping):
            return source.at(grid)[:2]
        sampled, stamps, _ = replace(source, series=_without_gaps(series, source.quaternions)).at(grid)
        for first in source.quaternions:
            sampled[:, first : first + 4] = resample.with_continuous_signs(sampled[:, first : first + 4])
        sampled[:, ~np.isfinite(values).any(axis=0)] = np.nan if sampled.dtype.kind == "f" else 0
        keeps_dtype = values.dtype.kind == "f" or not (_changes(source) or settings.resample == "linear")
        return sampled.astype(values.dtype) if keeps_dtype else sampled, stamps

    @staticmethod
    def _corrected(source: AlignedSignal, values: Array) -> Array:
        if not _changes(source):
            return values
        return source.corrected(values.astype(float)).astype(values.dtype if values.dtype.kind == "f" else float)

    def facts(self, episode: Episode, reasons: list[str]) -> dict[str, Any]:
        """`reasons` say why it is only a piece."""
        duration_s = float(len(episode) / self._profile.rate)
        too_short = [f"it lasts {duration_s:.2f} s, under the least of 1 s"] if reasons and duration_s < 1 else []
        return {
            **defects_in(self._defects, episode.time_ns - self.first_stamp_ns),
            "start_ns": int(episode.time_ns[0]),
            "recorded_ns": None,
            "steps": len(episode),
            "duration_s": duration_s,
            "status": "rejected" if self._wrong or too_short else "ok",
            "partial": bool(reasons),
            "reason": "; ".join(self._wrong[:1] + too_short + reasons) or None,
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


def _changes(source: AlignedSignal) -> bool:
    moved = source.joint_offsets is not None and bool(source.joint_offsets.any())
    return moved or (
        isinstance(source.settings, NumberMapping) and bool(source.settings.scale or source.settings.offset)
    )


def _without_gaps(series: Series, quaternions: tuple[int, ...]) -> list[Series]:
    """Between steps, a NaN is a missing sample of its own column, and an unset rotation of all four."""
    valid = np.isfinite(series.values)
    for rotation in (slice(first, first + 4) for first in quaternions):
        valid[:, rotation] = np.c_[valid[:, rotation].all(axis=1) & series.values[:, rotation].any(axis=1)]
    if valid.all():
        return [series]
    patterns, numbers = np.unique(valid, axis=1, return_inverse=True)
    groups = [(rows, np.flatnonzero(numbers.ravel() == number)) for number, rows in enumerate(patterns.T) if rows.any()]
    return [
        replace(series, columns=tuple(columns.tolist()), values=series.values[:, columns]).take(rows)
        for rows, columns in groups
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
