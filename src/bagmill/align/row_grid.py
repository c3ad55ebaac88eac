"""The grid for data that is already in steps: its rows, resampled only if the profile asks for another rate."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bagmill.align import resample
from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.annotations import HeldAnnotation, held_annotation
from bagmill.align.bad_readings import Quantity, quantity_of
from bagmill.align.branches import check_present, whole_part
from bagmill.align.command_kinds import Evidence
from bagmill.align.defects import defects_in
from bagmill.align.grid import GridPiece, Samples, row_positions, spare_steps, step_ns, step_times, with_end
from bagmill.align.offsets import joint_offsets, latencies_s
from bagmill.align.rivals import rival_publishers
from bagmill.align.row_annotations import RowAnnotations
from bagmill.align.row_deltas import summed_deltas
from bagmill.align.row_values import UnknownValueError, mended
from bagmill.align.series import Series
from bagmill.errors import CaptureError, listed
from bagmill.model.episode import Array, Episode, Times
from bagmill.model.facts import SignalTiming
from bagmill.model.meanings import meanings_of
from bagmill.model.units import SECOND, to_ns
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping, part_of
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading
from bagmill.readers.signal import Track
from bagmill.readers.stepping import STALL, Stepping

_SAME_RATE, _SAME_MEASURED_RATE = 1e-4, 0.05
_MOST_LOST_FRAMES = 0.05  # the share of a camera's frames; encoders often lose the last one or two
_MOST_REPEATS = 2  # how many frames away a stand-in may be
_LONGEST_STALL, _LONGEST_BLEND = 8, 4  # in steps: where rows are kept as they are, and where they are resampled
_ROUNDING_NS = 100_000  # by which a float32 timestamp may miss its step
EVENTS = ("signals.terminated", "signals.truncated", "signals.success", "signals.fail")


class _Stall(NamedTuple):
    """Two rows that lie so far apart that the episode is split between them."""

    first_step: int  # the first step after the earlier row
    end_step: int  # the first step at or after the later row
    reason: str


class RowGrid:
    is_stepped = True

    def __init__(self, reading: Reading, stepping: Stepping, profile: Profile, corrections: Corrections) -> None:
        self._reading, self._stepping, self._profile = reading, stepping, profile
        tolerance = _SAME_MEASURED_RATE if stepping.fps_is_measured else _SAME_RATE
        self._is_resampled = stepping.fps is not None and abs(stepping.fps / profile.fps - 1) > tolerance
        self._rate = Fraction(stepping.fps or 0).limit_denominator(10_000) if self._is_resampled else profile.rate
        # The time of each row, and of a final observation.
        self._times = step_times(0, int((stepping.steps + 1) * SECOND / self._rate), self._rate)[: stepping.steps + 1]
        self.flags = {"resampled"} if self._is_resampled else set()
        self._rejections: list[str] = []
        self._whole_rows = range(stepping.steps + 1)  # the rows in which every value is known
        if (elapsed := stepping.elapsed_ns) is not None:
            self.flags |= {"uneven_steps"} if np.diff(elapsed).max() > STALL * np.median(np.diff(elapsed)) else set()
            if self._is_resampled:
                # Rows that share a time must still be in order.
                order = np.arange(len(elapsed))
                elapsed = np.maximum.accumulate(elapsed - order) + order
                self._times = np.append(elapsed, elapsed[-1] + self._times[1])
        self._grid = step_times(0, int(self._times[-2]), profile.rate)
        self._latencies = {name: latency or 0.0 for name, latency in latencies_s(profile, corrections).items()}
        self._offsets = joint_offsets(reading.signals, reading.joints, profile, corrections)
        self.signals: dict[str, AlignedSignal] = {}
        self.timings: dict[str, SignalTiming] = {}
        self._annotations = {
            name: held for name in map(part_of, profile.annotation_topics()) if (held := self._annotation(name))
        }
        for name, mapping in profile.every_mapping():
            if isinstance(mapping, CommandMapping) and mapping.when:
                self.signals[name] = self._switched(name, mapping)
            elif mapping.topics and name not in self.timings:
                signal = self._bare(name, mapping)
                self.signals[name] = signal if signal.is_default else replace(signal, series=[self._series(signal)])
        self._first = next(signal for signal in self.signals.values() if signal.series)

    def cuts(self, assemble: Callable[[Samples], Episode]) -> Iterator[GridPiece]:
        """One piece, unless rows are missing: the steps on both sides of a stall would pass for neighbours."""
        values, stamps, whole, stalls = {}, {}, self._whole_steps(), self._stalls()
        for name in self.signals:
            values[name], stamps[name] = self._sampled(name)
        first_stamp_ns = int(self._first.series[0].original_ns[0])
        own = RowAnnotations.of(self._reading, self._profile, self._times[: self._stepping.steps], _ROUNDING_NS)
        annotations = {name: held.at(self._grid) for name, held in self._annotations.items()} | own.at(self._grid)
        if not len(episode := assemble(Samples(self._grid + first_stamp_ns, values, stamps, annotations, whole))):
            raise CaptureError("it has one row, and so no next state to take an action from. Map a recorded action.")
        # The audit of the steps finds a second track, unless resampling blurs it or a piece shows too little of it.
        blurred = [*self.signals.values()] if (self._is_resampled or stalls) and not self._rejections else []
        blurred = [signal for signal in blurred if signal.mapping.topics]  # the commands leap at each take-over
        defects = [defect for signal in blurred for defect in rival_publishers(signal, is_sampled=True)]
        labels = {
            name.removeprefix("labels."): reports.values[reports.track.values[-1, 0]]
            for name, reports in self._reading.reports.items()
            if reports.track and name.startswith("labels.")
        }
        continues = False
        for before, after in pairwise([_Stall(0, 0, ""), *stalls, _Stall(whole.stop, whole.stop, "")]):
            start = max(before.end_step, whole.start)
            end = min(len(episode), min(after.first_step, whole.stop) - spare_steps(self._profile))
            if end <= start:
                continue
            first_ns, last_ns = episode.time_ns[[start, end - 1]].tolist()
            yield GridPiece(
                episode.part(start, end),
                first_ns,
                (first_ns, last_ns),
                [f"{stall.reason} {side} it" for stall, side in ((before, "before"), (after, "after")) if stall.reason],
                labels,
                start_ns=first_ns,
                log_ns=episode.time_ns[start:end],
                positions=row_positions(with_end(self._grid[start:end], self._profile.rate), self._times),
                holds_end=not after.reason,
                continues=continues,
                rejection=next(iter(self._rejections), None),
                defects=defects_in(defects, self._grid[start:end]),
            )
            continues = True
        if not continues:
            raise CaptureError("no two of its rows follow each other with every value known. Record it again.")

    def _bare(self, name: str, mapping: NumberMapping | CameraMapping) -> AlignedSignal:
        """The signal with no samples yet. Its timing is noted."""
        signal, latency_s = self._reading.signals[name], self._latencies[name]
        timing = SignalTiming(name, float(self._rate), "steps", latency_s=latency_s, dropped=signal.dropped.total())
        self.timings[name] = timing if signal.tracks else SignalTiming(name, None)
        bare = AlignedSignal(name, mapping, signal.names, [], signal.quaternions, self._offsets.get(name))
        return replace(bare, step_ns=step_ns(self._profile.rate), is_default=signal.is_default)

    def _annotation(self, name: str) -> HeldAnnotation | None:
        said, codes = self._reading.reports[f"annotations.{name}"], np.empty(0, np.int64)
        if said.track:
            codes = said.track.values[: self._stepping.rows[said.track.topic], 0]
            if len(codes) > 1:  # one row holds for all steps
                self._check_rows(f"annotations.{name}", said.track.topic, len(codes))
        return held_annotation(name, self._profile, said.values, self._times[: len(codes)], codes)

    def _switched(self, name: str, part: CommandMapping) -> AlignedSignal:
        """Each row is taken from the branch in force before anything is mended, so the other may hold anything."""
        whole, times = whole_part(name, part, self._reading), self._times[: self._stepping.steps]
        is_then = self._annotations[part.when or ""].at(times)
        values, stamps, dtypes = np.full((len(times), len(whole.names)), np.nan), np.zeros_like(times), []
        for key, mapping in part.branches.items():
            branch, rows = self._bare(f"{name}.{key}", mapping), is_then == (key == "then")
            if rows.any():
                check_present(name, part, key, self._reading)
            if self._reading.signals[branch.name].tracks:
                own, own_stamps = self._rows(branch)
                sent = np.maximum(resample.last_before(times - to_ns(self._latencies[branch.name]), times[rows]), 0)
                own, stamps[rows] = self._corrected(branch, own)[sent], own_stamps[sent]
                dtypes.append(own.dtype)
            else:
                own = branch.per_column("default", np.nan)[None]
            values[rows] = own[:, [branch.names.index(joint) for joint in whole.names]]
        self._latencies[name] = 0.0
        values = self._mended(
            name, values, quantity_of(name, part), hold=all(way.on_change for way in part.branches.values())
        )
        values = values.astype(np.result_type(*dtypes)) if dtypes and np.isfinite(values).all() else values
        return replace(whole, series=[Series(tuple(range(len(whole.names))), times, stamps, times, values)])

    def _series(self, signal: AlignedSignal) -> Series:
        values, stamps = self._rows(signal)
        if (quantity := quantity_of(signal.name, signal.mapping)) != "other":
            values = self._mended(signal.name, values, quantity, hold=signal.mapping.on_change)
        times = self._times[: len(values)]
        return Series(tuple(range(values.shape[1])), times - to_ns(self._latencies[signal.name]), stamps, times, values)

    def _rows(self, aligned: AlignedSignal) -> tuple[Array, Times]:
        """A signal's values and stamps, as they were recorded."""
        name, mapping, signal = aligned.name, aligned.mapping, self._reading.signals[aligned.name]
        track = next((track for track in signal.tracks if len(track.columns) == len(signal.names)), None)
        if track is None:
            raise CaptureError(f"{name} finds no topic with all of {listed(signal.names)}. Give each topic a part.")
        if isinstance(mapping, CameraMapping):
            shown = self._shown(name, track)
            return track.values[shown], track.stamp_ns[shown]
        self._check_rows(name, track.topic, len(track.values))
        values = track.values[:, np.argsort(track.columns)]
        dtype = values.dtype if mapping.function else self._stepping.dtypes.get(track.topic, values.dtype)
        return values.astype(dtype, copy=False), track.stamp_ns

    def _check_rows(self, name: str, topic: str, count: int) -> None:
        if count - (steps := self._stepping.steps) not in (0, 1):
            raise CaptureError(
                f"{name} reads {topic}, which has {count} rows for {steps} steps. "
                "Choose a topic with a row for each step."
            )

    def _mended(self, name: str, values: Array, quantity: Quantity, *, hold: bool) -> Array:
        try:
            result = mended(values, self._times[: len(values)], self._reading.signals[name].names, quantity, hold=hold)
        except UnknownValueError as error:
            self._rejections.append(f"{name} {error}")
            return values
        self.flags |= set() if result.values is values or hold else {"mended_values"}
        end = self._whole_rows.stop if result.end == len(values) else min(self._whole_rows.stop, result.end)
        self._whole_rows = range(max(self._whole_rows.start, result.first), end)
        if end < self._stepping.steps and self._profile.signals:
            self._rejections.append(
                f"{name} has no value in its last row, which holds the episode's outcome. Correct it"
            )
        return result.values

    def _whole_steps(self) -> range:
        """The steps at which every value is known. The range is one longer if the final observation is known too."""
        first, end = self._whole_rows.start, self._whole_rows.stop
        last = int(np.searchsorted(self._grid, self._times[end - 1], "right")) + (end > self._stepping.steps)
        return range(int(np.searchsorted(self._grid, self._times[first])), last)

    def _shown(self, name: str, track: Track) -> Times:
        """For each row, the picture that it shows. A neighbour stands in for a picture that is lost or broken."""
        steps, count = self._stepping.steps, self._stepping.rows[track.topic]
        all_rows = self._stepping.picture_rows.get(track.topic, np.arange(count))
        rows = all_rows[self._reading.streams[name].places[track.values[:, 0], 3]]
        stride = max(1, float(np.median(np.diff(all_rows)))) if count > 1 else 1
        wanted = np.arange(steps + int(stride == 1 and abs(all_rows[-1] - steps) < 0.25))
        if (elapsed := self._stepping.elapsed_ns) is not None:  # a picture from beyond a stall is no neighbour
            stalled = np.append(0, np.cumsum(np.maximum(np.diff(elapsed) / np.median(np.diff(elapsed)) - STALL, 0)))
            rows, wanted = (places + np.interp(places, np.arange(steps), stalled) for places in (rows, wanted))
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

    def _stalls(self) -> list[_Stall]:
        elapsed, mapping = self._stepping.elapsed_ns, self._first.mapping
        if elapsed is None or mapping.on_change:
            return []
        intervals = np.diff(elapsed)
        limit = (_LONGEST_BLEND if self._is_resampled else _LONGEST_STALL) * SECOND / self._rate
        limit = max(limit, _LONGEST_BLEND * SECOND / self._profile.rate)
        return [
            _Stall(
                int(np.searchsorted(self._grid, self._times[row], "right")),
                int(np.searchsorted(self._grid, self._times[row + 1])),
                f"its rows stop for {intervals[row] / SECOND:.2f} s",
            )
            for row in np.flatnonzero(intervals > (to_ns(mapping.max_gap_s) if mapping.max_gap_s else float(limit)))
        ]

    def _sampled(self, name: str) -> tuple[Array, Times]:
        """The values and stamps for each step, with one more row if the signal has a final observation."""
        signal, steps = self.signals[name], self._stepping.steps
        if signal.is_default:
            has_final = len(self._first.series[0].values) > steps and name not in ("signals.reward", *EVENTS)
            return signal.at(np.append(self._grid, self._times[steps : steps + has_final]))[:2]
        [series], mapping = signal.series, signal.mapping
        values, stamps = series.values, series.original_ns
        if name == "signals.reward" or name in EVENTS:
            # Each row counts in the step during which it happens, so that no reward or event is lost.
            starts = np.searchsorted(resample.last_before(self._grid, self._times[:steps]), np.arange(len(self._grid)))
            values, stamps = self._corrected(signal, values[:steps]), stamps[np.minimum(starts, steps - 1)]
            return (_gathered(name, values, starts) if self._is_resampled else values), stamps
        if not self._is_resampled and not self._latencies[name]:
            return self._corrected(signal, values), stamps
        grid = np.append(self._grid, self._times[steps : len(values)])
        if isinstance(mapping, CameraMapping):
            return signal.at(grid)[:2]
        sampled, stamps, _ = replace(signal, series=_without_gaps(series, signal.quaternions)).at(grid)
        for first in signal.quaternions:
            sampled[:, first : first + 4] = resample.with_continuous_signs(sampled[:, first : first + 4])
        sampled[:, ~np.isfinite(values).any(axis=0)] = np.nan if sampled.dtype.kind == "f" else 0
        keeps_dtype = values.dtype.kind == "f" or not (_changes(signal) or mapping.resample in ("linear", "mean"))
        if self._is_resampled and isinstance(mapping, CommandMapping):
            stated, rows = meanings_of(self._reading.meanings, name, signal.names), self._corrected(signal, values)
            times, rates = (series.time_ns[:steps], grid), (float(self._rate), float(self._profile.rate))
            sums = summed_deltas(stated, mapping, rows[:steps], times, rates, lambda: self._evidence)
            for column, deltas in sums.items():
                sampled[:, column], keeps_dtype = deltas, values.dtype.kind == "f"
        return sampled.astype(values.dtype) if keeps_dtype else sampled, stamps

    @cached_property
    def _evidence(self) -> Evidence:
        measured = [
            self._corrected(signal, signal.series[0].values)[: self._stepping.steps]
            for name, signal in self.signals.items()
            if name.startswith(("state.", "observations.")) and signal.series
        ]
        return Evidence([np.hstack(measured, dtype=float)], float(self._rate))

    @staticmethod
    def _corrected(signal: AlignedSignal, values: Array) -> Array:
        if not _changes(signal):
            return values
        return signal.corrected(values.astype(float)).astype(values.dtype if values.dtype.kind == "f" else float)


def _changes(signal: AlignedSignal) -> bool:
    """Whether a scale or an offset changes the recorded values."""
    moved = signal.joint_offsets is not None and bool(signal.joint_offsets.any())
    return moved or (isinstance(signal.mapping, NumberMapping) and bool(signal.mapping.scale or signal.mapping.offset))


def _without_gaps(series: Series, quaternions: tuple[int, ...]) -> list[Series]:
    """The series split by the samples that its columns have.

    A NaN is a missing sample of its column, and an unset rotation of all four.
    """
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
