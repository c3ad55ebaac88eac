"""Spreads samples that were held up on their way, and so were stamped, or logged, together on arrival."""

from dataclasses import replace

import numpy as np

from bagmill.align.series import Series
from bagmill.align.stamps import falls, sample_runs
from bagmill.align.timeline import TimedTrack
from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.spool import neighbours, rows_of

_LONGEST_CYCLE_NS = SECOND * 11 // 10  # a longer silence says nothing of the pace
_CLOSE = 0.25  # samples closer than this share of the mean period belong to one burst
_JITTER_NS = SECOND // 250
_MOST_COMPARED = 10_000


def spread_bursts(timed: TimedTrack) -> TimedTrack:
    if falls(timed.time_ns).size:  # a burst's messages may be logged in any order
        rows = np.argsort(timed.time_ns, kind="stable")
        timed = TimedTrack(timed.track.take(rows), timed.time_ns[rows], timed.original_ns[rows])
    return replace(timed, time_ns=_spread(timed.time_ns, timed.track.values))


def spread_again(series: Series) -> Series:
    """Spread bursts that a second publisher's bad readings hid until they were dropped."""
    return replace(series, time_ns=_spread(series.time_ns, series.values)) if series.publishers is None else series


def _spread(time_ns: Times, values: Array) -> Times:
    """Even times for the samples of each burst.

    The last is the freshest, and the others were taken evenly since the burst before.
    """
    if len(time_ns) < 12:
        return time_ns
    usual = np.diff(sample_runs(time_ns))
    period = float(usual[usual < _LONGEST_CYCLE_NS].sum()) / usual.size
    if period <= 0 or all(np.diff(part).min() >= _CLOSE * period for _, [part] in neighbours(time_ns)):
        return time_ns
    intervals = np.diff(time_ns)
    is_close = intervals < _CLOSE * period
    if not _are_successive(values, is_close):
        return time_ns
    lasts = np.flatnonzero(np.append(~is_close, True))
    counts, waits = np.diff(lasts, prepend=-1), np.diff(time_ns[lasts], prepend=time_ns[lasts[0]])
    if is_close.mean() > 0.5 and len(lasts) > 2:
        period = float(np.median(waits[1:] / counts[1:]))
    # A wait that is too long for its samples has lost some, and stays a gap.
    spacing = np.where((waits > 0) & (waits < 1.5 * period * counts), waits / counts, period)
    ahead = np.repeat(lasts, counts) - np.arange(len(time_ns))
    spread = np.repeat(time_ns[lasts], counts) - (ahead * np.repeat(spacing, counts)).round().astype(np.int64)
    is_short = (waits - period * counts > max(1.5 * period, _JITTER_NS)) & (is_close.mean() > 0.5 and len(lasts) > 2)
    for last, count in zip(lasts[is_short].tolist(), counts[is_short].tolist(), strict=True):
        first, kept = last - count + 1, _before_loss(values, last - count, last)
        paced = (np.arange(1, count + 1) * period).round().astype(np.int64)
        spread[first : last + 1] = np.r_[time_ns[first - 1] + paced[:kept], time_ns[last] - paced[-1] + paced[kept:]]
    return np.asarray(np.minimum(spread, time_ns))


def _before_loss(values: Array, previous: int, last: int) -> int:
    """How many of a short burst's samples come before the lost ones, which were where the values leap."""
    rows = np.clip(np.arange(previous - 1, last + 3), 0, len(values) - 1)
    changes = np.nan_to_num(abs(np.diff(rows_of(values, rows).astype(float), axis=0))).sum(axis=1)
    excess = changes[1:-1] - 2 * np.maximum(changes[:-2], changes[2:])
    # Without a leap nothing is lost in between, as when the sender stopped before its last burst was full.
    return int(excess.argmax()) if excess.max() > 0 else last - previous


def _are_successive(values: Array, is_close: Array) -> bool:
    """Whether the values move on within a burst as they do between two.

    Copies of one sample do not move. The samples of two publishers move too far, and then back.
    """
    close, apart = (np.flatnonzero(mask[1:-1]) + 1 for mask in (is_close, ~is_close))
    if not len(close):
        return False
    close, apart = (rows[:: len(rows) // _MOST_COMPARED + 1] for rows in (close, apart))

    def changes(rows: Times, reach: int) -> Array:
        with np.errstate(all="ignore"):
            distances = abs(rows_of(values, rows + reach).astype(float) - rows_of(values, rows)).sum(axis=1)
        return np.asarray(np.nan_to_num(distances))

    within, across = (
        np.quantile(distances, 0.75)
        for distances in (changes(close, 1), np.minimum(changes(close - 1, 2), changes(close, 2)))
    )
    return bool(2 * across > within > 0.4 * (np.quantile(changes(apart, 1), 0.75) if len(apart) else 0))
