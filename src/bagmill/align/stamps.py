"""Finds what is wrong with one publisher's stamps: stray ones, and steps of its clock."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND, SECOND
from bagmill.spool import neighbours, rows_of

JUMP_NS = 250 * MILLISECOND  # a larger step splits the episode
MAX_DRIFT = 0.002  # no clock runs faster or slower than this

_LEAST_STEP_NS = 20 * MILLISECOND
_FROZEN_NS = 50 * MILLISECOND
_WINDOW_NS = SECOND // 2
_LEAST_SAMPLES = 3
_RUNS = _RUN = 256
_MOST_FITTED = 100_000


class ClockStep(NamedTuple):
    row: int  # the first sample after the step
    lag_change_ns: int
    in_stamps: bool  # otherwise the stamps ran on evenly, and log time leapt or a simulator paused


def sample_runs(times: Times) -> Times:
    """Runs of neighbours from all over a long track, one in each row, which tell as much as the whole.

    A short track is one run.
    """
    if len(times) <= 2 * _RUNS * _RUN:
        return times[None]
    firsts = np.linspace(0, len(times) - _RUN, _RUNS).astype(np.int64)
    return rows_of(times, (firsts[:, None] + np.arange(_RUN)).ravel()).reshape(_RUNS, _RUN)


def least_lag(log: Times, stamp: Times) -> int:
    return min(int((logged - stamped).min()) for _, (logged, stamped) in neighbours(log, stamp))


def falls(times: Times, by_ns: int = 0) -> Times:
    """The rows of the samples that lie more than `by_ns` before their predecessor."""
    return np.concatenate([first + 1 + np.flatnonzero(np.diff(part) < -by_ns) for first, [part] in neighbours(times)])


def period_of(times: Times) -> int:
    """The usual time between samples, or 0 if there is none."""
    intervals = np.diff(sample_runs(times)).ravel()
    intervals = intervals if intervals.min(initial=1) > 0 else intervals[intervals > 0]
    return int(np.median(intervals, overwrite_input=True)) if len(intervals) else 0


def rate_of(times: Times) -> float | None:
    """The rate between gaps, exact enough to tell 29.97 from 30, which a median of jittery intervals is not."""
    times = times[:_MOST_FITTED]
    intervals, period = np.diff(times), period_of(times)
    if not period:
        return None
    longest = max(np.split(times, np.flatnonzero(intervals >= 1.5 * period) + 1)[:1000], key=len)
    if len(longest) > max(8, len(times) // 8):
        return round(SECOND / float(np.polyfit(np.arange(len(longest)), longest - longest[0], 1)[0]), 3)
    # Where messages come in bursts, the waits between those are their pace, and no gaps.
    usual = max(period, np.quantile(intervals, 0.9, method="lower"))
    return round(SECOND / float(intervals[intervals < 8 * usual].mean()), 3)


def has_stamps(stamp: Times) -> bool:
    """Whether the stamps are usable. Stamps that are mostly zero, or were set only once, tell nothing."""
    given = stamp if stamp.all() else stamp[stamp != 0]
    return 2 * len(given) > len(stamp) and (len(given) == 1 or bool(given.min() != given.max()))


def frozen(log: Times, stamp: Times, values: Array) -> Array:
    """The samples that repeat an old stamp over new values. A paused simulator repeats its values too."""
    begins = np.append(True, stamp[1:] != stamp[:-1])
    if begins.all():
        return ~begins
    first = np.maximum.accumulate(np.where(begins, np.arange(len(stamp)), 0))
    differs = (np.nan_to_num(values) != np.nan_to_num(values[first])).any(axis=1)
    is_frozen = np.zeros(len(stamp), bool)
    is_frozen[first[differs & (log - log[first] > _FROZEN_NS) & (stamp != 0)]] = True
    return np.asarray(is_frozen[first] & ~begins)


def mend_strays(log: Times, stamp: Times) -> tuple[Times, int]:
    """Place zero and stray stamps by their log time, less the lag of the samples around them."""
    good = stamp != 0
    if good.all() and not any(_leaps(logged - stamped).size for _, (logged, stamped) in neighbours(log, stamp)):
        return stamp, 0
    lag = (log - stamp)[good]
    if len(lag) > 4 and _leaps(lag).size:
        # A stalled recorder makes lags stand out too, but leaves the stamps in order.
        good[good] = ~(_stands_out(lag) & _stands_out(stamp[good]))
    if good.all() or not good.any():
        return stamp, 0
    lag, known = (log - stamp)[good], log[good]
    after = np.minimum(np.searchsorted(known, log), len(known) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(abs(known[before] - log) < abs(known[after] - log), before, after)
    return np.where(good, stamp, log - lag[nearest]), int(np.count_nonzero(~good))


def _stands_out(values: Times) -> Array:
    windows = sliding_window_view(np.pad(values, 4, mode="reflect"), 9)
    median = np.concatenate([np.partition(part, 4)[:, 4] for part in np.array_split(windows, 1 + len(values) // 65536)])
    stray: Array = abs(values - median) > JUMP_NS
    return stray


def find_steps(log: Times, stamp: Times) -> list[ClockStep]:
    """The clock's steps: where the lag moves from one level to another, and no queue explains it."""
    period, suspects = period_of(stamp), list[int]()
    least = max(_LEAST_STEP_NS, min(JUMP_NS, period * 3 // 2))
    for first, (logged, stamped) in neighbours(log, stamp):
        surplus, change = abs(np.diff(stamped) - period), abs(np.diff(logged - stamped))
        suspects += (
            first + 1 + np.flatnonzero((change > JUMP_NS) | ((change > least / 2) & (surplus > least)))
        ).tolist()
    if not suspects:
        return []
    lag, allowance = log - stamp, ((log - log[0]) * MAX_DRIFT).astype(np.int64)
    # The highest that the clock's own lag can be at each sample, given the lags still to come.
    ceiling = np.minimum.accumulate((lag + allowance)[::-1])[::-1] - allowance
    steps: list[ClockStep] = []
    begin = seen = 0
    lowest = int(lag[0])
    for index in suspects:
        lowest, seen = min(lowest, int((lag[seen:index] - allowance[seen:index]).min())), index
        if index - begin < _LEAST_SAMPLES or len(log) - index < _LEAST_SAMPLES:
            continue
        first = min(int(np.searchsorted(log, log[index - 1] - _WINDOW_NS)), index - _LEAST_SAMPLES)
        last = max(int(np.searchsorted(log, log[index] + _WINDOW_NS)), index + _LEAST_SAMPLES)
        before, after = lag[max(first, begin) : index], lag[index:last]
        level, next_level = _level(before[::-1]), _level(after)
        shift, leap = next_level - level, int(stamp[index] - stamp[index - 1]) - period
        in_stamps = abs(leap + shift) < abs(shift) / 3 or (abs(shift) > JUMP_NS and leap * shift < -(JUMP_NS**2))
        if abs(shift) <= least or (abs(shift) <= JUMP_NS and _spread(before) + _spread(after) > abs(shift)):
            continue
        if shift < 0:
            # A queue that drops its backlog also leaps, but only back to where it was.
            is_step = in_stamps and next_level < lowest + allowance[index] - least
        else:
            is_step = in_stamps or ceiling[index] > level + JUMP_NS
        if is_step:
            steps.append(ClockStep(index, shift, in_stamps))
            begin, lowest = index, int(lag[index] - allowance[index])
    return steps


def _level(lags: Times) -> int:
    """The least of these lags, up to where the next step begins."""
    leaps = _leaps(lags)
    return int(lags[: leaps[0] + 1 if len(leaps) else None].min())


def _leaps(lags: Times) -> Times:
    return np.flatnonzero(abs(np.diff(lags)) > JUMP_NS)


def _spread(lags: Times) -> int:
    return int(np.median(lags - lags.min()))
