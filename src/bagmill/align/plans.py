"""Trajectories become the setpoint that was in force at each moment."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bagmill.align.clock import Clock
from bagmill.align.series import Series
from bagmill.align.timeline import TimedTrack
from bagmill.episode import Array, Times
from bagmill.units import SECOND

# A plan's stamp may be in the future, so its lag cannot tell its clock. One this near a known clock is on that clock.
_NEAR_NS = 60 * SECOND
_STREAMED_NS = SECOND // 2


@dataclass(frozen=True)
class _Plan:
    order: int
    arrived_ns: int
    start_ns: int
    original_ns: int
    log_ns: int
    due_ns: Times  # since the start; empty for a plan that only cancels the one before
    points: Array


def follow_plans(
    tracks: list[TimedTrack], count: int, robot: Clock, latency_ns: int, resting: Callable[[int], Array], *, hold: bool
) -> list[Series]:
    """A series for each set of joints that are planned together.

    `resting` gives every column's setpoint at a time before any plan, or NaN if it is unknown.
    """
    together: dict[tuple[bool, ...], list[int]] = defaultdict(list)
    for column in range(count):
        together[tuple(column in each.track.columns for each in tracks)].append(column)
    series = []
    for columns in together.values():
        theirs = [each for each in tracks if columns[0] in each.track.columns or not each.track.columns]
        plans = [plan for each in theirs for plan in _plans(each, columns, robot)]
        plans.sort(key=lambda plan: (plan.arrived_ns, plan.order))
        first = next((max(plan.start_ns, plan.arrived_ns) for plan in plans if len(plan.points)), None)
        if first is not None and (knots := _knots(plans, resting(first - latency_ns)[columns], hold=hold)):
            time, original, log, values = map(np.array, zip(*knots, strict=True))
            last = max(plan.arrived_ns for plan in plans) - latency_ns
            series.append(Series(tuple(columns), time - latency_ns, original, log, values, planned_until_ns=last))
    return series


def _plans(timed: TimedTrack, columns: list[int], robot: Clock) -> list[_Plan]:
    track = timed.track
    due = np.zeros_like(track.order) if track.due_ns is None else track.due_ns
    values = track.values[:, [track.columns.index(each) for each in columns if each in track.columns]].astype(float)
    plans = []
    for rows in np.split(np.arange(len(due)), np.flatnonzero(np.diff(track.order)) + 1):
        order, stamp, log = (int(each[rows[0]]) for each in (track.order, track.stamp_ns, track.log_ns))
        arrived, original = int(timed.time_ns[rows[0]]), int(timed.original_ns[rows[0]])
        ahead = next((each for each in (stamp - robot.to_stamp(arrived), stamp - original) if abs(each) < _NEAR_NS), 0)
        rows = rows[np.isfinite(values[rows]).all(axis=1) & bool(track.columns)]
        if len(rows) or not track.columns:
            rows = rows[np.argsort(due[rows], kind="stable")]
            plans.append(
                _Plan(order, arrived, arrived + (ahead if stamp else 0), original, log, due[rows], values[rows])
            )
    return plans


def _knots(plans: list[_Plan], resting: Array, *, hold: bool) -> list[tuple[int, int, int, Array]]:
    """Time, original stamp, log time and value. The setpoint runs straight from each to the next."""
    knots: list[tuple[int, int, int, Array]] = []
    is_near = np.diff([plan.arrived_ns for plan in plans]) < _STREAMED_NS
    for plan, is_streamed in zip(plans, np.append(False, is_near) | np.append(is_near, False), strict=True):
        takes_over = max(plan.start_ns, plan.arrived_ns)
        # What the plans before had left to do is never executed.
        undone = None
        while knots and knots[-1][0] >= takes_over:
            undone = knots.pop()
        times, points = (plan.start_ns + plan.due_ns).tolist(), list(plan.points)
        value = resting if len(points) and np.isfinite(resting).all() else None
        if knots:
            time, original, log, value = knots[-1]
            if undone and not hold:
                value = value + (undone[3] - value) * (takes_over - time) / (undone[0] - time)
            if time < takes_over - 1:
                knots.append((takes_over - 1, original, log, value))
        if len(points) == 1 and (is_streamed or value is None):
            # This is how teleoperation streams its target, each replaced long before it is due.
            times = [takes_over]
        elif value is not None and (not times or times[0] > takes_over):
            times, points = [takes_over, *times], [value, *points]
        if past := sum(time <= takes_over for time in times):
            now = points[past - 1]
            if past < len(times) and not hold:
                now = now + (points[past] - now) * (takes_over - times[past - 1]) / (times[past] - times[past - 1])
            times, points = [takes_over, *times[past:]], [now, *points[past:]]
        for time, point in dict(zip(times, points, strict=True)).items():
            knots.append((time, plan.original_ns, plan.log_ns, point))
    return knots
