"""Small operations on arrays with a row for each step, which several checks use."""

import numpy as np

from bagmill.model.episode import Array


def runs_of(mask: Array) -> Array:
    """The start and end of each run of true values, as rows."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def run_around(mask: Array, index: int) -> tuple[int, int]:
    runs = runs_of(mask)
    start, end = runs[np.searchsorted(runs[:, 0], index, side="right") - 1].tolist()
    return start, end


def least_within(values: Array, steps: int) -> Array:
    """The least value in each window of `steps` steps, indexed by the window's first step."""
    covered, steps = 1, min(steps, len(values))
    while covered < steps:
        shift = min(covered, steps - covered)
        values, covered = np.minimum(values[shift:], values[:-shift]), covered + shift
    return values


def ranked(values: Array, share: float) -> Array:
    """A quantile down the first axis, at a tenth of `np.quantile`'s cost on an episode."""
    index = int(share * (len(values) - 1) + 0.5)
    quantile: Array = np.partition(values, index, axis=0)[index]
    return quantile


def correlation(one: Array, other: Array) -> Array:
    """The correlation of each pair of columns; 0 where either is constant."""
    one, other = one - one.mean(axis=0), other - other.mean(axis=0)
    sizes = np.sqrt((one * one).sum(axis=0) * (other * other).sum(axis=0))
    return np.asarray((one * other).sum(axis=0) / np.maximum(sizes, 1e-300))
