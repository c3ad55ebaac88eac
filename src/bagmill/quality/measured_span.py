"""What a check measured over some steps of a source, before any threshold."""

from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array


class MeasuredSpan(NamedTuple):
    flag: str
    signal: str | None
    start: int  # steps
    end: int  # the one after its last
    value: float
    about: str = ""  # which value of the source
    doubt: float = 0  # how far past a threshold the value must lie


def runs_of(mask: Array) -> Array:
    """The start and end of each run of true values, as rows."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def run_around(mask: Array, index: int) -> tuple[int, int]:
    runs = runs_of(mask)
    start, end = runs[np.searchsorted(runs[:, 0], index, side="right") - 1].tolist()
    return start, end


def least_within(values: Array, steps: int) -> Array:
    """The least of each window of so many steps, by its first."""
    covered, steps = 1, min(steps, len(values))
    while covered < steps:
        shift = min(covered, steps - covered)
        values, covered = np.minimum(values[shift:], values[:-shift]), covered + shift
    return values


def ranked(values: Array, share: float) -> Array:
    """A quantile down the first axis, at a tenth of `np.quantile`'s cost on an episode."""
    index = int(share * (len(values) - 1) + 0.5)
    found: Array = np.partition(values, index, axis=0)[index]
    return found


def correlation(one: Array, other: Array) -> Array:
    """Of each pair of columns; 0 where either is constant."""
    one, other = one - one.mean(axis=0), other - other.mean(axis=0)
    sizes = np.sqrt((one * one).sum(axis=0) * (other * other).sum(axis=0))
    return np.asarray((one * other).sum(axis=0) / np.maximum(sizes, 1e-300))
