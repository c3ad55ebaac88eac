"""Stamps from a clock that ticks more slowly than samples come, as a simulator's /clock does at 10 Hz."""

import numpy as np

from bagmill.align.stamps import has_stamps, period_of
from bagmill.model.episode import Times
from bagmill.model.units import MILLISECOND
from bagmill.readers.signal import Track

_EXAMINED = 100_000  # samples
_RECALLED = 4  # ticks
_COARSE_NS = 40 * MILLISECOND


def is_coarse(track: Track, *, logs_ticks: bool) -> bool:
    """Whether new values come under an old stamp at many ticks. A stamp that sticks does so once, and for long."""
    stamp = track.stamp_ns[:_EXAMINED]
    repeats = stamp[1:] == stamp[:-1]
    if not (repeats.any() and has_stamps(stamp)):
        return False
    log, values = track.log_ns[:_EXAMINED], np.nan_to_num(track.values[:_EXAMINED])
    changes, tick = (values[1:] != values[:-1]).any(axis=1), np.cumsum(~repeats)
    # Samples that were stamped as one packet arrive together, unless the recorder reads the coarse clock too.
    apart = (np.diff(log) > (log[-1] - log[0]) / len(log) / 4) | (logs_ticks & np.isin(log[1:], stamp))
    return len(np.unique(tick[changes & repeats & apart])) > max(2, np.count_nonzero(changes & ~repeats) / 4)


def skips_ticks(track: Track) -> bool:
    """Whether samples that arrive evenly are stamped a varying number of ticks apart, as those of a slow camera are."""
    is_new = (np.diff(track.values[:_EXAMINED], axis=0) != 0).any(axis=1)
    stamped, logged = (np.diff(times[:_EXAMINED])[is_new] for times in (track.stamp_ns, track.log_ns))
    if len(stamped) < 8 or stamped.min() < 0 or (tick := tick_of(track.stamp_ns)) < _COARSE_NS:
        return False
    is_long = stamped > stamped.min() + tick / 2
    if min(np.count_nonzero(is_long), np.count_nonzero(~is_long)) < 2:
        return False
    # After a dropped frame, the next arrives later too.
    return bool(np.median(logged[is_long]) < np.median(logged[~is_long]) * (1 + 0.3 * tick / stamped.mean()))


def tick_of(stamp: Times) -> int:
    """The longest time of which nearly all intervals are multiples, or 0."""
    intervals = np.diff(stamp[:_EXAMINED])
    if not len(intervals := intervals[intervals > 0]):
        return 0
    for tick in np.quantile(intervals, 0.05, method="lower") / np.arange(1, 6):
        if (abs(intervals / tick - np.rint(intervals / tick)) < 0.02).mean() > 0.9:
            return round(float(tick))
    return 0


def is_on(ticks: Times, stamp: Times) -> bool:
    """Whether these stamps were read from the clock that gave `ticks`."""
    if not len(ticks):
        return False
    # Times are nearly in order, so this takes a tenth as long as `np.isin`.
    ticks, stamp = np.sort(ticks[:_EXAMINED], kind="stable"), stamp[:_EXAMINED]
    return bool((ticks.take(np.searchsorted(ticks, stamp), mode="clip") == stamp).mean() > 0.5)


def spread(stamp: Times) -> Times:
    """Stamps that spread the samples of each tick evenly over it.

    Log times cannot place them, since they may be as coarse.
    """
    firsts = np.flatnonzero(np.append(True, stamp[1:] != stamp[:-1]))
    ticks, counts = stamp[firsts], np.diff(firsts, append=len(stamp))
    lengths = np.diff(ticks, append=ticks[-1])
    is_followed = (lengths > 0) & (lengths < 1.5 * period_of(stamp))
    # At the start, and after a gap or a reset, only the end of a tick was seen.
    is_first = is_followed & ~np.append(False, is_followed[:-1])
    if not (is_whole := is_followed & ~is_first).any():
        return stamp
    period = lengths[is_whole].sum() / counts[is_whole].sum()
    late = np.where(is_first, np.maximum(lengths - counts * period, 0), 0)
    # Where the rates are not multiples, the earlier ticks show how late in its tick the first sample comes.
    for back in range(1, _RECALLED):
        shown = (firsts[back:] - firsts[:-back]) * period - (ticks[back:] - ticks[:-back])
        late[back:] = np.maximum(late[back:], np.where(shown < np.minimum(period, lengths[back:]), shown, 0))
    even = np.where(lengths > 0, (lengths - late + np.append(late[1:], 0)) / counts, period)
    spacing = np.where(is_followed, even, np.minimum(even, period))
    place = np.arange(len(stamp)) - np.repeat(firsts, counts)
    within = np.repeat(late, counts) + place * np.repeat(spacing, counts)
    return np.where(stamp, stamp + within.round().astype(np.int64), 0)
