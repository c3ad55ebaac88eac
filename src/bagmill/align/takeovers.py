"""An action with `when`: at each time, the last command of whoever was driving when it was sent."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.annotations import EVER_NS, HeldAnnotation
from bagmill.align.series import Series
from bagmill.align.stamps import period_of
from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND, to_ns
from bagmill.project.mappings import CommandMapping

RACE_NS = 50 * MILLISECOND  # a flag and the commands that it announces may arrive so far apart, in either order
_LONGEST_RACE_NS = 250 * MILLISECOND
_COMPARED, _LEAP = 8, 8  # a leap is so many times the largest of so many changes beside it
_LEAST_STREAMED = 8


class Branch(NamedTuple):
    signal: AlignedSignal  # with all of its commands, unless they are plans
    sent_in: Callable[[int, int], list[Series]]  # the commands that count in a turn with this start and end


class Turn(NamedTuple):
    """A stretch of time in which one branch is in force."""

    start_ns: int
    end_ns: int
    key: str  # then, or else
    signal: AlignedSignal  # the branch, with only the commands of this turn


@dataclass(frozen=True, kw_only=True)
class SwitchedSignal(AlignedSignal):
    """Its `series` hold the commands of all turns, in the action's own order and unit."""

    turns: list[Turn]
    branches: dict[str, AlignedSignal]
    flag: HeldAnnotation

    @classmethod
    def of(
        cls, part: AlignedSignal, flag: HeldAnnotation, branches: dict[str, Branch], first_ns: int
    ) -> "SwitchedSignal":
        """`part` has no samples. The capture begins at `first_ns`."""
        flags = flag.at(flag.time_ns)
        changes = flag.time_ns[1:][(flags[1:] != flags[:-1]) & (flag.time_ns[1:] > first_ns)]
        turns = []
        for start_ns, end_ns in pairwise([-EVER_NS, *changes.tolist(), EVER_NS]):
            key = "then" if flag.at(np.array([max(start_ns, first_ns)]))[0] else "else"
            signal, sent_in = branches[key]
            turns.append(Turn(start_ns, end_ns, key, replace(signal, series=sent_in(start_ns, end_ns))))
        signals = {key: branch.signal for key, branch in branches.items()}
        mapping = part.mapping.model_copy(update={"initial": _initial(turns[0].signal, part.names)})
        switched = cls(
            part.name,
            mapping,
            part.names,
            [],
            part.quaternions,
            part.joint_offsets,
            turns=turns,
            branches=signals,
            flag=flag,
        )
        return replace(switched, series=list(switched._merged()))

    def at(self, grid: Times) -> tuple[Array, Times, Array]:
        """Until a turn's first command, the robot goes on with the last one of the turn before."""
        values = np.zeros((len(grid), len(self.names)))
        stamps, known = np.zeros(len(grid), np.int64), np.zeros(values.shape, bool)
        firsts, ends = np.searchsorted(grid, self._reaches).T
        for number in np.flatnonzero(ends > firsts).tolist():
            turn, steps = self.turns[number], slice(firsts[number], ends[number])
            own, own_stamps, is_known = turn.signal.at(grid[steps])
            if timeout_s := getattr(turn.signal.mapping, "timeout_s", None):
                has_lapsed = ~is_known & (grid[steps] > turn.start_ns + to_ns(timeout_s))[:, None]
                own[has_lapsed], is_known = 0, is_known | has_lapsed
            own, is_known = (array[:, self.columns_in(turn.signal)] for array in (own, is_known))
            values[steps] = np.where(is_known, own, values[steps])
            stamps[steps] = np.where(is_known.any(axis=1), own_stamps, stamps[steps])
            known[steps] |= is_known
        return values, stamps, known

    def columns_in(self, branch: AlignedSignal) -> list[int]:
        """The branch's column for each of the action's."""
        return [branch.names.index(name) for name in self.names]

    def series_in(self, branch: AlignedSignal, column: int) -> Series | None:
        own = branch.names.index(self.names[column])
        return next((series for series in branch.series if own in series.columns), None)

    @cached_property
    def _reaches(self) -> Times:
        """For each turn, its start, and when later turns have replaced all of its commands."""
        replaced_ns, reaches = np.full(len(self.names), EVER_NS), []
        for turn in reversed(self.turns):
            timeout_s = getattr(turn.signal.mapping, "timeout_s", None)
            unsent_ns = (
                turn.start_ns
                if turn.signal.is_default
                else turn.start_ns + to_ns(timeout_s) + 1
                if timeout_s
                else EVER_NS
            )
            sent = (self.series_in(turn.signal, column) for column in range(len(self.names)))
            begins = np.array([min(unsent_ns, int(series.time_ns[0]) if series else EVER_NS) for series in sent])
            reaches.append((turn.start_ns, replaced_ns[begins < EVER_NS].max(initial=turn.start_ns)))
            replaced_ns = np.minimum(replaced_ns, np.maximum(begins, turn.start_ns))
        return np.array(reaches[::-1], np.int64)

    def _merged(self) -> Iterator[Series]:
        together = defaultdict(list)
        for column in range(len(self.names)):
            together[tuple(id(self.series_in(turn.signal, column)) for turn in self.turns)].append(column)
        for columns in together.values():
            parts = [
                (np.maximum(series.time_ns[rows], turn.start_ns), series.original_ns[rows], series.log_ns[rows])
                for turn, (_, until_ns) in zip(self.turns, self._reaches, strict=True)
                if (series := self.series_in(turn.signal, columns[0]))
                for rows in [slice(np.searchsorted(series.time_ns, until_ns))]
            ]
            if parts:
                time, original, log = map(np.concatenate, zip(*parts, strict=True))
                time, rows = np.unique(time, return_index=True)
                yield Series(tuple(columns), time, original[rows], log[rows], self.at(time)[0][:, columns])

    def unknown_drivers(self, step_ns: int) -> Iterator[tuple[int, int, str]]:
        """The stretches in which nothing tells which branch was in force, each with the reason."""
        flag, sent_ns = self.flag, self.flag.sent_ns
        yield from ((start - 1, end, "the file is damaged") for start, end in flag.lost)
        if len(sent_ns) < _LEAST_STREAMED or flag.mapping.on_change or flag.mapping.timeout_s:
            return
        values, intervals = flag.at(sent_ns), np.diff(sent_ns)
        limit = to_ns(flag.mapping.max_gap_s) if flag.mapping.max_gap_s else 4 * max(period_of(sent_ns), step_ns)
        changes, is_silent = values[1:] != values[:-1], intervals > limit
        # Only a flag that is sent all the time has a silence that could hide its change.
        if flag.mapping.max_gap_s or (changes.mean() < 0.2 and intervals[is_silent].sum() < 0.5 * intervals.sum()):
            for row in np.flatnonzero(changes & is_silent).tolist():
                if row and not (changes[row - 1] or is_silent[row - 1]) and not is_silent[row + 1 : row + 2].any():
                    yield int(sent_ns[row]), int(sent_ns[row + 1]), "it changed during a silence"
            if flag.mapping.default is None and values[0]:
                yield -EVER_NS, int(sent_ns[0]), "it began late and has no `default`"


def commands_in(signal: AlignedSignal, start_ns: int, end_ns: int) -> list[Series]:
    """A branch's commands of one turn. The one just before counts too, if it is fresh and no parked value."""
    taken = []
    for series in signal.series:
        times, race_ns = series.time_ns, int(np.clip(2 * series.period_ns, RACE_NS, _LONGEST_RACE_NS))
        first, end = np.searchsorted(times, [start_ns, end_ns]).tolist()
        if first and times[first - 1] >= start_ns - race_ns and times[first : first + 1].tolist() != [start_ns]:
            first -= 1
        early, late = np.searchsorted(times, [start_ns + 3 * RACE_NS, end_ns - 3 * RACE_NS]).tolist()
        if first < end and (times[first] < start_ns or (first and _repeats(series, first))):
            first += _parked(series.values[first : min(end, early + 1) + _COMPARED], max(early - first, 1))
        if first < end < len(times) and _repeats(series, end):
            end -= _parked(series.values[max(first, late - 1 - _COMPARED) : end][::-1], end - late, must_move=True)
        if first < end:
            taken.append(series.take(slice(first, end)))
    return taken


def _repeats(series: Series, row: int) -> bool:
    return bool((series.values[row] == series.values[row - 1]).all())


def _parked(values: Array, most: int, *, must_move: bool = False) -> int:
    """How many of the first rows hold a parked value: up to `most` equal ones, from which the commands leap away."""
    changes = abs(np.diff(values.astype(float), axis=0)).max(axis=1)
    if not changes[: max(most, 0)].any():
        return 0
    count = int(np.flatnonzero(changes)[0]) + 1
    beside = changes[count : count + _COMPARED]
    # A switch, such as a gripper's, has nothing but leaps.
    is_moving = beside.any() or (count == 1 and not must_move)
    return count if is_moving and len(beside) and changes[count - 1] > _LEAP * beside.max() else 0


def _initial(branch: AlignedSignal, names: tuple[str, ...]) -> tuple[float, ...] | None:
    """The first branch's `initial`, in the action's own order and unit."""
    assert isinstance(branch.mapping, CommandMapping)
    if branch.is_default:
        values = branch.per_column("default", 0)
    elif isinstance(branch.mapping.initial, tuple):
        values = branch.corrected(branch.per_column("initial", 0))
    else:
        return (0.0,) if branch.mapping.timeout_s else None
    return tuple(float(values[branch.names.index(name)]) for name in names)
