"""Tells a corrected or trimmed form of an episode from another take, by the numbers that they share.

Two takes share a home pose, their counters, and perhaps their commands. They never share what was measured while the
robot moved, so only that counts. Times do not, since they may be what was corrected.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.datasets.contents import Array, ArrayColumn
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.datasets.filters import Overlap, is_filtered, likeliest_shift

MovingColumns = dict[str, Array]  # each of an episode's numbers that changes, by name

_BOOKKEEPING = re.compile(r"(^|[^a-z])(time|timestamp|stamp|index|idx|frame|step|seq|rewards?|discount)s?([^a-z]|$)")
_COMMAND = re.compile(r"action|cmd|command|target|leader|goal|setpoint|ctrl|(^|/)[au]_?\d*(/|$)")
_UNITS = (math.pi / 180, 180 / math.pi, 1e-3, 1e3, 1e-2, 1e2)
_CLOSE = 5e-6  # the relative precision of float32, or of text with six digits
_MOST_SERIES = 2000
_MOST_CUTS = 4
_MOST_FITTED = 12
_SHORTEST_STRETCH = 60
_MOST_EQUALS = 200


class Probe(NamedTuple):
    """Some values of one series, from all over the time in which it changes."""

    name: str
    rows: int
    at: list[int]
    values: list[float]
    stretch: Overlap = Overlap(0, [])  # where it changes most often


def read_series(paths: ReaderInput) -> MovingColumns:
    """An episode's columns of numbers that change, or none if it cannot be read."""
    try:
        with EpisodeArrays(paths) as episode:
            topics = episode.contents.topics
    except (CaptureError, FileNotFoundError):
        return {}
    columns = {}
    for topic, column in sorted(topics.items()):
        if isinstance(column, ArrayColumn) and column.values.dtype.kind in "fiu" and column.count > 1:
            table = column.values.reshape(column.count, -1)
            names = column.names if column.names and len(set(column.names)) == table.shape[1] else None
            for place in range(min(table.shape[1], _MOST_SERIES)) if not _BOOKKEEPING.search(topic.lower()) else ():
                columns[f"{topic}/{names[place] if names else f'{place} of {table.shape[1]}'}"] = table[:, place]
    moves = {name: len(_moving(values)) for name, values in columns.items()}
    # A gripper that opens once is the same in many takes.
    least = max(2, max(moves.values(), default=0) // 5)
    busy = {name: values for name, values in columns.items() if moves[name] >= least}
    return {name: values for name, values in busy.items() if not _is_ramp(values)} or busy


def probes_of(series: MovingColumns, most_series: int = 100, most_values: int = 1000) -> list[Probe]:
    names = list(series)
    probes = []
    for name in (names[index] for index in _spread(len(names), most_series)):
        moving = _moving(series[name])
        at = moving[_spread(len(moving), most_values)]
        values, rows = series[name], max(most_values, _SHORTEST_STRETCH)
        busiest = moving[np.argmax(np.searchsorted(moving, moving + rows) - np.arange(len(moving)))]
        first = max(0, min(int(busiest), len(values) - rows))
        stretch = Overlap(first, _rounded(values[first : first + rows]))
        probes.append(Probe(name, len(values), at.tolist(), _rounded(values[at]), stretch))
    return probes


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.8g}") for value in values]


def is_same_take(earlier: list[Probe], names: Sequence[str], now: MovingColumns) -> bool:
    """Whether `now` is another form of the take that gave the `earlier` probes.

    `names` are all of that take's columns.
    """
    renamed = [now[name] for name in sorted(now.keys() - set(names))[: 2 * len(names)]]
    shifts = {}
    for probe in earlier:
        candidates = (_shift(probe, values) for values in ([now[probe.name]] if probe.name in now else renamed))
        shifts[probe.name] = next((candidate for candidate in candidates if candidate is not None), None)
    # A series that was taken out is no evidence either way.
    compared = [old for old in earlier if old.name in now or renamed]
    differing = [old for old in compared if shifts[old.name] is None]
    measured = {old.name for old in compared if not _COMMAND.search(old.name.lower())} or set(shifts)
    judged = [probe for probe in compared if probe.name in measured]
    judged = [judged[place] for place in _spread(len(judged), _MOST_FITTED)]
    kept = sum(shifts[probe.name] is not None or _is_made_from(probe, now.get(probe.name)) for probe in judged)
    if 2 * kept > len(judged):
        return True
    if len(differing) == len(compared):
        return False
    if len(differing) <= 1 or 2 * sum(old.name in measured for old in differing) <= len(measured):
        return True
    # The same commands may have been played again. A correction keeps the measurements' noise, and a replay does not.
    [(shift, _)] = Counter(rows for rows in shifts.values() if rows is not None).most_common(1)
    return all(old.name in measured and _line(old, now.get(old.name), shift) for old in differing)


def _shift(probe: Probe, values: Array) -> int | None:
    """By how many rows the probe's series has moved in `values`, if they are the same but for some cells and cuts."""
    at, wanted, values = np.array(probe.at), np.array(probe.values), values.astype(float)
    wanted = np.round(wanted, decimals) if (decimals := _decimals(values)) else wanted
    order = np.argsort(values)
    low = np.searchsorted(values[order], wanted - _CLOSE * abs(wanted), "left")
    high = np.searchsorted(values[order], wanted + _CLOSE * abs(wanted), "right")
    counts = np.minimum(high - low, _MOST_EQUALS)
    which = np.repeat(np.arange(len(at)), counts)
    shifts = order[np.repeat(low - np.cumsum(counts) + counts, counts) + np.arange(len(which))] - at[which]
    # The shorter form lies within the longer.
    fits = (min(0, len(values) - probe.rows) <= shifts) & (shifts <= max(0, len(values) - probe.rows))
    votes = Counter(shifts[fits].tolist()).most_common(_MOST_CUTS)
    least = min(3, len(values), len(at))
    if not votes or votes[0][1] < least:
        return None
    shift, count = votes[0]
    inside = np.flatnonzero((at + shift >= 0) & (at + shift < len(values)))
    equal = np.unique(which[np.isin(shifts, [voted for voted, count in votes if count >= least])])
    # Takes that only begin or end alike have nothing equal at the other end.
    reaches_ends = equal[0] <= inside[len(inside) // 3] and equal[-1] >= inside[-1 - len(inside) // 3]
    return int(shift) if reaches_ends and 2 * len(equal) >= len(inside) and 4 * count >= len(inside) else None


def _is_made_from(probe: Probe, values: Array | None) -> bool:
    """Whether the values are the probe's with another sign, zero or unit, or smoothed.

    A script's takes may differ by any other factor.
    """
    if values is None:
        return False
    shift = likeliest_shift(probe.stretch, probe.rows, values)
    if line := _line(probe, values, shift):
        # Any two ramps of one slope differ only by an offset.
        factors = _UNITS if _is_ramp(values) else (1, *_UNITS)
        return any(math.isclose(abs(line[0]), factor, rel_tol=1e-3) for factor in factors)
    return is_filtered(probe.stretch, values, shift)


def _line(probe: Probe, values: Array | None, shift: int) -> tuple[float, float] | None:
    """The scale and offset that make the probe's values into these, if any do."""
    at = np.array(probe.at) + shift
    if values is None or (inside := (at >= 0) & (at < len(values))).sum() < 4:
        return None
    before, after = np.array(probe.values)[inside], values[at[inside]].astype(float)
    if not np.isfinite(after).all() or not np.ptp(before):
        return None
    scale = float(np.cov(before, after)[0, 1] / before.var(ddof=1))
    offset = float(after.mean() - scale * before.mean())
    return (scale, offset) if abs(after - scale * before - offset).max() < 2e-5 * np.ptp(after) else None


def _decimals(values: Array) -> int | None:
    """How many decimals the values were saved with, if they are few."""
    known = values[np.isfinite(values)]
    return next((decimals for decimals in range(2, 8) if np.allclose(known, np.round(known, decimals), 1e-7, 0)), None)


def _moving(values: Array) -> Array:
    """The rows at which the values have just changed, or are about to for the first time."""
    known = np.where(np.isfinite(values), values, np.nan).astype(float)
    changes = abs(np.diff(known)) > _CLOSE * abs(known[1:])
    return np.flatnonzero(np.append(changes[:1], changes))


def _is_ramp(values: Array) -> bool:
    """Whether the values rise evenly, as those of a counter or a clock do."""
    steps = np.diff(values[np.isfinite(values)].astype(float))
    return len(steps) > 1 and bool(np.allclose(steps, steps[0], rtol=1e-3, atol=0))


def _spread(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
