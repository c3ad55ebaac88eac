"""The grid for signals that have clocks: steps at the profile's rate, wherever every signal can be trusted."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bagmill.align.clocked_signals import ClockedSignals
from bagmill.align.coverage import TrustedInterval, find_coverage
from bagmill.align.defects import defects_in
from bagmill.align.demonstrations import Demonstration, marked
from bagmill.align.grid import GridPiece, Samples, check_steps, row_positions, spare_steps, step_times, with_end
from bagmill.align.motion import Motion
from bagmill.align.topic_labels import labels_of
from bagmill.model.episode import Episode, Times
from bagmill.model.facts import Trim
from bagmill.model.units import SECOND
from bagmill.project.calibration import Corrections
from bagmill.project.profile import Profile
from bagmill.readers.reading import Reading

TOLERATED_LOSS_NS = SECOND


class ClockGrid:
    is_stepped = False

    def __init__(self, reading: Reading, profile: Profile, corrections: Corrections) -> None:
        self._reading, self._profile = reading, profile
        self._clocked = clocked = ClockedSignals(reading, profile, corrections)
        self.signals, self.flags, self._timeline = clocked.signals, clocked.flags, clocked.timeline
        self.timings = clocked.timings()
        self._coverage = find_coverage(clocked.measured, clocked.actions, clocked.timeline, reading.losses, profile)
        check_steps(sum(interval.end_ns - interval.start_ns for interval in self._coverage.intervals), profile.rate)
        if self._coverage.awaited_ns > TOLERATED_LOSS_NS:
            self.flags.add("awaited_command")
        self._interval_ends = [interval.end_ns for interval in self._coverage.intervals]

    def cuts(self, assemble: Callable[[Samples], Episode]) -> Iterator[GridPiece]:
        settings, coverage, reports = self._profile.episodes, self._coverage, self._clocked.reports()
        motion = Motion(self._clocked.state, coverage, settings) if settings.trim or settings.by == "idle" else None
        if settings.by == "topic":
            demonstrations = marked(settings, reports, coverage.last_ns)
        elif settings.by == "idle" and motion:
            demonstrations = motion.between_pauses()
        else:
            demonstrations = [Demonstration(coverage.first_ns, coverage.last_ns)]
        for whole, labels in zip(demonstrations, labels_of(reports, demonstrations), strict=True):
            kept = motion.trimmed(whole) if motion and settings.by != "idle" else whole
            grids = [(interval, self._steps_in(interval)) for interval in self._intervals_in(kept)]
            grids = [(interval, grid) for interval, grid in grids if len(grid) > spare_steps(self._profile)]
            for number, (interval, grid) in enumerate(grids):
                episode, is_last = assemble(self._clocked.at(grid)), number == len(grids) - 1
                yield self._cut(episode, grid, interval, whole, kept, labels, is_first=number == 0, is_last=is_last)
            if not grids:
                yield self._empty_cut(whole, labels)

    def _intervals_in(self, demonstration: Demonstration) -> Iterator[TrustedInterval]:
        start_ns, end_ns = demonstration.start_ns, demonstration.end_ns
        for number in range(bisect_left(self._interval_ends, start_ns), len(self._interval_ends)):
            interval = self._coverage.intervals[number]
            if interval.start_ns > end_ns:
                return
            yield replace(interval, start_ns=max(interval.start_ns, start_ns), end_ns=min(interval.end_ns, end_ns))

    def _steps_in(self, interval: TrustedInterval) -> Times:
        """The steps begin on a frame of the first camera."""
        start = interval.start_ns
        if self._reading.cameras:
            lead = self.signals[self._reading.cameras[0].signal]
            frames = lead.series[0].time_ns
            if not lead.mapping.on_change:
                start = max(start, int(frames[min(int(np.searchsorted(frames, start)), len(frames) - 1)]))
        return step_times(start, interval.end_ns, self._profile.rate)

    def _cut(
        self,
        episode: Episode,
        grid: Times,
        interval: TrustedInterval,
        whole: Demonstration,
        kept: Demonstration,
        labels: dict[str, Any],
        *,
        is_first: bool,
        is_last: bool,
    ) -> GridPiece:
        """`kept` is the `whole` demonstration after trimming, and `interval` is one trusted part of that."""
        timeline, before, after = self._timeline, interval.before, interval.after
        lost_at_start = interval.start_ns - max(kept.start_ns, self._coverage.commanded_ns) if is_first else 0
        lost_at_end = kept.end_ns - interval.end_ns if is_last else 0
        # Damage with no known place may have taken anything; a file that is cut short lost only what was going on.
        is_cut_short = self._reading.is_cut and (whole.end_by is None or whole.unfinished is not None)
        is_damaged = is_cut_short or not (self._reading.is_cut or self._reading.losses)
        reasons = [
            f"{before.reason}: {lost_at_start / SECOND:.2f} s lost" * (lost_at_start > TOLERATED_LOSS_NS),
            f"{before.reason} before it" * (not is_first),
            f"{after.reason} after it" * (not is_last),
            f"{after.reason or 'its sources stopped'}: {lost_at_end / SECOND:.2f} s lost"
            * (lost_at_end > TOLERATED_LOSS_NS),
            whole.unfinished or "",
            *(f"the file is incomplete: {damage}" for damage in self._reading.damage[:3] if is_damaged),
        ]
        log_span_ns = timeline.logged_at(int(grid[0])), timeline.logged_at(int(grid[-1]))
        log_ns = timeline.robot.to_log(with_end(grid[: len(episode)], self._profile.rate))
        return GridPiece(
            episode,
            whole.opens_log_ns if is_first else before.end_log_ns or timeline.logged_at(interval.start_ns),
            log_span_ns,
            list(filter(None, reasons)),
            labels,
            start_ns=int(episode.time_ns[0]),
            log_ns=log_ns[:-1],
            positions=row_positions(log_ns, timeline.log_time.reference.log_ns) if self._reading.stepping else log_ns,
            recorded_ns=timeline.log_time.recorded(log_span_ns[0]),
            holds_end=is_last and lost_at_end <= TOLERATED_LOSS_NS and not is_cut_short and not whole.unfinished,
            continues=not is_first,
            defects=defects_in(self._clocked.defects, grid),
            cut_start=Trim(
                max(0, int(grid[0]) - whole.start_ns) / SECOND if is_first else 0.0,
                (kept.start_by if interval.start_ns == kept.start_ns else None) or before.signal or None,
            ),
            cut_end=Trim(
                max(0, whole.end_ns - int(grid[-1])) / SECOND if is_last else 0.0,
                (kept.end_by if interval.end_ns == kept.end_ns else None) or after.signal or None,
            ),
        )

    def _empty_cut(self, demonstration: Demonstration, labels: dict[str, Any]) -> GridPiece:
        """A demonstration that was lost whole still gets a row in the catalog."""
        timeline, nothing = self._timeline, np.empty(0, np.int64)
        log_span_ns = timeline.logged_at(demonstration.start_ns), timeline.logged_at(demonstration.end_ns)
        return GridPiece(
            Episode(nothing, {}, {}, {camera.signal: nothing for camera in self._reading.cameras}),
            demonstration.opens_log_ns,
            log_span_ns,
            ["at no step of it do all sources have a value"],
            labels,
            start_ns=timeline.robot.to_stamp(demonstration.start_ns),
            log_ns=nothing,
            positions=nothing,
            recorded_ns=timeline.log_time.recorded(log_span_ns[0]),
            cut_end=Trim((demonstration.end_ns - demonstration.start_ns) / SECOND),
        )
