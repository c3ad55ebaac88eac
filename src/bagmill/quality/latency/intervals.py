"""From a model's misfit at each lag to the best lag, and the range of those that cannot be ruled out."""

from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.latency.regression import BLOCK_ROWS, Misfit
from bagmill.quality.latency.windows import interpolate

_RESOLUTION_S = 0.001
_LEAST_S = 0.002  # of any uncertainty
_LEAST_GAIN = 0.5
_MOST_COLUMNS = 48
_MOST_GROUPS = 16
_TINY = 1e-4


class Interval(NamedTuple):
    lag_s: float
    reach_s: float  # to the farthest lag that fits about as well
    gain: float  # the log of how many times smaller the held-out error is than with no model


class Curve(NamedTuple):
    """The log of a model's misfit at finely spaced lags."""

    lags_s: Array
    cost: Array
    without_blocks: Array  # (lags, groups): the cost with each group of blocks left out
    without_episodes: Array
    gain: float


def curve_of(misfits: list[Misfit], lags_s: Array, episodes: Array) -> Curve | None:
    """One curve, in which each column has the misfit that predicts it best. `episodes` has each row's episode."""
    held_out = np.array([misfit.held_out.sum(axis=1).min(axis=0) for misfit in misfits])
    least = held_out.min(axis=0)
    # A column that never changes, such as a blank wall's, is fitted perfectly at every lag.
    gains = np.maximum(-np.log(least + _TINY) - 0.1, 0) * (least > _TINY)
    columns = np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]
    if not (weights := gains[columns] ** 2).any():
        return None
    weights /= weights.sum()
    if (gain := float(weights @ gains[columns])) < _LEAST_GAIN:
        return None
    errors = np.choose(held_out[:, columns].argmin(axis=0), [misfit.fitted[..., columns] for misfit in misfits])
    fine_s = np.arange(lags_s[0], lags_s[-1], _RESOLUTION_S)

    def costs(errors: Array) -> Array:
        # A squared error is nearly a parabola in the lag, and its log is not, so the log is taken after interpolating.
        coarse = np.exp(np.log(np.maximum(errors, 0) + _TINY) @ weights)
        return np.log(np.maximum(interpolate(coarse, (fine_s - lags_s[0]) / (lags_s[1] - lags_s[0])), _TINY))

    total = errors.sum(axis=1, keepdims=True)
    groups = min(errors.shape[1], _MOST_GROUPS)
    blocks, episodes = (
        costs(total - np.add.reduceat(errors, firsts, axis=1))
        for firsts in (
            np.arange(groups) * errors.shape[1] // groups,
            np.unique(episodes[::BLOCK_ROWS], return_index=True)[1],
        )
    )
    return Curve(fine_s, costs(total)[:, 0], blocks, episodes, gain)


def blended(curves: list[Curve], weights: list[float]) -> Curve:
    """The models' mean. What each gets wrong in its own blocks cancels, and the valley that they share stays."""
    cost, blocks, episodes, gain = (np.average(field, 0, weights) for field in list(zip(*curves, strict=True))[1:])
    return Curve(curves[0].lags_s, cost, blocks, episodes, float(gain))


def interval_of(curve: Curve) -> Interval | None:
    """The best lag and its reach. None if a lag at either end of the range cannot be ruled out."""
    cost, best, groups = curve.cost, int(curve.cost.argmin()), curve.without_blocks.shape[1]

    def standard_error(without: Array) -> Array:
        """The standard error of each lag's cost above the best's, by a jackknife."""
        spread: Array = (without - without[best]).std(axis=1) * np.sqrt(without.shape[1] - 1)
        return spread

    doubt = np.maximum(standard_error(curve.without_blocks) * (1 + 3 / groups), standard_error(curve.without_episodes))
    # The cost rises as the square of the distance, so one standard error of it spans two of the lag. The constant
    # is for what a model gets wrong in every block alike, which no resampling shows.
    plausible = np.flatnonzero(cost - cost[best] <= doubt + 0.1 / groups)
    if plausible[0] == 0 or plausible[-1] == len(cost) - 1:
        return None
    reach_s = np.abs(plausible - best).max() * _RESOLUTION_S + _LEAST_S
    return Interval(float(curve.lags_s[best]), float(reach_s), curve.gain)
