"""Puts samples in the order in which they were logged, even where the recorder's clock stepped back."""

from dataclasses import dataclass, replace

import numpy as np

from bagmill.align.stamps import JUMP_NS, falls, period_of
from bagmill.model.episode import Times
from bagmill.readers.signal import Track


@dataclass(frozen=True)
class LogTime:
    """Log time made to rise throughout, by adding a shift to each stretch after the clock stepped back."""

    reference: Track
    starts: Times  # the row of the reference at which each later stretch begins
    shifts: Times  # one for each stretch

    @classmethod
    def of(cls, reference: Track) -> "LogTime":
        log = reference.log_ns
        starts = falls(log, JUMP_NS)
        if len(starts) and _is_only_out_of_order(log, starts) and not _lag_changes(reference, starts):
            starts = starts[:0]
        steps = log[starts - 1] - log[starts] + period_of(log)
        return cls(reference, starts, np.concatenate([[0], np.cumsum(steps)]).astype(np.int64))

    def rising(self, track: Track, *, by_stamp: bool) -> tuple[Track, Times]:
        """The track in order, with rising log times, and the log times as they were recorded."""
        log = track.log_ns + self.shifts[self._stretches(track)] if len(self.starts) else track.log_ns
        recorded, track = track.log_ns, replace(track, log_ns=log)
        if falls(log).size:
            rows = np.argsort(log, kind="stable")
            recorded, track = recorded[rows], track.take(rows)
        if by_stamp and falls(track.stamp_ns).size and track.stamp_ns.all():
            track = replace(track.take(_burst_order(track.log_ns, track.stamp_ns)), log_ns=track.log_ns)
        return track, recorded

    def jumps(self) -> list[tuple[int, int, int]]:
        """For each step back, the rising log times of the reference's samples around it, and its size."""
        before, after = self.reference.log_ns[self.starts - 1], self.reference.log_ns[self.starts]
        return list(zip(before + self.shifts[:-1], after + self.shifts[1:], after - before, strict=True))

    def recorded(self, rising_ns: int) -> int:
        begins = self.reference.log_ns[self.starts] + self.shifts[1:]
        return rising_ns - int(self.shifts[np.searchsorted(begins, rising_ns, side="right")])

    def _stretches(self, track: Track) -> Times:
        steps_back = falls(track.log_ns, JUMP_NS)
        if len(steps_back) == len(self.starts):
            return np.searchsorted(steps_back, np.arange(len(track.log_ns)), side="right")
        # A sparse track may not show the step, so its samples go with their neighbours in the file.
        order, log = self.reference.order, self.reference.log_ns
        after = np.minimum(np.searchsorted(order, track.order), len(order) - 1)
        before = np.maximum(after - 1, 0)
        nearer = np.where(abs(log[before] - track.log_ns) <= abs(log[after] - track.log_ns), before, after)
        return np.searchsorted(self.starts, nearer, side="right")


def _is_only_out_of_order(log: Times, starts: Times) -> bool:
    """Whether log time steps back only because chunks are out of order.

    Once sorted, such chunks meet end to end and cover no time twice.
    """
    if len(log) < 10 * len(starts):
        return True
    rows = np.argsort(log, kind="stable")
    seams = np.flatnonzero(np.diff(np.searchsorted(starts, rows, side="right")))
    holes = np.count_nonzero(np.diff(log) > JUMP_NS)
    meet = np.any(np.diff(log[rows])[seams] < max(JUMP_NS, 4 * period_of(log)))
    return bool(meet and len(seams) <= 2 * (len(starts) + holes))


def _burst_order(log: Times, stamp: Times) -> Times:
    """The rows in true order. Messages that were held up and then logged together are ordered by their stamps."""
    usual = min(period_of(np.sort(stamp)), int(log[-1] - log[0]) // len(log))  # a simulator may run fast
    bursts = np.cumsum(np.diff(log, prepend=log[0]) >= usual // 2)
    return np.lexsort((stamp, bursts))


def _lag_changes(track: Track, starts: Times) -> bool:
    lag = track.log_ns - track.stamp_ns
    stamped = (track.stamp_ns[starts] != 0) & (track.stamp_ns[starts - 1] != 0)
    stamps_go_on = track.stamp_ns[starts] > track.stamp_ns[starts - 1]
    return bool(np.any(stamped & stamps_go_on & (lag[starts] < lag[starts - 1] - JUMP_NS)))
