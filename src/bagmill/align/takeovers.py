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
from bagmill.align.bad_readings import bad_readings, quantity_of
from bagmill.align.series import Series
from bagmill.align.stamps import period_of
from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND, to_ns
from bagmill.project.mappings import CommandMapping

RACE_NS = 50 * MILLISECOND  # a flag and the commands that it announces may arrive so far apart, in either order
_LONGEST_RACE_NS = 250 * MILLISECOND
_COMPARED, _LEAP = 8, 4  # a leap is this many times as large as the changes beside it
_LEAST_STREAMED = 8


class Branch(NamedTuple):
    signal: AlignedSignal  # with all of its commands, unless they are plans
    # The commands that count in a turn, given the start of the turn before, and its own start and end.
    sent_in: Callable[[int, int, int], list[Series]]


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
        turns: list[Turn] = []
        for start_ns, end_ns in pairwise([-EVER_NS, *changes.tolist(), EVER_NS]):
            key = "then" if flag.at(np.array([max(start_ns, first_ns)]))[0] else "else"
            signal, sent_in = branches[key]
            series = sent_in(turns[-1].start_ns if turns else start_ns, start_ns, end_ns)
            turns.append(Turn(start_ns, end_ns, key, replace(signal, series=series)))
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


def commands_in(signal: AlignedSignal, since_ns: int, start_ns: int, end_ns: int) -> list[Series]:
    """A branch's commands of one turn. The one just before counts too, if it is fresh and no parked value.

    Error codes are looked for only here, since beside a parked value every real command may look like one.
    """
    taken, quantity = [], quantity_of(signal.name, signal.mapping)
    for series in signal.series:
        times, race_ns = series.time_ns, int(np.clip(2 * series.period_ns, RACE_NS, _LONGEST_RACE_NS))
        first, end = np.searchsorted(times, [start_ns, end_ns]).tolist()
        is_fresh = first and times[first - 1] >= max(start_ns - race_ns, since_ns)
        if is_fresh and times[first : first + 1].tolist() != [start_ns]:
            first -= 1
        first += _parked(series, range(first, end), start_ns, race_ns)
        end -= _parked(series, range(end - 1, first - 1, -1), end_ns, race_ns)
        own = series.take(slice(first, end))
        if (is_sound := ~bad_readings(own.values, own.time_ns, quantity).any(axis=1)).any():
            taken.append(own if is_sound.all() else own.take(np.flatnonzero(is_sound)))
    return taken


def _parked(series: Series, rows: range, edge_ns: int, race_ns: int) -> int:
    """How many of a turn's rows, counted inwards from one of its edges, hold a value from outside the turn.

    That is one which the branch repeats while it is not in force, and from which it leaps or falls silent just inside.
    """
    if not rows:
        return 0
    times, values, outside = series.time_ns, series.values, rows[0] - rows.step
    is_carried = rows.step > 0 and times[rows[0]] < edge_ns
    is_repeated = (
        0 <= outside < len(times)
        and abs(times[rows[0]] - times[outside]) <= race_ns
        and (values[rows[0]] == values[outside]).all()
    )
    if not (is_carried or is_repeated):
        return 0
    count = 1
    while count < len(rows) and (values[rows[count]] == values[rows[0]]).all():
        if abs(times[rows[count]] - times[rows[count - 1]]) > race_ns:
            break
        if abs(times[rows[count]] - edge_ns) > 3 * RACE_NS:
            return 0
        count += 1
    if count == len(rows) or abs(times[rows[count]] - times[rows[count - 1]]) > race_ns:
        return count if is_repeated else 0
    leap, *beside = abs(np.diff(values[list(rows[count - 1 : count + _COMPARED + 1])].astype(float), axis=0)).max(
        axis=1
    )
    usual = sorted(beside)[-2:][0] if beside else np.inf  # the largest may be the leap at the turn's other edge
    # A switch, such as a gripper's, has nothing but leaps.
    return count if leap > _LEAP * usual and (usual or (is_carried and count == 1)) else 0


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
