"""A gripper whose polarity or unit differs between takes.

Sound takes differ much: objects have any width, and a take may begin with one in hand or never grasp. So only clear
strokes are compared, and a difference must be one that another convention would give.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.joints import Part

_MOST_VALUES = 4  # in one part; a hand's fingers have no two ends to tell
_AT_AN_END = 0.15  # of the stroke
_LAG_S = 0.1
_FOLLOWS = 0.8  # as a correlation
_UNIT_RATIO = 8
_LEAST_USUAL = 3  # takes

_Column = tuple[Part, int]


class Strokes(NamedTuple):
    """What one value of a gripper does, in each of some takes. All is NaN where it makes no clear stroke."""

    low: Array
    high: Array
    start: Array  # as a share of the way from low to high
    end: Array
    following: Array  # of a command: its correlation with the measured gripper


class Difference(NamedTuple):
    takes: Array
    detail: str  # the sentence goes on from the value's name


def strokes_of(state: list[Part], action: list[Part], names: Sequence[tuple[str, str]]) -> Array:
    """A row for each value of a gripper: its place in `names` (signal and name), and the fields of `Strokes`."""
    measured, commanded = _columns(state), _columns(action)
    by_name = {part.names[column]: (part, column) for part, column in measured}
    rows = [
        [names.index((part.signal, part.names[column])), *_stroke(part, column), np.nan] for part, column in measured
    ]
    for place, (part, column) in enumerate(commanded):
        in_turn = measured[place * len(measured) // len(commanded)] if measured else None
        follower = by_name.get(part.names[column], in_turn)
        following = _following((part, column), follower) if follower else np.nan
        rows.append([names.index((part.signal, part.names[column])), *_stroke(part, column), following])
    return np.array(rows, float)


def _columns(parts: list[Part]) -> list[_Column]:
    by_part = [(part, np.flatnonzero(part.grippers & ~part.rates).tolist()) for part in parts]
    return [(part, column) for part, columns in by_part if len(columns) <= _MOST_VALUES for column in columns]


def _stroke(part: Part, column: int) -> list[float]:
    values = part.values[:, column]
    low, high = values.min(), values.max()
    if high - low > max(20 * part.noise[column], 0.1 * max(high, -low)):
        shares = (values - low) / (high - low)
        crossings, rests = np.count_nonzero(np.diff(shares > 0.5)), np.mean(abs(shares - 0.5) > 0.5 - _AT_AN_END)
        if crossings <= 2 + 2 * len(values) / part.fps and rests > 0.45:
            return [low, high, shares[0], shares[-1]]
    return [np.nan] * 4


def _following(command: _Column, measured: _Column) -> float:
    if np.isnan([_stroke(*command), _stroke(*measured)]).any():
        return np.nan
    lag = command[0].steps_in(_LAG_S)
    asked, done = command[0].values[:-lag, command[1]], measured[0].values[lag:, measured[1]]
    return float(np.corrcoef(asked, done)[0, 1]) if len(asked) > 3 else np.nan


def find_differences(strokes: Strokes, tasks: Array, is_whole: Array) -> Iterator[Difference]:
    """Among the takes of one profile, in their order. `tasks` numbers each take's task, with 0 for none."""
    yield from _other_sense(strokes.following)
    yield from _other_scale(strokes, tasks)
    yield from _other_zero(strokes)
    by_task = defaultdict(list)
    for take in np.flatnonzero(is_whole & np.isfinite(strokes.start)).tolist():
        by_task[tasks[take]].append(take)
    for task, takes in by_task.items():
        if len(takes) > _LEAST_USUAL:
            yield from _mirrored(strokes, np.array(takes), has_task=bool(task))


def _rarer_first(one: Array, other: Array) -> tuple[Array, Array]:
    """Of two groups that are equally large, the one that began later counts as the rarer."""
    return (one, other) if (len(one), -one.min()) < (len(other), -other.min()) else (other, one)


def _reach(strokes: Strokes, takes: Array) -> str:
    return f"from {np.median(strokes.low[takes]) + 0:.3g} to {np.median(strokes.high[takes]) + 0:.3g}"


def _other_unit(strokes: Strokes, one: Array, other: Array) -> Difference:
    rare, usual = _rarer_first(one, other)
    return Difference(
        rare, f"runs {_reach(strokes, rare)}, but {_reach(strokes, usual)} in {len(usual)} other takes: another unit?"
    )


def _other_sense(following: Array) -> Iterator[Difference]:
    along, against = np.flatnonzero(following > _FOLLOWS), np.flatnonzero(following < -_FOLLOWS)
    if len(along) and len(against):
        rare, usual = _rarer_first(along, against)
        yield Difference(rare, f"moves the measured gripper the other way than in {len(usual)} other takes.")


def _other_scale(strokes: Strokes, tasks: Array) -> Iterator[Difference]:
    sizes = np.maximum(strokes.high, -strokes.low)
    order = np.argsort(sizes)[: np.count_nonzero(np.isfinite(sizes))]
    if len(order) < 2 or (leaps := sizes[order[1:]] / sizes[order[:-1]]).max() < _UNIT_RATIO:
        return
    small, large = np.split(order, [leaps.argmax() + 1])
    least, most = np.quantile(sizes[small], [0.1, 0.9])
    starts = abs(strokes.low + strokes.start * (strokes.high - strokes.low)) / sizes
    # Near zero, a gripper that is only nudged looks like one in a smaller unit.
    rests_far = min(np.median(starts[small]), np.median(starts[large])) > 0.5
    repeats = len(small) > 1 and most < 1.1 * least
    ends = [np.median([strokes.start[takes], strokes.end[takes]], axis=1) for takes in (small, large)]
    like_others = np.isin(tasks[small], tasks[large]).all() and np.allclose(ends[0], ends[1], atol=0.2)
    is_clear = len(small) > 1 or len(large) == 1 or np.median(sizes[large]) > 40 * most
    if most < 3 * least and (rests_far or repeats or (like_others and is_clear)):
        yield _other_unit(strokes, small, large)


def _other_zero(strokes: Strokes) -> Iterator[Difference]:
    """From -1 to 1 beside from 0 to 1. One that begins at 0 may be a speed, which some takes give only one way."""
    is_centred = (abs(strokes.low + strokes.high) < 0.1 * strokes.high) & (abs(strokes.start - 0.5) > 0.5 - _AT_AN_END)
    centred, positive = np.flatnonzero(is_centred), np.flatnonzero(abs(strokes.low) < 0.01 * strokes.high)
    if len(centred) and len(positive) and len(centred) + len(positive) == np.count_nonzero(np.isfinite(strokes.low)):
        yield _other_unit(strokes, centred, positive)


def _mirrored(strokes: Strokes, takes: Array, *, has_task: bool) -> Iterator[Difference]:
    """Takes of one task that begin and end at the other end of the stroke than nearly all the rest."""
    ends = np.stack([strokes.start[takes], strokes.end[takes]], axis=1)
    sides = np.select([ends > 1 - _AT_AN_END, ends < _AT_AN_END], [1, -1])
    side = np.array(Counter(map(tuple, sides.tolist())).most_common(1)[0][0])
    # With no task to tell them apart, a pick and a place mirror each other.
    if not side.all() or (side[0] != side[1] and not has_task):
        return
    like, mirrored = (sides == side).all(axis=1), (sides == -side).all(axis=1)
    if not mirrored.any() or like.sum() < _LEAST_USUAL or (like | mirrored).mean() < 0.8:
        return
    # A setting changes seldom, while takes that undo each other alternate.
    if mirrored.mean() <= 0.25 or np.count_nonzero(np.diff(mirrored[like | mirrored])) <= 2:
        rare, usual = _rarer_first(takes[like], takes[mirrored])
        here, there = ("high", "low") if strokes.start[rare[0]] > 0.5 else ("low", "high")
        yield Difference(
            rare, f"begins at its {here} end, and {len(usual)} like takes at the {there}: another polarity?"
        )
