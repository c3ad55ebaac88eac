"""Tells whether a series was computed from another: its sign flipped, an offset added, its unit changed, or smoothed.

Another take may follow the same path, but never so exactly that the first one's noise is in it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bagmill.readers.datasets.contents import Array

_EXACT, _ROUNDING = 5e-5, 1e-6  # as shares of a series' range
_FAR_BETTER = 10
_WIDEST, _ORDER = 15, 4  # rows to either side that a filter may draw on, without and with feedback
_SPARE_ROWS = 8  # beyond as many as a fit has unknowns


class Overlap(NamedTuple):
    """Consecutive values of a series."""

    first: int
    values: list[float]


def likeliest_shift(stretch: Overlap, rows: int, values: Array) -> int:
    """By how many rows a series of `rows` rows has moved in `values`, in any scale.

    The shorter lies within the longer.
    """
    low, high = sorted((0, len(values) - rows))
    if low == high or len(stretch.values) < 2:
        return 0
    changes = np.nan_to_num(np.diff(stretch.values), posinf=0, neginf=0)
    padded = np.pad(np.diff(values.astype(float)), rows, constant_values=np.nan)
    candidates = padded[rows + stretch.first + low : rows + stretch.first + high + len(changes)]
    known, candidates = np.isfinite(candidates).astype(float), np.nan_to_num(candidates, posinf=0, neginf=0)
    with np.errstate(all="ignore"):
        likeness = (
            np.correlate(candidates, changes) ** 2
            / np.correlate(candidates**2, changes**0)
            / np.correlate(known, changes**2)
        )
    return low + int(np.argmax(np.nan_to_num(likeness) * (np.correlate(known, changes**0) >= _SPARE_ROWS)))


def is_filtered(stretch: Overlap, values: Array, shift: int) -> bool:
    """Whether the values are the stretch's after a linear filter, but for a sign and an offset."""
    start, end = max(stretch.first, -shift), min(stretch.first + len(stretch.values), len(values) - shift)
    if (reach := min(_WIDEST, (end - start) // 7)) < 2:
        return False
    before = np.array(stretch.values[start - stretch.first : end - stretch.first])
    after = values[start + shift : end + shift].astype(float)
    return _follows(before, after, reach, feeds_back=False) or _follows(before, after, _ORDER, feeds_back=True)


def _follows(before: Array, after: Array, reach: int, *, feeds_back: bool) -> bool:
    """Whether `after` is `before` filtered.

    A filter that `feeds_back`, as Butterworth's does, also draws on its results.
    """
    around, results = (sliding_window_view(series, 2 * reach + 1) for series in (before, after))
    telling = np.isfinite(around + results).all(axis=1) & (around[:, reach] != around[:, reach - 1])
    around, results = around[telling], results[telling]
    wanted, feedback = results[:, reach], np.delete(results, reach if feeds_back else slice(None), axis=1)
    if len(wanted) < around.shape[1] + feedback.shape[1] + _SPARE_ROWS:
        return False
    error, weights = _fit(np.hstack([around, feedback]), wanted)
    gain, fed_back = (part.sum() for part in np.split(weights, [around.shape[1]]))
    # A path with no noise, such as a sine, can be filtered into any other of its kind.
    noise, _ = _fit(np.delete(around, reach, axis=1), around[:, reach])
    unfiltered = min(_fit(columns, wanted)[0] for columns in (around[:, [reach]], feedback) if columns.size)
    return bool(
        error < (_ROUNDING if feeds_back else _EXACT) * np.ptp(wanted)
        and _FAR_BETTER * max(error, _ROUNDING / 100 * np.ptp(wanted)) < min(noise, unfiltered)
        and noise > _FAR_BETTER * _ROUNDING * np.ptp(around)
        and math.isclose(abs(gain), abs(1 - fed_back), rel_tol=0.01)
    )


def _fit(columns: Array, wanted: Array) -> tuple[float, Array]:
    """The deviation that the best weights leave, and those weights."""
    columns, wanted = columns - columns.mean(axis=0), wanted - wanted.mean()
    weights = np.linalg.lstsq(columns, wanted, rcond=None)[0]
    return math.sqrt(((columns @ weights - wanted) ** 2).sum() / (len(wanted) - len(weights) - 1)), weights
