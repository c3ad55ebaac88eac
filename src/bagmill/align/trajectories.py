"""Trajectories become the setpoint that was in force at each moment.

A plan starts at its stamp, or on arrival if that is zero, and replaces what is left of the plan before. ROS 1's
controller stops at an empty plan, and goes on with the plan before until a future one is due. ROS 2's rejects an empty
plan, and sets out for a future one at once, though newer releases can wait. Both reject a plan that is over when it
arrives, which a lab's own driver may take.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from bagmill.align.bad_readings import LARGEST
from bagmill.align.clock import Clock
from bagmill.align.resample import follow_setpoints
from bagmill.align.series import Series
from bagmill.align.splines import on_spline
from bagmill.align.timeline import TimedTrack
from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND, SECOND

# A plan's stamp may be in the future, so its lag cannot tell its clock. A stamp this near a clock is on that clock.
_NEAR_NS = 60 * SECOND
_STREAMED_NS = SECOND // 2
_ON_TIME_NS = 20 * MILLISECOND
_LATE_NS = 300 * MILLISECOND  # longer than a servo lags
_MOST_COMPARED = 20_000  # moments
_SERVO_LAGS_NS = (0, 50 * MILLISECOND, 150 * MILLISECOND)

# Gives each column's measured position at these times, as the robot would command it; NaN where none is measured.
Measured = Callable[[Times], Array]


@dataclass(frozen=True)
class _Trajectory:
    order: int
    arrived_ns: int
    start_ns: int
    original_ns: int
    log_ns: int
    due_ns: Times  # since the start; empty for a plan with no points
    points: Array  # (points, 3, columns), as `on_spline` takes them

    @property
    def is_future(self) -> bool:
        return bool(len(self.points)) and self.start_ns > self.arrived_ns + _ON_TIME_NS

    @property
    def is_past(self) -> bool:
        return bool(len(self.points) and self.start_ns + self.due_ns[-1] < self.arrived_ns - _ON_TIME_NS)


class _Controller(NamedTuple):
    """How trajectory controllers differ. The defaults are those of ros_control in ROS 1."""

    stops_on_empty: bool = True  # ros2_control rejects an empty plan, and goes on
    waits_for_start: bool = True  # ros2_control sets out for a future plan's first point on arrival
    takes_past: bool = False  # both reject a plan that is over when it arrives, but a custom driver may not


class _Knot(NamedTuple):
    time_ns: int
    original_ns: int
    log_ns: int
    point: Array


class Setpoints(NamedTuple):
    series: list[Series]  # one for each set of joints that are planned together
    unknown: list[tuple[int, int]]  # stretches in which controllers differ, and no measured joint tells which it was
    slowed: list[tuple[int, int]]  # stretches in which a plan was run more slowly than it says


def follow_plans(
    tracks: list[TimedTrack],
    count: int,
    robot: Clock,
    latency_ns: int,
    resting: Callable[[int], Array],
    measured: Measured,
    *,
    hold: bool,
) -> Setpoints:
    """The setpoints that a signal's plans give.

    `resting` gives every column's setpoint at a time before any plan, or NaN if it is unknown.
    """
    together: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for column in range(count):
        together[tuple(column in timed.track.columns for timed in tracks)].append(column)
    setpoints = Setpoints([], [], [])
    for columns in together.values():
        senders = [timed for timed in tracks if columns[0] in timed.track.columns or not timed.track.columns]
        plans = [plan for timed in senders for plan in _plans(timed, columns, robot, latency_ns)]
        plans.sort(key=lambda plan: (plan.arrived_ns, plan.order))
        if all(timed.track.due_ns is None for timed in senders if timed.track.columns):
            plans = list(_held_where_stopped(plans, columns, measured, setpoints.unknown))
        candidates = [
            series
            for controller in _controllers(plans)
            if (series := _setpoints(plans, controller, columns, resting, hold=hold))
        ]
        if candidates:
            chosen, unknown = _followed(candidates, measured)
            setpoints.series.append(chosen)
            setpoints.unknown.extend(unknown)
            setpoints.slowed.extend(_slowed(plans, columns, measured))
    return setpoints


def _plans(timed: TimedTrack, columns: list[int], robot: Clock, latency_ns: int) -> list[_Trajectory]:
    track = timed.track
    due = np.zeros_like(track.order) if track.due_ns is None else track.due_ns
    points = np.full((len(due), 3, len(track.columns)), np.nan)
    points[:, 0] = track.values
    points[:, 1:] = np.nan if track.derivatives is None else track.derivatives
    points = points[..., [track.columns.index(column) for column in columns if column in track.columns]]
    points[~(abs(points) < LARGEST)] = np.nan
    plans = []
    for rows in np.split(np.arange(len(due)), np.flatnonzero(np.diff(track.order)) + 1):
        order, stamp, log = (int(times[rows[0]]) for times in (track.order, track.stamp_ns, track.log_ns))
        arrived, original = int(timed.time_ns[rows[0]]), int(timed.original_ns[rows[0]])
        ahead = next((lead for lead in (stamp - robot.to_stamp(arrived), stamp - original) if abs(lead) < _NEAR_NS), 0)
        rows = rows[np.isfinite(points[rows, 0]).all(axis=1) & bool(track.columns)]
        if len(rows) or not track.columns:
            rows, arrived = rows[np.argsort(due[rows], kind="stable")], arrived - latency_ns
            start = arrived + (ahead if stamp else 0)
            plans.append(_Trajectory(order, arrived, start, original, log, due[rows], points[rows]))
    return plans


def _held_where_stopped(
    targets: list[_Trajectory], columns: list[int], measured: Measured, unknown: list[tuple[int, int]]
) -> Iterator[_Trajectory]:
    """Plain targets, such as a gripper's goals. Where one is cancelled, the controller holds the measured position."""
    for target in targets:
        if len(target.points):
            yield target
        elif np.isfinite(positions := measured(np.array([target.arrived_ns]))[0, columns]).all():
            yield replace(target, due_ns=np.zeros(1, np.int64), points=_at_rest(positions)[None])
        else:
            unknown.append((target.arrived_ns, target.arrived_ns + SECOND))


def _controllers(plans: list[_Trajectory]) -> list[_Controller]:
    """The kinds of controller that would treat these plans differently."""
    matters = (
        any(not len(plan.points) for plan in plans),
        any(plan.is_future for plan in plans),
        any(plan.is_past and not is_target for plan, is_target in zip(plans, _streamed_targets(plans), strict=True)),
    )
    choices = [(usual, not usual)[: 1 + differs] for usual, differs in zip(_Controller(), matters, strict=True)]
    return [_Controller(*traits) for traits in product(*choices)]


def _streamed_targets(plans: list[_Trajectory]) -> list[bool]:
    """Whether each plan is a streamed target.

    Teleoperation sends single points, each replaced long before it is due.
    """
    is_near = np.diff([plan.arrived_ns for plan in plans], prepend=-(2**62), append=2**62) < _STREAMED_NS
    return [len(plan.points) == 1 and bool(is_near[n] or is_near[n + 1]) for n, plan in enumerate(plans)]


def _followed(candidates: list[Series], measured: Measured) -> tuple[Series, list[tuple[int, int]]]:
    """The setpoints that the measured joints come nearest to."""
    if len(candidates) == 1:
        return candidates[0], []
    first, last = (pick(int(series.time_ns[end]) for series in candidates) for pick, end in ((min, 0), (max, -1)))
    last = min(last, candidates[0].last_ns + _NEAR_NS) + SECOND
    times = np.arange(first, last, max(_ON_TIME_NS, (last - first) // _MOST_COMPARED))
    curves = np.array([follow_setpoints(series, times) for series in candidates])
    differs = np.ptp(curves, axis=0) > 1e-3 * np.ptp(curves)
    joints = [measured(times + lag)[:, list(candidates[0].columns)] for lag in _SERVO_LAGS_NS]
    if (differs & np.isfinite(joints[0])).any():
        errors = np.min([np.nansum(abs(curves - positions) * differs, axis=(1, 2)) for positions in joints], axis=0)
        return candidates[int(errors.argmin())], []
    runs = np.flatnonzero(np.diff(differs.any(axis=1), prepend=False, append=False)).reshape(-1, 2)
    return candidates[0], [(int(times[start]), int(times[end - 1])) for start, end in runs]


def _slowed(plans: list[_Trajectory], columns: list[int], measured: Measured) -> Iterator[tuple[int, int]]:
    """The intervals in which an arm reached a plan's end late.

    A blocked arm never gets there, and a gripper, which is one joint, is often late, so neither counts.
    """
    ends = [*(plan.arrived_ns for plan in plans[1:]), plans[-1].arrived_ns + _NEAR_NS]
    for plan, next_ns in zip(plans, ends, strict=True) if len(columns) > 1 else ():
        if len(plan.points) < 2 or plan.due_ns[-1] < SECOND:
            continue
        late_ns = plan.start_ns + int(plan.due_ns[-1]) + _LATE_NS
        times = np.arange(late_ns, min(next_ns, late_ns + 10 * int(plan.due_ns[-1])), 5 * _ON_TIME_NS)
        if len(times):
            left = abs(measured(times)[:, columns] - plan.points[-1, 0]).max(axis=1)
            travel = np.ptp(plan.points[:, 0], axis=0).max()
            if left[0] > max(0.1 * travel, 0.02) and (left < 0.2 * left[0]).any():
                yield plan.start_ns, int(times[(left < 0.2 * left[0]).argmax()])


def _setpoints(
    plans: list[_Trajectory],
    controller: _Controller,
    columns: list[int],
    resting: Callable[[int], Array],
    *,
    hold: bool,
) -> Series | None:
    knots: list[_Knot] = []
    for plan, is_target in zip(plans, _streamed_targets(plans), strict=True):
        if not len(plan.points) and not (knots and controller.stops_on_empty):
            continue
        if plan.is_past and not (is_target or controller.takes_past):
            continue
        waits = controller.waits_for_start or not plan.is_future
        takes_over = max(plan.start_ns, plan.arrived_ns) if waits else plan.arrived_ns
        now = _break_off(knots, takes_over, hold=hold) if knots else _at_rest(resting(takes_over)[columns])
        course = _course(plan, takes_over, now, is_target=is_target, hold=hold)
        knots += (_Knot(time, plan.original_ns, plan.log_ns, point) for time, point in course.items())
    if not knots:
        return None
    time, original, log, points = map(np.array, zip(*knots, strict=True))
    until = max(plan.arrived_ns for plan in plans)
    return Series(tuple(columns), time, original, log, points[:, 0], planned_until_ns=until, derivatives=points[:, 1:])


def _at_rest(positions: Array) -> Array:
    return np.stack([positions, np.zeros_like(positions), np.zeros_like(positions)])


def _break_off(knots: list[_Knot], time_ns: int, *, hold: bool) -> Array:
    """Drop what the plans before had left to do at this time, and return where the setpoint then is."""
    undone = None
    while knots and knots[-1].time_ns >= time_ns:
        undone = knots.pop()
    if not knots:
        assert undone
        return _at_rest(undone.point[0])
    last = knots[-1]
    if undone is None or hold:
        # The end of a plan is held, whatever velocity its last point has.
        point = np.stack([last.point[0], *np.full_like(last.point[1:], np.nan)])
        now = _at_rest(last.point[0])
    else:
        length = undone.time_ns - last.time_ns
        point = on_spline(last.point, undone.point, length / SECOND, (time_ns - last.time_ns) / length)
        speed = (undone.point[0] - last.point[0]) * SECOND / length
        now = np.where(np.isnan(point), [point[0], speed, np.zeros_like(speed)], point)
    if last.time_ns < time_ns - 1:
        knots.append(last._replace(time_ns=time_ns - 1, point=point))
    return now


def _course(plan: _Trajectory, takes_over: int, now: Array, *, is_target: bool, hold: bool) -> dict[int, Array]:
    """By time, the points that the setpoint passes from when this plan takes over."""
    times, points = (plan.start_ns + plan.due_ns).tolist(), list(plan.points)
    is_known = bool(np.isfinite(now[0]).all())
    if is_target or (len(points) == 1 and not is_known):
        return {takes_over: points[0]}
    if is_known and (not times or times[0] > takes_over):
        times, points = [takes_over, *times], [now, *points]
    if past := sum(time <= takes_over for time in times):
        point = points[past - 1]
        if past < len(times) and not hold:
            length = times[past] - times[past - 1]
            point = on_spline(point, points[past], length / SECOND, (takes_over - times[past - 1]) / length)
        times, points = [takes_over, *times[past:]], [point, *points[past:]]
    return dict(zip(times, points, strict=True))
