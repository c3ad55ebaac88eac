"""A signal's valid samples in time order."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bagmill.align.bad_readings import Quantity, bad_readings, may_have_bad_readings
from bagmill.align.extents import Extents
from bagmill.align.stamps import period_of, rate_of
from bagmill.align.timeline import TimedTrack
from bagmill.model.episode import Array, Times
from bagmill.readers.signal import Signal
from bagmill.spool import blocks, rows_of

_MOST_COMPARED = 2048


@dataclass(frozen=True)
class Series:
    """Columns that were sampled together. Times rise strictly."""

    columns: tuple[int, ...]
    time_ns: Times
    original_ns: Times
    log_ns: Times
    values: Array
    publishers: Times | None = None  # where several tracks were merged, the number of each sample's track
    planned_until_ns: int | None = None  # for setpoints from plans, which run ahead: when the last plan arrived
    derivatives: Array | None = None  # for those setpoints: (samples, 2, columns), and NaN where a point gives none

    @property
    def last_ns(self) -> int:
        return int(self.time_ns[-1]) if self.planned_until_ns is None else self.planned_until_ns

    @cached_property
    def extents(self) -> Extents:
        return Extents.of(self.values)

    @cached_property
    def usual_changes(self) -> Array:
        """Each column's usual change from one sample to the next.

        A change of sign or across the whole range counts as small.
        """
        rows = np.arange(0, len(self.values) - 1, len(self.values) // _MOST_COMPARED + 1)
        before, after = (rows_of(self.values, chosen).astype(float) for chosen in (rows, rows + 1))
        changes = np.min([abs(after - before), abs(after + before), self.extents.ranges - abs(after - before)], axis=0)
        usual, is_new = np.median(changes, axis=0), after != before
        # A slow sensor's reading is sent again until its next, so its ordinary motion comes in stairs.
        for column in np.flatnonzero((usual == 0) & (is_new.mean(axis=0) > 0.02)):
            if len(np.unique(after[:, column])) > 7:
                usual[column] = np.median(abs(after - before)[is_new[:, column], column])
        return np.asarray(usual)

    @cached_property
    def rate_hz(self) -> float | None:
        return rate_of(self.time_ns if self.planned_until_ns is None else np.unique(self.log_ns))

    @cached_property
    def period_ns(self) -> int:
        return period_of(self.time_ns)

    def take(self, rows: Array | slice) -> "Series":
        return replace(
            self,
            time_ns=self.time_ns[rows],
            original_ns=self.original_ns[rows],
            log_ns=self.log_ns[rows],
            values=self.values[rows],
            publishers=None if self.publishers is None else self.publishers[rows],
        )


def split_into_series(
    signal: Signal, tracks: list[TimedTrack], latency_ns: int, quantity: Quantity
) -> tuple[list[Series], int]:
    """Merge a signal's publishers into series, and count the bad readings.

    A bad reading is a missing sample of its own joint.
    """
    if len(tracks) == 1:
        [timed] = tracks
        time_ns = timed.time_ns - latency_ns if latency_ns else timed.time_ns
        whole = Series(timed.track.columns, time_ns, timed.original_ns, timed.track.log_ns, timed.track.values)
        if _is_clean(whole, signal, quantity):
            return [whole], 0
    valid = [
        _with_whole_poses(~bad_readings(part.track.values, part.time_ns, quantity), part, signal.quaternions)
        for part in tracks
    ]
    together: dict[tuple[bytes | None, ...], list[int]] = defaultdict(list)
    for column in range(len(signal.names)):
        pattern = tuple(
            np.packbits(mask[:, part.track.columns.index(column)]).tobytes() if column in part.track.columns else None
            for part, mask in zip(tracks, valid, strict=True)
        )
        together[pattern].append(column)
    series = []
    for columns in together.values():
        parts = []
        for number, (timed, mask) in enumerate(zip(tracks, valid, strict=True)):
            if columns[0] in timed.track.columns:
                taken = [timed.track.columns.index(column) for column in columns]
                publisher = np.full(len(timed.time_ns), number, np.int32)
                arrays = timed.time_ns, timed.original_ns, timed.track.log_ns, timed.track.values[:, taken], publisher
                rows = mask[:, taken[0]]
                parts.append(arrays if rows.all() else tuple(array[rows] for array in arrays))
        if sum(len(part[0]) for part in parts):
            time, original, log, values, publishers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
            merged = Series(tuple(columns), time - latency_ns, original, log, values, publishers if parts[1:] else None)
            series.append(merged if np.all(time[1:] > time[:-1]) else _in_order(merged, quantity))
    return series, sum(int(np.count_nonzero(~mask.all(axis=1))) for mask in valid)


def _is_clean(series: Series, signal: Signal, quantity: Quantity) -> bool:
    """Whether a track can serve as a series as it is, with no copy."""
    columns, times = series.columns, series.time_ns
    if not len(times) or list(columns) != sorted(columns) or not np.all(times[1:] > times[:-1]):
        return False
    if may_have_bad_readings(series.extents, quantity) and bad_readings(series.values, times, quantity).any():
        return False
    rotations = [columns.index(first) for first in signal.quaternions if first in columns]
    return all(block[:, n : n + 4].any(axis=1).all() for n in rotations for _, block in blocks(series.values))


def _with_whole_poses(valid: Array, timed: TimedTrack, quaternions: tuple[int, ...]) -> Array:
    columns = timed.track.columns
    for first in quaternions:
        if first in columns:
            rotation = [columns.index(first + axis) for axis in range(4)]
            pose = [place for place, column in enumerate(columns) if first - 3 <= column < first + 4]
            # Half a pose is no pose, and ROS 1 leaves an unset quaternion at zero.
            is_set = timed.track.values[:, rotation].any(axis=1, keepdims=True)
            valid[:, pose] = valid[:, pose].all(axis=1, keepdims=True) & is_set
    return valid


def _in_order(series: Series, quantity: Quantity) -> Series:
    """Of samples at one time, the last to arrive holds.

    Where merged topics again and again give different values for one time, the others stay too, a nanosecond before
    it, so that their disagreement is seen.
    """
    series = series.take(np.lexsort((series.log_ns, series.time_ns)))
    is_last = np.append(np.diff(series.time_ns) > 0, True)
    differs = np.append((series.values[1:] != series.values[:-1]).any(axis=1), True)
    if series.publishers is None or quantity == "other" or np.count_nonzero(differs & ~is_last) < 3:
        return series.take(is_last)
    series = series.take(is_last | differs)
    order = np.arange(len(series.time_ns))
    return replace(series, time_ns=np.minimum.accumulate((series.time_ns - order)[::-1])[::-1] + order)
