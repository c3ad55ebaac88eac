"""A series' values at the grid's times."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bagmill.align.series import Series
from bagmill.align.splines import on_spline
from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.spool import rows_of

_WRAP_LEAP = 0.75  # a change of more than this share of a turn is a wrap
# The least leap, as a share of a column's range and in its unit. Blending a smaller change does no harm.
_LEAST_SHARE, _LEAST_LEAP = 0.02, 0.01
_ROUNDING = 1e-3  # float32 and encoder steps put a joint slightly past half a turn


def last_before(times: Times, grid: Times) -> Times:
    """The last sample at or before each step, or -1."""
    return np.searchsorted(times, grid, side="right") - 1


def nearest(times: Times, grid: Times) -> Times:
    after = np.minimum(np.searchsorted(times, grid), len(times) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(abs(grid - times[before]) <= abs(times[after] - grid), before, after)


def interpolate(series: Series, grid: Times, quaternions: Sequence[int], turns: Array, *, is_rate: bool) -> Array:
    """Linear, but the short way round for columns that wrap (`turns`, else 0) and by slerp for rotations.

    Only what is continuous is blended. Across any other leap, the nearer sample is taken.
    """
    before, after, share = _around(series.time_ns, grid)
    start, end = (rows_of(series.values, rows).astype(float) for rows in (before, after))
    change = end - start
    wraps = (turns > 0) & (abs(change) > _WRAP_LEAP * turns)
    values: Array = start + share * (change - wraps * np.sign(change) * turns)
    values -= (wraps & (share > 0) & (abs(values) > turns / 2)) * np.sign(values) * turns
    leaps = _leaps(series, before, abs(change), is_rate=is_rate) & ~wraps
    # A rotation that is written the other way negates its small numbers too, and one may pass zero just then.
    is_negated = np.sign(start) * np.sign(end) < 0
    [rows] = np.nonzero((leaps | wraps).any(axis=1) & (is_negated.sum(axis=1) > 1) & (not is_rate))
    leaps[rows] |= sliding_window_view(np.pad(is_negated[rows], ((0, 0), (1, 1))), 3, axis=1).any(axis=2)
    values = np.where(leaps, np.where(share <= 0.5, start, end), values)
    for first in quaternions:
        rotation = slice(first, first + 4)
        values[:, rotation] = _slerp(start[:, rotation], end[:, rotation], share)
    return values


def over_the_step(series: Series, starts: Times, ends: Times, method: str, turns: Array, *, is_held: bool) -> Array:
    """The max, min or mean of the samples after each start, up to its end. Where there is none, the last before.

    A value that `is_held` counts from the start if it was sent earlier, and in a mean by how long it holds.
    """
    times = series.time_ns
    lasts = np.maximum(last_before(times, ends), 0)
    firsts = np.clip(last_before(times, starts + 1) if is_held else last_before(times, starts) + 1, 0, lasts)
    if not len(lasts):
        return series.values[:0]
    low, high = int(firsts.min()), int(lasts.max()) + 1
    # Between each step's range and the next, `reduceat` makes one that is not wanted.
    values = np.concatenate([series.values[low:high], series.values[:1]])
    bounds = np.column_stack([firsts, lasts + 1]).ravel() - low
    if method != "mean":
        return np.asarray((np.maximum if method == "max" else np.minimum).reduceat(values, bounds)[::2])
    values = values.astype(float)
    if is_held:
        weights = np.diff(times[low:high], append=times[[high - 1] * 2])[:, None]
        before, after = (starts + 1 - times[firsts])[:, None], (ends + 1 - times[lasts])[:, None] - weights[lasts - low]
        sums = np.add.reduceat(values * weights, bounds)[::2]
        means = (sums - before * values[firsts - low] + after * values[lasts - low]) / (ends - starts)[:, None]
    else:
        means = np.add.reduceat(values, bounds)[::2] / (lasts + 1 - firsts)[:, None]
    spreads = (np.maximum.reduceat(values, bounds) - np.minimum.reduceat(values, bounds))[::2]
    # An angle that wraps within the step has no mean, and a constant keeps its exact value.
    takes_last = (spreads == 0) | ((turns > 0) & (spreads > _WRAP_LEAP * turns))
    return np.asarray(np.where(takes_last, values[lasts - low], means))


def follow_setpoints(series: Series, grid: Times) -> Array:
    before, after, share = _around(series.time_ns, grid)
    assert series.derivatives is not None
    start, end = (np.hstack([series.values[rows, None], series.derivatives[rows]]) for rows in (before, after))
    return on_spline(start, end, (series.time_ns[after] - series.time_ns[before])[:, None] / SECOND, share)[:, 0]


def _around(times: Times, grid: Times) -> tuple[Times, Times, Array]:
    """The samples on both sides of each step, and as a column, how far it lies from the first to the second."""
    before = np.clip(last_before(times, grid), 0, len(times) - 1)
    after = np.minimum(before + 1, len(times) - 1)
    return before, after, np.clip((grid - times[before]) / np.maximum(times[after] - times[before], 1), 0, 1)[:, None]


def _leaps(series: Series, before: Times, changes: Array, *, is_rate: bool) -> Array:
    """Which of these changes, each from a sample to the next, are too large for this signal to be blended."""
    ranges, times = series.extents.ranges, series.time_ns
    leaps = np.zeros(changes.shape, bool)
    least = np.maximum(_LEAST_SHARE * ranges, _LEAST_LEAP)
    [steps] = np.nonzero((changes > least).any(axis=1))
    if len(times) < 5 or not len(steps):
        return leaps
    first, changes = before[steps], changes[steps]
    duration, nearby = times[first + 1] - times[first], []
    for shift in (-2, -1, 1, 2):
        other = np.clip(first + shift, 0, len(times) - 2)
        change = abs(rows_of(series.values, other + 1).astype(float) - rows_of(series.values, other))
        # Where samples are missing, there was more time to move.
        nearby.append(
            change * (np.maximum(1, duration / (times[other + 1] - times[other])) * (other != first))[:, None]
        )
    # One large neighbour may be the way back from this leap.
    stands_out = (changes > 4 * np.sort(nearby, axis=0)[-2]) & (changes > 8 * series.usual_changes)
    flickers = (changes > ranges / 2) & (changes > 16 * series.usual_changes)
    is_timely = (duration < 1.5 * series.period_ns)[:, None]
    if is_rate:  # velocities and forces are rough, and have no second way of being written
        leaps[steps] = (changes > np.maximum(ranges / 2, least)) & stands_out
    else:
        leaps[steps] = (changes > least) & (stands_out | (flickers & is_timely))
    return leaps


def turn_sizes(extent: Array, scale: Array) -> Array:
    """A full turn in each column's recorded unit if the column stays within ±π, before or after scaling; else 0."""
    limit = math.pi + _ROUNDING
    scaled = np.where((extent * abs(scale) <= limit) & (scale != 0), math.tau / np.maximum(abs(scale), 1e-300), 0)
    return np.where(extent <= limit, math.tau, scaled)


def with_continuous_signs(quaternions: Array) -> Array:
    """The same rotations with no change of sign. q and -q are one rotation, but a model that gets both sees a leap."""
    flips = np.einsum("ij,ij->i", quaternions[1:], quaternions[:-1]) < 0
    signed: Array = quaternions * np.where(np.cumsum(np.append(False, flips)) % 2, -1.0, 1.0)[:, None]
    return signed


def _slerp(start: Array, end: Array, share: Array) -> Array:
    start, end = (quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True) for quaternions in (start, end))
    cosine = np.einsum("ij,ij->i", start, end)[:, None]
    end, angle = np.where(cosine < 0, -end, end), np.arccos(np.minimum(abs(cosine), 1))
    # sinc keeps the weights exact as the angle goes to zero.
    weights = [part * np.sinc(part * angle / math.pi) / np.sinc(angle / math.pi) for part in (1 - share, share)]
    blended: Array = weights[0] * start + weights[1] * end
    return blended
