"""Puts samples in the order in which they were logged, even where the recorder's clock stepped back."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bagmill.align.stamps import JUMP_NS, period_of
from bagmill.episode import Times
from bagmill.signals.signal import Track


@dataclass(frozen=True)
class LogTime:
    """Log time made to rise throughout, by adding a shift to each stretch after the clock stepped back."""

    reference: Track
    starts: Times  # the reference's first sample in each later stretch
    shifts: Times  # for every stretch

    @classmethod
    def of(cls, reference: Track) -> "LogTime":
        log = reference.log_ns
        starts = _steps_back(log)
        spans = sorted((part.min(), part.max()) for part in np.split(log, starts))
        overlap = any(later[0] < earlier[1] - JUMP_NS for earlier, later in pairwise(spans))
        # Chunks out of order also step back, but they fill each other's holes and leave the lag as it was.
        if not (overlap and _covers_twice(log, starts)) and not _lag_changes(reference, starts):
            starts = starts[:0]
        steps = log[starts - 1] - log[starts] + period_of(log)
        return cls(reference, starts, np.concatenate([[0], np.cumsum(steps)]).astype(np.int64))

    def rising(self, track: Track) -> tuple[Track, Times]:
        """The track in order, with rising log times, and the log times as they were recorded."""
        log = track.log_ns + self.shifts[self._stretches(track)] if len(self.starts) else track.log_ns
        if np.all(log[1:] >= log[:-1]):
            return replace(track, log_ns=log), track.log_ns
        rows = np.argsort(log, kind="stable")
        return replace(track, log_ns=log).take(rows), track.log_ns[rows]

    def recorded(self, rising_ns: int) -> int:
        begins = self.reference.log_ns[self.starts] + self.shifts[1:]
        return rising_ns - int(self.shifts[np.searchsorted(begins, rising_ns, side="right")])

    def _stretches(self, track: Track) -> Times:
        own = _steps_back(track.log_ns)
        if len(own) == len(self.starts):
            return np.searchsorted(own, np.arange(len(track.log_ns)), side="right")
        # A sparse track may not show the step, so its samples go with their neighbours in the file.
        order, log = self.reference.order, self.reference.log_ns
        after = np.minimum(np.searchsorted(order, track.order), len(order) - 1)
        before = np.maximum(after - 1, 0)
        nearer = np.where(abs(log[before] - track.log_ns) <= abs(log[after] - track.log_ns), before, after)
        return np.searchsorted(self.starts, nearer, side="right")


def _steps_back(log: Times) -> Times:
    return np.flatnonzero(np.diff(log) < -JUMP_NS) + 1


def _covers_twice(log: Times, starts: Times) -> bool:
    """Whether the stretches' samples mingle, once sorted."""
    stretch = np.searchsorted(starts, np.arange(len(log)), side="right")
    changes = np.count_nonzero(np.diff(stretch[np.argsort(log, kind="stable")]))
    holes = np.count_nonzero(np.diff(log) > JUMP_NS)
    return bool(changes > 2 * (len(starts) + holes) and len(log) > 10 * len(starts))


def _lag_changes(track: Track, starts: Times) -> bool:
    lag = track.log_ns - track.stamp_ns
    stamped = (track.stamp_ns[starts] != 0) & (track.stamp_ns[starts - 1] != 0)
    stamps_go_on = track.stamp_ns[starts] > track.stamp_ns[starts - 1]
    return bool(np.any(stamped & stamps_go_on & (lag[starts] < lag[starts - 1] - JUMP_NS)))
