"""One computer's clock, as its stamps and the recorder's log times show it."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bagmill.align.envelope import SHARED_NS, Envelope, fit_envelope, steady_envelope
from bagmill.align.stamps import JUMP_NS, MAX_DRIFT, ClockStep, find_steps
from bagmill.model.episode import Times
from bagmill.model.units import SECOND

_DAY_NS = 86_400 * SECOND


class Jump(NamedTuple):
    """The last moment before a clock jumped and the first after it."""

    before_ns: int
    after_ns: int
    size_ns: int


@dataclass(frozen=True)
class Stretch:
    """A stretch of the clock between two of its steps."""

    from_log_ns: int
    from_ns: int
    shift_ns: int  # added to a stamp, it gives a time that runs on evenly across the steps
    lag: Envelope


@dataclass(frozen=True)
class Clock:
    """A computer's clock. Its *times* are its stamps with the clock's steps taken out."""

    stretches: tuple[Stretch, ...]
    jumps: tuple[Jump, ...]
    is_recorders: bool = False

    @classmethod
    def of(cls, log: Times, stamp: Times, *, camera: bool) -> tuple["Clock", Times]:
        """The clock behind these stamps, and each sample's time on it."""
        steps = [step for step in find_steps(log, stamp) if not _is_pause(step, log, stamp)]
        edges = [0, *(step.row for step in steps), len(log)]
        lags = [_envelope(log[a:b], stamp[a:b], camera=camera) for a, b in pairwise(edges)]
        stretches, jumps, times = (
            [Stretch(int(log[0]), int(stamp[0]), 0, lags[0])],
            [],
            stamp.copy() if steps else stamp,
        )
        for step, lag, end in zip(steps, lags[1:], edges[2:], strict=True):
            index, last = step.row, stretches[-1]
            at = log[index : index + 1]
            shift = last.shift_ns + (int(last.lag.to_stamp(at)[0] - lag.to_stamp(at)[0]) if step.in_stamps else 0)
            shift = max(shift, int(times[index - 1] - stamp[index]) + 1)
            times[index:end] = stamp[index:end] + shift
            middle = int(log[index - 1] + (log[index] - log[index - 1] + 1) // 2)
            stretches.append(Stretch(middle, int(times[index]), shift, lag))
            if abs(step.lag_change_ns) > JUMP_NS:
                size = -step.lag_change_ns if step.in_stamps else step.lag_change_ns
                jumps.append(Jump(int(times[index - 1]), int(times[index]), size))
        return cls(tuple(stretches), tuple(jumps)), times

    @property
    def is_simulated(self) -> bool:
        return any(stretch.lag.kind == "uneven" or abs(stretch.lag.drift) > 2 * MAX_DRIFT for stretch in self.stretches)

    @property
    def is_far_from_log(self) -> bool:
        return all(abs(stretch.lag.lag_ns) > _DAY_NS for stretch in self.stretches)

    def from_log(self, log: Times) -> Times:
        if len(self.stretches) == 1:
            return self.stretches[0].lag.to_stamp(log)
        times = np.empty_like(log)
        chosen = self._at_log(log)
        for number in np.unique(chosen).tolist():
            stretch, rows = self.stretches[number], chosen == number
            times[rows] = stretch.lag.to_stamp(log[rows]) + stretch.shift_ns
        return times

    def to_log(self, times: Times) -> Times:
        log = np.empty_like(times)
        chosen = self._at_time(times)
        for number in np.unique(chosen).tolist():
            stretch, rows = self.stretches[number], chosen == number
            log[rows] = stretch.lag.to_log(times[rows] - stretch.shift_ns)
        return log

    def to_stamp(self, time_ns: int) -> int:
        return time_ns - self.stretches[int(self._at_time(np.array([time_ns]))[0])].shift_ns

    def times_of(self, log: Times, stamp: Times) -> Times:
        """The times on this clock of another publisher's samples."""
        if len(self.stretches) == 1:
            return stamp
        shifts = np.array([stretch.shift_ns for stretch in self.stretches])
        starts = np.array([stretch.from_log_ns for stretch in self.stretches])
        chosen, arrived = self._at_log(log), self.from_log(log)
        usual = np.sort(arrived - stamp - shifts[chosen])[len(log) // 2]

        def misfit(choice: Times) -> Times:
            return np.asarray(abs(arrived - stamp - shifts[choice] - usual))

        # A sample that was on its way while the clock stepped has its stamp from the other side.
        for other in (np.maximum(chosen - 1, 0), np.minimum(chosen + 1, len(shifts) - 1)):
            near = abs(log - starts[np.maximum(chosen, other)]) < SECOND
            chosen = np.where(near & (misfit(other) < misfit(chosen)), other, chosen)
        return np.asarray(stamp + shifts[chosen])

    def settled(self, least_ns: int, *, is_recorders: bool | None) -> "Clock":
        """The final mapping to log time, given how far the promptest publisher's lag lies below the envelope.

        Unless the profile says whether it is the recorder's clock, its lag does.
        """
        lags = [stretch.lag.raised(least_ns) for stretch in self.stretches]
        seems = [lag.kind == "steady" and 0 <= lag.lag_ns < SHARED_NS for lag in lags]
        recorders = seems if is_recorders is None else [is_recorders] * len(lags)
        # While this was the recorder's clock, its lag was all transport delay, which a step does not change.
        delay = next((lag.lag_ns for lag, is_shared in zip(lags, recorders, strict=True) if is_shared), 0)
        stretches = (
            replace(stretch, lag=lag.raised(-delay)) for stretch, lag in zip(self.stretches, lags, strict=True)
        )
        return Clock(tuple(stretches), self.jumps, any(recorders))

    def _at_log(self, log: Times) -> Times:
        return np.searchsorted(
            np.array([stretch.from_log_ns for stretch in self.stretches[1:]], np.int64), log, "right"
        )

    def _at_time(self, times: Times) -> Times:
        return np.searchsorted(np.array([stretch.from_ns for stretch in self.stretches[1:]], np.int64), times, "right")


def is_queueing(lag: Envelope) -> bool:
    """Whether a camera's lag changes in a way that no clock does, so that its stamps are right."""
    return lag.kind == "uneven" or abs(lag.drift) > MAX_DRIFT


def _envelope(log: Times, stamp: Times, *, camera: bool) -> Envelope:
    lag = fit_envelope(log, stamp)
    return steady_envelope(log, stamp) if camera and is_queueing(lag) else lag


def _is_pause(step: ClockStep, log: Times, stamp: Times) -> bool:
    """Whether a step is a simulator's pause: the stamps run on evenly, far from the wall clock before and after."""
    rows = slice(step.row - 1, step.row + 1)
    return not step.in_stamps and int(abs(log[rows] - stamp[rows]).min()) > _DAY_NS > step.lag_change_ns
