"""Brings every source onto the robot's clock."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bagmill.align.clock import Clock, Jump, is_queueing
from bagmill.align.envelope import SHARED_NS, fit_envelope
from bagmill.align.log_time import LogTime
from bagmill.align.stamps import JUMP_NS, falls, find_steps, frozen, has_stamps, least_lag, mend_strays
from bagmill.align.ticks import is_coarse, is_on, spread
from bagmill.episode import Times
from bagmill.errors import CaptureError
from bagmill.project.sources import Camera, Command, Stamped
from bagmill.signals.signal import Signal, Track
from bagmill.units import SECOND

_SLOWEST_RENDERING_NS = 10 * SECOND


@dataclass(frozen=True)
class TimedTrack:
    track: Track
    time_ns: Times  # on the robot's clock
    original_ns: Times  # the stamp as recorded, or the log time where that was used


@dataclass(frozen=True)
class Timeline:
    robot: Clock
    log_time: LogTime
    tracks: dict[str, list[TimedTrack]]  # by source
    jumps: list[tuple[str, Jump]]  # on the robot's clock, with the source that showed each
    by_arrival: set[str]  # cameras that keep their transport delay
    mappings: dict[str, dict[str, Any]]  # by source, for the lineage

    def logged_at(self, time_ns: int) -> int:
        """In log time that only rises, so that no two moments of a capture share one."""
        return int(self.robot.to_log(np.array([time_ns]))[0])


@dataclass
class _Publisher:
    source: str
    settings: Stamped
    track: Track
    stamped: bool
    stamp: Times
    original: Times
    strays: int

    @property
    def camera(self) -> bool:
        return isinstance(self.settings, Camera)


@dataclass
class _Computer:
    """A clock, and the publishers that share it, each with its samples' times on it."""

    clock: Clock
    members: list[tuple[_Publisher, Times]] = field(default_factory=list)
    least_ns: int = 0

    @classmethod
    def of(cls, publisher: _Publisher) -> "_Computer":
        clock, times = Clock.of(publisher.track.log_ns, publisher.stamp, camera=publisher.camera)
        _check_order(publisher, times)
        return cls(clock, [(publisher, times)])

    @property
    def own(self) -> bool:
        return self.members[0][0].settings.clock == "own"

    def lag_of(self, publisher: _Publisher) -> tuple[Times, int | None]:
        """Its times on this clock, and how much later than this clock's own samples it arrives, if that is steady."""
        times = self.clock.times_of(publisher.track.log_ns, publisher.stamp)
        arrived = np.maximum.accumulate(self.clock.from_log(publisher.track.log_ns))
        # A backlog that never clears looks like a step too, but leaves the stamps even.
        if any(step.in_stamps or step.lag_change_ns > SECOND for step in find_steps(arrived, times)):
            return times, None
        lag = fit_envelope(arrived, times)
        delayed = lag.kind == "uneven" or (publisher.camera and is_queueing(lag)) or self.clock.is_simulated
        # Delays only add, so a lag that keeps falling below this clock's is another clock's.
        return times, lag.lag_ns if lag.kind == "steady" or (delayed and lag.lag_ns > -SHARED_NS) else None

    def takes(self, publisher: _Publisher) -> bool:
        times, lag = self.lag_of(publisher)
        # No other clock shows nearly the time that a simulator does, so a camera that lags it is only slow to render.
        renders = publisher.camera and self.clock.is_simulated and self.clock.is_far_from_log
        if (
            lag is None
            or not -SHARED_NS < lag < (_SLOWEST_RENDERING_NS if renders else SHARED_NS)
            or _steps_back(times)
        ):
            return False
        self.members.append((publisher, times))
        # Against a simulator's envelope, a lag is too noisy to correct it by.
        self.least_ns = 0 if self.clock.is_simulated else min(self.least_ns, lag)
        return True


def build_timeline(signals: dict[str, Signal], sources: dict[str, Stamped]) -> Timeline:
    """The first of the sources is the first state part, whose clock is the robot's."""
    first = next(iter(sources))
    if not signals[first].tracks:
        raise CaptureError(f"{first} never changes, so it cannot give the robot's clock. Put a measured part first.")
    reference = max(signals[first].tracks, key=lambda track: len(track.log_ns))
    log_time = LogTime.of(reference)
    pairs = [(name, track) for name in sources for track in signals[name].tracks]
    pairs.sort(key=lambda pair: (pair[1] is not reference, isinstance(sources[pair[0]], Camera), -len(pair[1].log_ns)))
    ticks = reference.stamp_ns[: None if is_coarse(reference) else 0]
    leader, *others = (
        publisher
        for name, track in pairs
        for publisher in _publishers(name, sources[name], track, log_time, ticks, leads=track is reference)
    )
    computers = [_Computer.of(leader)]
    for publisher in others:
        if publisher.stamped:
            _assign(publisher, computers)

    robot = computers[0].clock.settled(computers[0].least_ns, own=computers[0].own)
    timeline = Timeline(robot, log_time, {name: [] for name in sources}, [], set(), {})
    timeline.jumps.extend((first, jump) for jump in robot.jumps)
    for *around, size in log_time.jumps():
        before, after = robot.from_log(np.array(around)).tolist()
        timeline.jumps.append(("the recorder", Jump(before, max(after, before + 1), int(size))))
    for publisher, times in computers[0].members:
        _place(timeline, publisher, times, robot, "robot" if publisher.stamped else "log")
    for computer in computers[1:]:
        clock = computer.clock.settled(computer.least_ns, own=computer.own)
        for publisher, times in computer.members:
            _place(timeline, publisher, robot.from_log(clock.to_log(times)), clock, "other")
            if not clock.is_recorders and all(member.camera for member, _ in computer.members):
                timeline.by_arrival.add(publisher.source)
        for jump in clock.jumps:
            before, after = robot.from_log(clock.to_log(np.array(jump[:2]))).tolist()
            timeline.jumps.append((computer.members[0][0].source, Jump(before, max(after, before + 1), jump.size_ns)))
    for publisher in others:
        if not publisher.stamped:
            _place(timeline, publisher, robot.from_log(publisher.track.log_ns), None, "log")
            if publisher.camera:
                timeline.by_arrival.add(publisher.source)
    return timeline


def _publishers(
    name: str, settings: Stamped, track: Track, log_time: LogTime, ticks: Times, *, leads: bool
) -> Iterator[_Publisher]:
    # A plan's stamp says when to start, not when it was sent.
    by_stamp = settings.clock != "log" and track.due_ns is None
    track, logged = log_time.rising(track, by_stamp=by_stamp)
    stamp = track.stamp_ns
    if by_stamp and (is_on(ticks, stamp) or is_coarse(track)):
        # A coarse stamp is up to a tick early, which would bring a command from the future.
        by_stamp, stamp = bool(settings.clock) or not isinstance(settings, Command), spread(stamp)
    elif by_stamp and has_stamps(stamp) and not isinstance(settings, Camera):
        stuck = frozen(track.log_ns, stamp, track.values)
        if leads or not stuck.any():
            stamp = np.where(stuck, 0, stamp) if stuck.any() else stamp
        else:
            yield _Publisher(name, settings, track.take(stuck), False, logged[stuck], logged[stuck], int(stuck.sum()))
            track, logged, stamp = track.take(~stuck), logged[~stuck], stamp[~stuck]
    if by_stamp and has_stamps(stamp):
        mended, strays = mend_strays(track.log_ns, stamp)
        original = track.stamp_ns if stamp.all() else np.where(stamp, track.stamp_ns, logged)
        yield _Publisher(name, settings, track, True, mended, original, strays)
    elif by_stamp and settings.clock:
        raise CaptureError(f"{name} sets `clock: {settings.clock}`, but {track.topic} has no stamps. Remove `clock`.")
    else:
        yield _Publisher(name, settings, track, False, logged, logged, 0)


def _assign(publisher: _Publisher, computers: list[_Computer]) -> None:
    robot, choice = computers[0], publisher.settings.clock
    for computer in computers:
        for other, times in computer.members:
            if other.stamp is publisher.stamp and (other.settings.clock, other.camera) == (choice, publisher.camera):
                computer.members.append((publisher, times))
                return
    if choice == "header":
        robot.members.append((publisher, robot.clock.times_of(publisher.track.log_ns, publisher.stamp)))
        _check_order(*robot.members[-1])
        return
    if choice is None:
        if robot.takes(publisher):
            return
        lag = robot.lag_of(publisher)[1] if publisher.camera else None
        if lag is not None and SHARED_NS <= lag <= SECOND:
            raise CaptureError(
                f"{publisher.source} ({publisher.track.topic}) reaches the recorder {lag / SECOND:.2f} s later than "
                "the robot's joints. It may be slow or on another clock, and the file cannot tell which. Set "
                "`clock: header` on it if it shares the robot's clock, or `clock: own` if it does not."
            )
        if any(not computer.own and computer.takes(publisher) for computer in computers[1:]):
            return
    computers.append(_Computer.of(publisher))


def _steps_back(times: Times) -> bool:
    return bool(falls(times).size and np.any(times < np.maximum.accumulate(times) - JUMP_NS))


def _check_order(publisher: _Publisher, times: Times) -> None:
    if _steps_back(times):
        raise CaptureError(
            f"the stamps of {publisher.source} ({publisher.track.topic}) jump back and forth, as if two clocks wrote "
            "them, so their order is unknown. Set `clock: log` on it to use arrival times."
        )


def _place(timeline: Timeline, publisher: _Publisher, times: Times, clock: Clock | None, kind: str) -> None:
    timeline.tracks[publisher.source].append(TimedTrack(publisher.track, times, publisher.original))
    shown = slice(0, 1 + int(np.searchsorted(times, min((j.before_ns for _, j in timeline.jumps), default=times[-1]))))
    timeline.mappings.setdefault(
        publisher.source,
        {
            "clock": kind,
            "offset_s": int(times[0] - publisher.stamp[0]) / SECOND,
            "lag_s": least_lag(publisher.track.log_ns[shown], publisher.stamp[shown]) / SECOND,
            "drift_ppm": round(clock.stretches[0].lag.drift * 1e6, 1) if clock else 0.0,
            "stray_stamps": publisher.strays,
        },
    )
