"""A source's valid samples in time order."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bagmill.align.stamps import period_of, rate_of
from bagmill.align.timeline import TimedTrack
from bagmill.episode import Array, Times
from bagmill.signals.signal import Signal
from bagmill.signals.spool import blocks


@dataclass(frozen=True)
class Series:
    """Columns that were sampled together. Times rise strictly."""

    columns: tuple[int, ...]
    time_ns: Times
    original_ns: Times
    log_ns: Times
    values: Array
    planned_until_ns: int | None = None  # for setpoints from plans, which run ahead: when the last plan arrived

    @property
    def last_ns(self) -> int:
        return int(self.time_ns[-1]) if self.planned_until_ns is None else self.planned_until_ns

    @cached_property
    def extent(self) -> Array:
        """The largest magnitude in each column."""
        extent = np.zeros(len(self.columns))
        for _, block in blocks(self.values):
            extent = np.maximum(extent, abs(np.ascontiguousarray(block.T, float)).max(axis=1))
        return extent

    @cached_property
    def rate_hz(self) -> float | None:
        return rate_of(self.time_ns if self.planned_until_ns is None else np.unique(self.log_ns))

    @cached_property
    def period_ns(self) -> int:
        return period_of(self.time_ns)


def split_into_series(signal: Signal, tracks: list[TimedTrack], latency_ns: int) -> tuple[list[Series], int]:
    """Merge the publishers. A NaN is a missing sample of its own joint; returns how many there were too."""
    if len(tracks) == 1 and _is_clean(tracks[0], signal):
        [timed] = tracks
        time_ns = timed.time_ns - latency_ns if latency_ns else timed.time_ns
        return [Series(timed.track.columns, time_ns, timed.original_ns, timed.track.log_ns, timed.track.values)], 0
    valid = [_valid(each.track.values, each.track.columns, signal.quaternions) for each in tracks]
    together: dict[tuple[bytes | None, ...], list[int]] = defaultdict(list)
    for column in range(len(signal.names)):
        pattern = tuple(
            np.packbits(mask[:, each.track.columns.index(column)]).tobytes() if column in each.track.columns else None
            for each, mask in zip(tracks, valid, strict=True)
        )
        together[pattern].append(column)
    series = []
    for columns in together.values():
        parts = []
        for each, mask in zip(tracks, valid, strict=True):
            if columns[0] in each.track.columns:
                taken = [each.track.columns.index(column) for column in columns]
                arrays = each.time_ns, each.original_ns, each.track.log_ns, each.track.values[:, taken]
                rows = mask[:, taken[0]]
                parts.append(arrays if rows.all() else tuple(array[rows] for array in arrays))
        if sum(len(part[0]) for part in parts):
            time, original, log, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
            kept = _last_at_each_time(time, log)
            series.append(Series(tuple(columns), time[kept] - latency_ns, original[kept], log[kept], values[kept]))
    return series, sum(int(np.count_nonzero(~mask.all(axis=1))) for mask in valid)


def _is_clean(timed: TimedTrack, signal: Signal) -> bool:
    """Whether it can serve as it is, with no copy."""
    columns, times = timed.track.columns, timed.time_ns
    if not len(times) or list(columns) != sorted(columns) or not np.all(times[1:] > times[:-1]):
        return False
    return all(_valid(block, columns, signal.quaternions).all() for _, block in blocks(timed.track.values))


def _valid(values: Array, columns: tuple[int, ...], quaternions: tuple[int, ...]) -> Array:
    valid: Array = np.isfinite(values)
    for first in quaternions:
        if first in columns:
            rotation = [columns.index(first + axis) for axis in range(4)]
            pose = [place for place, column in enumerate(columns) if first - 3 <= column < first + 4]
            # Half a pose is no pose, and ROS 1 leaves an unset quaternion at zero.
            is_set = values[:, rotation].any(axis=1, keepdims=True)
            valid[:, pose] = valid[:, pose].all(axis=1, keepdims=True) & is_set
    return valid


def _last_at_each_time(time: Times, log: Times) -> Array | slice:
    if np.all(time[1:] > time[:-1]):
        return slice(None)
    rows = np.lexsort((log, time))
    last: Array = rows[np.append(time[rows][1:] > time[rows][:-1], True)]
    return last
