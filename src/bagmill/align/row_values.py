"""Mends the bad readings in rows that are already steps, where the rows around them tell the value."""

from typing import NamedTuple

import numpy as np

from bagmill.align.bad_readings import Quantity, bad_readings
from bagmill.errors import listed
from bagmill.model.episode import Array, Times

_MOST_IN_A_ROW = 3
_SMOOTH = 0.05  # the most that the rows around a hole may bend, as a share of the column's range


class UnknownValueError(Exception):
    """A value is missing and cannot be mended. The message says which, where, and what to do."""


class Mended(NamedTuple):
    values: Array  # the same array if all was well
    first: int  # the first row and the one after the last that have every value; those outside repeat a neighbour
    end: int


def mended(values: Array, time_ns: Times, names: tuple[str, ...], quantity: Quantity, *, hold: bool) -> Mended:
    """Mend the bad readings, or raise UnknownValueError. `hold` says that a value is written only when it changes."""
    bad, first, end = bad_readings(values, time_ns, quantity), 0, len(values)
    if not bad.any():
        return Mended(values, first, end)
    values = values.copy()
    for column in np.flatnonzero(bad.any(axis=0)):
        rows, known = np.flatnonzero(bad[:, column]), np.flatnonzero(~bad[:, column])
        readings = values[known, column].astype(float)
        if hold and len(known):
            values[rows, column], first = (
                readings[np.maximum(np.searchsorted(known, rows) - 1, 0)],
                max(first, known[0]),
            )
        elif _can_bridge(len(values), known, readings):
            first, end = max(first, known[0]), min(end, known[-1] + 1)
            bridged = np.interp(time_ns[rows], time_ns[known], readings)
            values[rows, column] = bridged if values.dtype.kind == "f" else bridged.round()
        else:
            shown = listed(dict.fromkeys(f"{value:g}" for value in values[rows[:100], column].astype(float)), 2)
            raise UnknownValueError(
                f"has no value for {names[column]} in {len(rows):,} of {len(values):,} rows (it reads {shown}, first "
                f"in row {rows[0] + 1}), and the rows around do not tell it. Correct them, or leave the value out of "
                "`field`; if it is written only when it changes, set `max_gap_s: .inf`"
            )
    return Mended(values, int(first), int(end))


def _can_bridge(count: int, known: Times, readings: Array) -> bool:
    """Whether each hole is short, and the values run straight on through it."""
    [befores] = np.nonzero(np.diff(known) > 1)
    if len(known) < 4 or np.diff(known, prepend=-1, append=count).max() > _MOST_IN_A_ROW + 1:
        return False
    slopes = np.pad(np.diff(readings) / np.diff(known), 1, "edge")
    bends = np.maximum(*(abs(slopes[befores + 1] - slopes[befores + side]) for side in (0, 2)))
    return bool((bends * np.diff(known)[befores] / 2 <= _SMOOTH * np.ptp(readings)).all())
