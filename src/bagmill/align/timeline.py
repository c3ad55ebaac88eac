"""Brings every signal onto the robot's clock."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bagmill.align.clock import Clock, Jump
from bagmill.align.coarse_cameras import within_ticks
from bagmill.align.computers import Computer, Publisher, assign
from bagmill.align.envelope import STEADY_NS
from bagmill.align.log_time import LogTime
from bagmill.align.stamps import frozen, has_stamps, least_lag, mend_strays
from bagmill.align.ticks import is_coarse, is_on, skips_ticks, spread, tick_of
from bagmill.errors import CaptureError
from bagmill.model.episode import Times
from bagmill.model.facts import ClockKind, SignalTiming
from bagmill.model.units import CALENDAR_NS, SECOND
from bagmill.project.mappings import CameraMapping, CommandMapping, SignalMapping
from bagmill.readers.signal import Signal, Track


@dataclass(frozen=True)
class TimedTrack:
    track: Track
    time_ns: Times  # on the robot's clock
    original_ns: Times  # the stamp as recorded, or the log time where that was used

    def take(self, rows: slice) -> "TimedTrack":
        return TimedTrack(self.track.take(rows), self.time_ns[rows], self.original_ns[rows])


@dataclass(frozen=True)
class Timeline:
    robot: Clock
    log_time: LogTime
    tracks: dict[str, list[TimedTrack]]  # by signal
    jumps: list[tuple[str, Jump]]  # on the robot's clock, with the signal that showed each
    by_arrival: set[str]  # cameras that keep their transport delay
    timings: dict[str, SignalTiming]  # by signal; only the fields that describe its first publisher's clock
    guesses: set[str]  # as flags

    def logged_at(self, time_ns: int) -> int:
        """A time of the robot's clock as log time that only rises, so that no two moments of a capture share one."""
        return int(self.robot.to_log(np.array([time_ns]))[0])


def build_timeline(signals: dict[str, Signal], mappings: dict[str, SignalMapping]) -> Timeline:
    """The first of the mappings is the first state part, whose clock is the robot's."""
    first = next(iter(mappings))
    if not signals[first].tracks:
        raise CaptureError(f"{first} never changes, so it cannot give the robot's clock. Put a measured part first.")
    reference = max(signals[first].tracks, key=lambda track: len(track.log_ns))
    log_time = LogTime.of(reference)
    pairs = [(name, track) for name in mappings for track in signals[name].tracks]
    pairs.sort(
        key=lambda pair: (pair[1] is not reference, isinstance(mappings[pair[0]], CameraMapping), -len(pair[1].log_ns))
    )
    # Under `use_sim_time`, the recorder reads the simulator's clock too.
    logs_ticks = int(reference.log_ns[0]) < CALENDAR_NS or any(
        is_on(reference.log_ns, track.log_ns) for _, track in pairs if track.topic != reference.topic
    )
    ticks = reference.stamp_ns[: None if is_coarse(reference, logs_ticks=logs_ticks) else 0]
    leader, *others = (
        publisher
        for name, track in pairs
        for publisher in _publishers(
            name, mappings[name], track, log_time, ticks, logs_ticks=logs_ticks, leads=track is reference
        )
    )
    computers = [Computer.of(leader)]
    stamped = [other for other in others if other.stamped]
    # A camera that is ahead of its arrival shows a clock that the others may have too.
    stamped.sort(
        key=lambda other: (other.camera, other.camera and least_lag(other.track.log_ns, other.stamp) > -STEADY_NS)
    )
    guesses = {"assumed_robot_clock" for other in stamped if assign(other, computers)}

    robot = computers[0].settled
    timeline = Timeline(robot, log_time, {name: [] for name in mappings}, [], set(), {}, guesses)
    timeline.jumps.extend((first, jump) for jump in robot.jumps)
    for *around, size in log_time.jumps():
        before, after = robot.from_log(np.array(around)).tolist()
        timeline.jumps.append(("the recorder", Jump(before, max(after, before + 1), int(size))))
    for publisher, times in computers[0].members:
        if publisher.camera and publisher.tick_ns and not publisher.mapping.clock:
            times = within_ticks(publisher, times, computers[0], robot)
        _place(timeline, publisher, times, robot, "robot" if publisher.stamped else "log")
    for computer in computers[1:]:
        clock = computer.settled
        for publisher, times in computer.members:
            _place(timeline, publisher, robot.from_log(clock.to_log(times)), clock, "other")
            if not clock.is_recorders and all(member.camera for member, _ in computer.members):
                timeline.by_arrival.add(publisher.signal)
        for jump in clock.jumps:
            before, after = robot.from_log(clock.to_log(np.array(jump[:2]))).tolist()
            timeline.jumps.append((computer.members[0][0].signal, Jump(before, max(after, before + 1), jump.size_ns)))
    for publisher in others:
        if not publisher.stamped:
            _place(timeline, publisher, robot.from_log(publisher.track.log_ns), None, "log")
            if publisher.camera:
                timeline.by_arrival.add(publisher.signal)
    return timeline


def _publishers(
    name: str, mapping: SignalMapping, track: Track, log_time: LogTime, ticks: Times, *, logs_ticks: bool, leads: bool
) -> Iterator[Publisher]:
    # A plan's stamp says when to start, not when it was sent.
    by_stamp = mapping.clock != "log" and track.due_ns is None
    track, logged = log_time.rising(track, by_stamp=by_stamp)
    stamp, tick_ns, is_camera = track.stamp_ns, 0, isinstance(mapping, CameraMapping)
    is_ticking = is_on(ticks, stamp) or is_coarse(track, logs_ticks=logs_ticks) or (is_camera and skips_ticks(track))
    if by_stamp and is_ticking:
        tick_ns = tick_of(ticks if is_on(ticks, stamp) else stamp)
        # A coarse stamp is up to a tick early, which would bring a command from the future.
        by_stamp, stamp = bool(mapping.clock) or not isinstance(mapping, CommandMapping), spread(stamp)
    elif by_stamp and has_stamps(stamp) and not is_camera:
        stuck = frozen(track.log_ns, stamp, track.values)
        if leads or not stuck.any():
            stamp = np.where(stuck, 0, stamp) if stuck.any() else stamp
        else:
            yield Publisher(name, mapping, track.take(stuck), False, logged[stuck], logged[stuck], int(stuck.sum()))
            track, logged, stamp = track.take(~stuck), logged[~stuck], stamp[~stuck]
    if by_stamp and has_stamps(stamp):
        mended, strays = mend_strays(track.log_ns, stamp)
        original = track.stamp_ns if stamp.all() else np.where(stamp, track.stamp_ns, logged)
        yield Publisher(name, mapping, track, True, mended, original, strays, tick_ns)
    elif by_stamp and mapping.clock:
        raise CaptureError(f"{name} sets `clock: {mapping.clock}`, but {track.topic} has no stamps. Remove `clock`.")
    else:
        yield Publisher(name, mapping, track, False, logged, logged, 0)


def _place(timeline: Timeline, publisher: Publisher, times: Times, clock: Clock | None, kind: ClockKind) -> None:
    timeline.tracks[publisher.signal].append(TimedTrack(publisher.track, times, publisher.original))
    shown = slice(0, 1 + int(np.searchsorted(times, min((j.before_ns for _, j in timeline.jumps), default=times[-1]))))
    timing = SignalTiming(
        publisher.signal,
        rate_hz=None,
        clock=kind,
        offset_s=int(times[0] - publisher.stamp[0]) / SECOND,
        lag_s=least_lag(publisher.track.log_ns[shown], publisher.stamp[shown]) / SECOND,
        drift_ppm=round(clock.stretches[0].lag.drift * 1e6, 1) if clock else 0.0,
        stray_stamps=publisher.strays,
    )
    timeline.timings.setdefault(publisher.signal, timing)
