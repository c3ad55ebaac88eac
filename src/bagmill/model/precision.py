"""Tells which signals float32 would spoil, such as a UTM position, whose floats lie half a metre apart."""

from collections.abc import Iterable

import numpy as np

from bagmill.model.episode import Array, Episode

# In the signal's own unit. Rounding by less than the first never counts, since simulators jitter far more finely than
# anything moves. Rounding by more than the second counts also in a signal that stands still.
_LEAST_ERROR, _MOST_ERROR = 1e-6, 1e-3
_JITTER = 1e-8


def precise_signals(episodes: Iterable[Episode]) -> tuple[str, ...]:
    """The signals that need float64 in any of the episodes, sorted."""
    values = (pair for episode in episodes for pair in episode.values.items())
    return tuple(sorted({signal for signal, columns in values if needs_float64(columns)}))


def needs_float64(values: Array) -> bool:
    """Whether float32 changes an integer, or rounds a float by over a tenth of its usual change in a step."""
    if values.dtype.itemsize < 4 or values.dtype == np.float32:
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        errors = abs(values - values.astype(np.float32))
    is_known = np.isfinite(errors)
    worst = errors.max(axis=0, where=is_known, initial=0)
    if values.dtype.kind != "f":
        return bool(worst.any())
    suspects = np.flatnonzero(worst > _LEAST_ERROR)
    return any(worst[column] > _tolerance(values[is_known[:, column], column]) for column in suspects)


def _tolerance(column: Array) -> float:
    changes, extent = abs(np.diff(column)), float(np.ptp(column))
    changes = changes[changes > _JITTER]
    resolution = float(np.median(changes)) if len(changes) else np.inf
    # A value that settles changes ever less, so the extent of its movement counts too.
    return max(min(max(0.1 * resolution, 1e-4 * extent), _MOST_ERROR), 1e-6 * extent)
