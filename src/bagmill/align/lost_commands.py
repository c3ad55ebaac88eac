"""Finds where a steady stream of commands fell silent while the robot moved on, so that the last one is stale.

A command that is sent only on change falls silent too, but then the robot comes to rest where it was told.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.grid import step_ns
from bagmill.align.resample import last_before
from bagmill.align.series import Series
from bagmill.align.takeovers import SwitchedSignal
from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND, SECOND, to_ns
from bagmill.spool import neighbours, rows_of

_STEADY, _LONG_STREAM = 8, 40  # how many commands in a row make a stream: if they come evenly, and if they do not
_SERVO_LAG_NS = 100 * MILLISECOND
_RECALLED_NS = SECOND // 2  # the robot may still be following commands that are this old
_SETTLING_NS = SECOND
_LOOK_NS = 20 * MILLISECOND
_MOST_LOOKS = 2000


def lost_commands(
    command: AlignedSignal, series: Series, commands: list[AlignedSignal], state: list[AlignedSignal], rate: Fraction
) -> Iterator[int]:
    """The rows of the samples after which commands were lost."""
    mapping, times = command.mapping, series.time_ns
    if mapping.on_change or series.planned_until_ns is not None or len(times) < _STEADY:
        return
    limit = _longest_silence(command, series, rate)
    end_ns = max(joints.last_ns for part in state for joints in part.series)
    rows = [
        row + first for first, [part] in neighbours(times) for row in np.flatnonzero(np.diff(part) > limit).tolist()
    ]
    rows += [len(times) - 1] * bool(end_ns - times[-1] > limit)
    rows = [row for row in rows if _was_steady(_stream_by(times, row), limit)]
    if rows:
        robot = _Robot(command, series, commands, state)
        yield from (row for row in rows if robot.moves_on(row, min([*times[row + 1 : row + 2].tolist(), end_ns])))


def lost_in_turns(
    command: SwitchedSignal, series: Series, commands: list[AlignedSignal], state: list[AlignedSignal], rate: Fraction
) -> Iterator[tuple[int, int, str]]:
    """Where the branch in force lost commands: the row of the last sound one, since when, and the branch's signal."""
    times, last_ns = series.time_ns, max(joints.last_ns for part in state for joints in part.series)
    all_sent = {key: command.series_in(branch, series.columns[0]) for key, branch in command.branches.items()}
    streams = {key: sent for key, sent in all_sent.items() if sent and _is_stream(command.branches[key], sent, rate)}
    robots: dict[str, _Robot] = {}
    for turn in command.turns:
        sent = command.series_in(turn.signal, series.columns[0])
        # A branch that sent too little to show a pace is judged by the other's when it takes over.
        stream = streams.get(turn.key) or next(iter(streams.values()), None)
        if stream is None or turn.signal.mapping.on_change or turn.signal.is_default:
            continue
        limit, own = _longest_silence(turn.signal, stream, rate), stream.time_ns
        edges = np.concatenate([[turn.start_ns], sent.time_ns if sent else times[:0], [min(turn.end_ns, last_ns)]])
        edges = np.maximum(edges, turn.start_ns)
        for gap in np.flatnonzero(np.diff(edges) > limit).tolist():
            since_ns = int(edges[gap])
            row, own_row = (int(last_before(sent_ns, edges[[gap]])[0]) for sent_ns in (times, own))
            if row < 0 or (gap and not (turn.key in streams and _was_steady(_stream_by(own, own_row), limit))):
                continue
            if turn.key not in robots:
                robots[turn.key] = _Robot(replace(command, mapping=turn.signal.mapping), series, commands, state)
            end_ns = min([*times[row + 1 : row + 2].tolist(), last_ns])
            if robots[turn.key].moves_on(row, end_ns, is_taken_over=gap == 0):
                yield row, since_ns + (stream.period_ns if gap else -1), turn.signal.name


def _is_stream(command: AlignedSignal, series: Series, rate: Fraction) -> bool:
    """Whether the commands come steadily at some time."""
    if command.mapping.on_change or len(times := series.time_ns) < _STEADY:
        return False
    limit, rows = _longest_silence(command, series, rate), range(0, len(times), len(times) // _LONG_STREAM + 1)
    return any(_was_steady(_stream_by(times, row), limit) for row in rows)


def _longest_silence(command: AlignedSignal, series: Series, rate: Fraction) -> int:
    given = command.mapping.max_gap_s
    return to_ns(given) if given else 4 * max(series.period_ns, step_ns(rate))


def _stream_by(times: Times, row: int) -> Times:
    """The times of the commands before a silence.

    If the stream had hardly begun, the times after the silence, mirrored.
    """
    if row < _STEADY - 1:
        return -times[row + 1 : row + 2 + _LONG_STREAM][::-1]
    return times[max(0, row - _LONG_STREAM) : row + 1]


def _was_steady(times: Times, limit: int) -> bool:
    intervals = np.diff(times)
    intervals = intervals[max(np.flatnonzero(intervals > limit), default=-1) + 1 :]
    if len(intervals) < _STEADY - 1 or intervals.sum() < SECOND // 10:
        return False
    return len(intervals) == _LONG_STREAM or bool((abs(intervals / np.median(intervals) - 1) < 0.3).mean() > 0.8)


class _Robot:
    """How the robot's state follows one stream of commands."""

    def __init__(
        self, command: AlignedSignal, series: Series, commands: list[AlignedSignal], state: list[AlignedSignal]
    ) -> None:
        self._command, self._series, self._state = command, series, state
        self._others = [other for part in commands for other in part.series if other is not series]
        times = rows_of(series.time_ns, np.arange(0, len(series.time_ns), len(series.time_ns) // _MOST_LOOKS + 1))
        told, measured = self._told(times), self._measured(times + _SERVO_LAG_NS)
        self._ranges = np.ptp(measured, axis=0)
        # Whatever their names and units, the joints that follow a command show it in their values.
        told, measured = told - (told_mean := told.mean(axis=0)), measured - (measured_mean := measured.mean(axis=0))
        products, squares = told.T @ measured, (told**2).sum(axis=0)
        fits = abs(products) / np.maximum(np.sqrt(np.outer(squares, (measured**2).sum(axis=0))), 1e-300)
        names = [name for part in state for name in part.names]
        is_namesake = np.array([[command.names[column] == name for name in names] for column in series.columns])
        fits = np.where(is_namesake.any(axis=1, keepdims=True), is_namesake * (fits > 0.8), fits * (fits > 0.97))
        self._columns = np.flatnonzero(fits.any(axis=1) & (not getattr(command.mapping, "is_rate", False)))
        self._joints = fits.argmax(axis=1)[self._columns]
        self._gains = products[self._columns, self._joints] / squares[self._columns]
        self._offsets = measured_mean[self._joints] - self._gains * told_mean[self._columns]
        self._errors = np.median(abs(measured[:, self._joints] - self._gains * told[:, self._columns]), axis=0)
        twin = command.name.replace("action.", "state.", 1)
        self._is_commanded = is_namesake.any(axis=0) | np.array(
            [part.name == twin for part in state for _ in part.names]
        )

    def _told(self, times: Times) -> Array:
        return rows_of(self._series.values, np.maximum(last_before(self._series.time_ns, times), 0)).astype(float)

    def _measured(self, times: Times) -> Array:
        return np.hstack([part.at(times)[0].astype(float) for part in self._state])

    def moves_on(self, row: int, end_ns: int, *, is_taken_over: bool = False) -> bool:
        """After a take-over, the last command is another driver's, and explains no motion that lasts."""
        start_ns = int(self._series.time_ns[row])
        times = np.arange(start_ns, end_ns, max(_LOOK_NS, (end_ns - start_ns) // _MOST_LOOKS))
        if len(times) < 2:
            return False
        measured = self._measured(times)
        if len(self._columns):
            lately = self._told(np.append(start_ns + np.arange(-_RECALLED_NS, 1, _LOOK_NS), end_ns))[:, self._columns]
            joints = measured[:, self._joints]
            # A slow servo makes the fit see an offset, so a command in the joint's own unit is also taken as it is.
            as_given = self._leaves(joints, lately) | (abs(self._gains - 1) > 0.3)
            return bool((self._leaves(joints, lately * self._gains + self._offsets) & as_given).any())
        may_drive_on = row >= _STEADY - 1 and self._may_drive_on(row)
        if is_taken_over and may_drive_on and getattr(self._command.mapping, "is_rate", False):
            return True
        if not is_taken_over and (row < _STEADY - 1 or may_drive_on):
            return False
        was_cut = is_taken_over or self._resumes_elsewhere(row)
        # A branch that was cut off is judged more finely, once the robot has had time to settle.
        is_strict = was_cut and isinstance(self._command, SwitchedSignal) and end_ns - start_ns > _RECALLED_NS
        return self._keeps_moving(times, measured, 0.025 if is_strict else 0.1, was_cut=was_cut)

    def _leaves(self, joints: Array, commands: Array) -> Array:
        """Whether each joint goes further from its last command than the way there, or an overshoot, explains.

        The last of the commands is the one that ends the silence. No joint can know it beforehand.
        """
        targets, away = commands[:-1], abs(joints - commands[-2])
        way = abs(np.vstack([targets, joints[:1]]) - targets[-1]).max(axis=0)
        ahead = np.sign(targets[-1] - joints[0]) * (joints - targets[-1])
        ranges = self._ranges[self._joints]
        slack = np.maximum(0.025 * np.maximum(ranges, np.median(ranges)), 0.02) + 2 * self._errors
        turns_back = np.maximum.accumulate(ahead) - ahead
        overshoot = 0.5 * abs(targets[-1] - joints[0])
        foresees = (away[-1] > away.min(axis=0) + slack) & (away[-1] > abs(joints[-1] - commands[-1]))
        return np.asarray(((ahead > slack + overshoot) | (turns_back > slack + way)).any(axis=0) | foresees)

    def _may_drive_on(self, row: int) -> bool:
        """Whether the robot may go on moving under the last command.

        Some controllers hold a velocity until the next one comes, and a held key sends one value again and again.
        """
        mapping, lately = self._command.mapping, self._series.values[row + 1 - _STEADY : row + 1]
        is_velocity = getattr(mapping, "is_rate", False) or not np.ptp(lately.astype(float), axis=0).any()
        return bool(is_velocity and lately[-1].any() and not getattr(mapping, "timeout_s", None))

    def _keeps_moving(self, times: Times, measured: Array, share: float, *, was_cut: bool) -> bool:
        """Whether the robot still moves, by this share of its range, when it should have settled.

        This judges commands that no joint mirrors, such as poses.
        """
        times_sent = (other.time_ns for other in self._others)
        is_alone = not any(np.diff(np.searchsorted(sent_ns, times[[0, -1]])).any() for sent_ns in times_sent)
        timeout_ns = to_ns(getattr(self._command.mapping, "timeout_s", None) or 0)
        settling = min(_SETTLING_NS, (times[-1] - times[0]) // 2) if was_cut else _SETTLING_NS
        judged = (
            self._is_commanded
            if self._is_commanded.any()
            else np.full(len(self._is_commanded), is_alone and len(self._series.columns) > 1)
        )
        late = measured[times >= times[0] + timeout_ns + settling][:, judged]
        if not late.size:
            return False
        ranges = np.maximum(self._ranges, np.median(self._ranges))[judged]
        # Medians, so that a sensor's noise is no motion.
        places = [np.median(window, axis=0) for window in np.array_split(late, min(len(late), max(3, len(late) // 10)))]
        least = np.maximum(share * ranges, 0.02)
        # Motion in only one direction may be a slow gripper on its way. A whole arm is not so slow.
        turns_back = abs(np.diff(places, axis=0)).sum(axis=0) - abs(places[-1] - places[0]) > least
        moving = np.count_nonzero(np.ptp(places, axis=0) > least)
        return bool(turns_back.any() or moving > (0 if was_cut or timeout_ns else 2))

    def _resumes_elsewhere(self, row: int) -> bool:
        """Whether the commands leap after the silence, as a stream does whose sender went on while it was cut off."""
        changes = abs(np.diff(self._series.values[row + 1 - _STEADY : row + _STEADY].astype(float), axis=0)).max(axis=1)
        usual = np.delete(changes, np.s_[_STEADY - 1 : _STEADY])
        if isinstance(self._command, SwitchedSignal):
            usual = np.sort(usual)[:-1]  # a take-over nearby leaps too
        return bool(len(changes) >= _STEADY and np.median(usual) > 0 and changes[_STEADY - 1] > 3 * usual.max())
