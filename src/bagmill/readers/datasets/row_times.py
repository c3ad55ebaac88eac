"""When an episode's rows were taken. Timestamps are more direct evidence of that than a stated rate."""

import re
from typing import NamedTuple

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.units import CALENDAR_NS, NS_BY_UNIT, SECOND, as_ns
from bagmill.readers.datasets.contents import Array, ArrayColumn, Contents, PictureColumn
from bagmill.readers.stepping import STALL

TIME = re.compile(r"(?:t|time|timestamps?|stamp)(?:[_ ]?[\[(]?(s|sec|ms|us|ns)[\])]?)?", re.IGNORECASE)
_UNITS_NS = tuple(dict.fromkeys(NS_BY_UNIT.values()))
_SAME_RATE = 0.05  # a loop that sleeps runs a little under its rate
_LONGEST_STEP_NS, _SHORTEST_STEP_NS = 5 * SECOND, SECOND // 10_000


class RowTimes(NamedTuple):
    fps: float | None  # None if nothing tells it
    is_measured: bool = False
    elapsed_ns: Array | None = None  # since the first row, where the rows are not evenly spaced
    first_s: float = 0  # the first row's own time


def nanoseconds(where: str, times: Array, unit: str = "", fps: float | None = None) -> Array | None:
    """A column of times, in `unit` or else in the unit that its values imply. None if it only counts the rows."""
    if times.dtype.kind == "M":
        times, unit = np.where(np.isnat(times), 2**63 - 1, times.astype("datetime64[ns]").view(np.int64)), "ns"
    unit_ns = _unit_of(times.astype(float), NS_BY_UNIT.get(unit.lower()), fps)
    if unit_ns and not (abs(times.astype(float)) * unit_ns < 2**62).all():
        raise CaptureError(f"a time in {where} is missing or out of range. Give every row its time.")
    return as_ns(times, unit_ns) if unit_ns else None


def _unit_of(times: Array, named: int | None, fps: float | None) -> int | None:
    steps = np.diff(times)
    step, last = float(np.median(steps[steps > 0])) if (steps > 0).any() else 0, float(abs(times).max(initial=0))
    possible = [unit for unit in _UNITS_NS if not step or _SHORTEST_STEP_NS <= step * unit < _LONGEST_STEP_NS]
    dated = [unit for unit in possible if CALENDAR_NS < last * unit < 4 * CALENDAR_NS]
    if named and (named in possible or not dated):
        return named
    as_stated = [unit for unit in _UNITS_NS if fps and step and 1 / 8 < step * unit * fps / SECOND < 8]
    if dated:
        return dated[0]
    if len(steps) and (steps == 1).all() and not any(abs(unit * (fps or 0) / SECOND - 1) < 0.01 for unit in _UNITS_NS):
        return None
    if as_stated or len(possible) < 2 or not step:
        return next(iter(as_stated + possible), _UNITS_NS[0] if step < 1 else 1)
    # Two units are possible, a thousand times apart. A robot is sampled once a second at least, and for some time.
    slow, quick = possible
    return slow if step * slow < SECOND * 0.7 or np.ptp(times) * quick < SECOND / 10 else quick


def row_times(contents: Contents, stamps: Array | None) -> RowTimes:
    """The rate and times of an episode's rows.

    `stamps` are the times that the rows carry, and without them an array such as `timestamp` may give the times.
    """
    times = _timestamps(contents) if stamps is None else stamps
    stated = RowTimes(contents.fps, contents.fps_is_measured)
    if times is None or len(times) < 2 or (np.diff(times) != 0).mean() < 0.5:
        return stated
    elapsed, steps = times - times[0], np.diff(times)
    if (steps < 0).any():
        if stamps is not None:  # an export's times go back where a clock stepped too little to split the episode
            return stated
        raise CaptureError(f"its time goes back after row {np.argmax(steps < 0) + 1}. Sort it, or split it there.")
    measured = measured_rate(steps)
    if not contents.fps or abs(measured / contents.fps - 1) > _SAME_RATE:
        stated = RowTimes(float(f"{measured:.5g}"), is_measured=True)
    assert stated.fps
    is_even = abs(elapsed * stated.fps / SECOND - np.arange(len(times))).max() < 0.01
    return stated._replace(elapsed_ns=None if is_even else elapsed, first_s=int(times[0]) / SECOND)


def sample_times(column: ArrayColumn | PictureColumn, row_ns: Array, period_ns: float) -> Array:
    """The time of each of a column's samples, given the times of the first rows. Later rows follow at `period_ns`."""
    rows = column.rows if isinstance(column, PictureColumn) and column.rows is not None else np.arange(column.count)
    within = np.clip(rows, 0, len(row_ns) - 1)
    before = within.astype(np.int64)
    between = (within - before) * (row_ns[np.minimum(before + 1, len(row_ns) - 1)] - row_ns[before])
    return np.asarray(row_ns[before] + (between + (rows - within) * period_ns).round().astype(np.int64))


def measured_rate(steps_ns: Array) -> float:
    """The mean rate, without the stalls."""
    return SECOND / float(steps_ns[steps_ns < STALL * np.median(steps_ns[steps_ns > 0])].mean())


def _timestamps(contents: Contents) -> Array | None:
    for name, column in contents.topics.items():
        match = TIME.fullmatch(name.rpartition("/")[2])
        is_numbers = isinstance(column, ArrayColumn) and column.values.dtype.kind in "fiu"
        if (
            match
            and is_numbers
            and isinstance(column, ArrayColumn)
            and column.count == column.values.size == contents.steps
        ):
            values = column.values.ravel()
            if np.isfinite(values).all():
                return nanoseconds(repr(name), values, match[1] or "", contents.fps)
    return None
