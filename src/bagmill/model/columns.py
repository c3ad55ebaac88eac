"""Arithmetic on an episode's columns that the formats and the forms of action share."""

import math

import numpy as np

from bagmill.errors import DatasetError
from bagmill.model.episode import Array, Episode


def following(episode: Episode, signal: str) -> Array:
    """A signal's values at the next step."""
    return np.concatenate([episode.values[signal][1:], final_row(episode, signal)])


def final_row(episode: Episode, signal: str) -> Array:
    """One row: a signal's values after the last step, or else the last again."""
    values = episode.values[signal]
    return np.concatenate([values[:0], episode.final.get(signal, values[-1]).reshape(1, -1)])


def unwrapped(positions: Array) -> Array:
    """Along the first axis, a joint that stays within ±π and leaps by nearly 2π goes the short way."""
    positions = positions.astype(float)
    wraps = abs(positions).reshape(-1, positions.shape[-1]).max(axis=0) < math.pi + 1e-3
    positions[..., wraps] = np.unwrap(positions[..., wraps], discont=1.5 * math.pi, axis=0)
    return positions


def held_as(values: Array, dtype: str, signal: str) -> Array:
    """The values in this dtype. Raises DatasetError if a number would become infinite, or two integers equal."""
    with np.errstate(over="ignore"):
        held = values.astype(dtype)
    if held.dtype.kind == "f" and held.dtype != values.dtype and (lost := np.isinf(held) & np.isfinite(values)).any():
        raise DatasetError(
            f"its {signal} reaches {values[lost][0]:.3g}, which {dtype} cannot hold. Check its recording, and the "
            "`scale` of that signal."
        )
    if values.dtype == np.int64 and held.dtype == np.float64 and len(np.unique(held)) < len(np.unique(values)):
        raise DatasetError(
            f"its {signal} has integers that even float64 cannot tell apart. Give that signal an `offset` that makes "
            "them smaller, or `scale: 1` to accept the rounding."
        )
    return held


def widened(values: Array) -> Array:
    """A copy with int32 in place of uint16, with which torch can do next to nothing."""
    return values.astype(np.int32 if values.dtype == np.uint16 else values.dtype)
