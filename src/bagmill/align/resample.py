"""A series' values at the grid's times."""

import math
from collections.abc import Sequence

import numpy as np

from bagmill.align.series import Series
from bagmill.episode import Array, Times
from bagmill.signals.spool import rows_of

_WRAP_LEAP = 0.75  # of a turn
_ROUNDING = 1e-3  # float32 and encoder steps put a joint slightly past half a turn


def last_before(times: Times, grid: Times) -> Times:
    """The last sample at or before each step, or -1."""
    return np.searchsorted(times, grid, side="right") - 1


def nearest(times: Times, grid: Times) -> Times:
    after = np.minimum(np.searchsorted(times, grid), len(times) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(abs(grid - times[before]) <= abs(times[after] - grid), before, after)


def interpolate(series: Series, grid: Times, quaternions: Sequence[int], turns: Array) -> Array:
    """Linear, but the short way round for columns that wrap (`turns`, else 0) and by slerp for rotations."""
    times = series.time_ns
    before = np.clip(last_before(times, grid), 0, len(times) - 1)
    after = np.minimum(before + 1, len(times) - 1)
    share = np.clip((grid - times[before]) / np.maximum(times[after] - times[before], 1), 0, 1)[:, None]
    start, end = (rows_of(series.values, rows).astype(float) for rows in (before, after))
    change = end - start
    wraps = (turns > 0) & (abs(change) > _WRAP_LEAP * turns)
    values: Array = start + share * (change - wraps * np.sign(change) * turns)
    values -= (wraps & (share > 0) & (abs(values) > turns / 2)) * np.sign(values) * turns
    for first in quaternions:
        rotation = slice(first, first + 4)
        values[:, rotation] = _slerp(start[:, rotation], end[:, rotation], share)
    return values


def turn_sizes(extent: Array, scale: Array) -> Array:
    """A full turn in each column's recorded unit if the column stays within ±π, before or after scaling; else 0."""
    limit = math.pi + _ROUNDING
    scaled = np.where((extent * abs(scale) <= limit) & (scale != 0), math.tau / np.maximum(abs(scale), 1e-300), 0)
    return np.where(extent <= limit, math.tau, scaled)


def with_continuous_signs(quaternions: Array) -> Array:
    """q and -q are one rotation; a model that is fed both sees a leap."""
    flips = np.einsum("ij,ij->i", quaternions[1:], quaternions[:-1]) < 0
    signed: Array = quaternions * np.where(np.cumsum(np.append(False, flips)) % 2, -1.0, 1.0)[:, None]
    return signed


def _slerp(start: Array, end: Array, share: Array) -> Array:
    start, end = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (start, end))
    cosine = np.einsum("ij,ij->i", start, end)[:, None]
    end, angle = np.where(cosine < 0, -end, end), np.arccos(np.minimum(abs(cosine), 1))
    # sinc keeps the weights exact as the angle goes to zero.
    weights = [part * np.sinc(part * angle / math.pi) / np.sinc(angle / math.pi) for part in (1 - share, share)]
    blended: Array = weights[0] * start + weights[1] * end
    return blended
