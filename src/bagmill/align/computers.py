"""Tells which publishers share a clock, from how long after its stamp each message reaches the recorder.

A publisher's lag is the least of its log times minus its stamps. Lags that differ by a steady amount under 0.2 s come
from one clock, so those stamps keep their relative timing, and a steady lag between 0 and 0.2 s is the recorder's
clock. A signal that is stamped over 10 ms ahead of its arrival, beside joints or commands that are not, has another
clock. Any other clock is mapped to log time by its lag, and from there to the robot's clock.

A camera that fits two clocks, or lags the robot by a steady 0.2 to 1 s, is refused until it sets `clock`. Only where
the joints and commands are all ahead by the same 20 to 60 ms is it taken to share their clock, with a flag. Beside a
simulator, a camera that lags by up to 10 s is slow to render, and keeps its stamps.
"""

from dataclasses import dataclass, field

import numpy as np

from bagmill.align.clock import Clock, is_queueing
from bagmill.align.envelope import SHARED_NS, STEADY_NS, fit_envelope
from bagmill.align.stamps import JUMP_NS, falls, find_steps, least_lag
from bagmill.errors import CaptureError
from bagmill.model.episode import Times
from bagmill.model.units import CALENDAR_NS, MILLISECOND, SECOND
from bagmill.project.mappings import CameraMapping, SignalMapping
from bagmill.readers.signal import Track

_SLOWEST_RENDERING_NS = 10 * SECOND
_ALIKE_NS = 20 * MILLISECOND  # between clocks this close, the choice does not matter
_USUAL_CAMERA_DELAY_NS = 60 * MILLISECOND
_CHOICES = (
    "Set `clock: header` on it if it shares the robot's clock, `clock: recorder` if it is stamped by the computer that "
    "records, or else `clock: own`."
)


@dataclass
class Publisher:
    signal: str
    mapping: SignalMapping
    track: Track
    stamped: bool
    stamp: Times
    original: Times
    strays: int
    tick_ns: int = 0  # the length of a tick, if the publisher reads a coarse clock

    @property
    def camera(self) -> bool:
        return isinstance(self.mapping, CameraMapping)

    @property
    def title(self) -> str:
        return f"{self.signal} ({self.track.topic})"


@dataclass(eq=False)
class Computer:
    """A clock and the publishers that share it, each with its samples' times on that clock."""

    clock: Clock
    members: list[tuple[Publisher, Times]] = field(default_factory=list)
    least_ns: int = 0

    @classmethod
    def of(cls, publisher: Publisher, *, beside_simulator: bool = False) -> "Computer":
        """Beside a simulator, a camera whose stamps fall behind is not queueing: it is simulated too."""
        may_queue = publisher.camera and not beside_simulator
        clock, times = Clock.of(publisher.track.log_ns, publisher.stamp, camera=may_queue)
        _check_order(publisher, times)
        return cls(clock, [(publisher, times)])

    @property
    def has_own_clock(self) -> bool:
        return self.members[0][0].mapping.clock == "own"

    @property
    def settled(self) -> Clock:
        """The clock with its final mapping to log time."""
        choice = self.members[0][0].mapping.clock
        return self.clock.settled(self.least_ns, is_recorders={"own": False, "recorder": True}.get(choice or ""))

    @property
    def lag_ns(self) -> int:
        """The least by which the recorder's clock is ahead of this computer's stamps, at the start."""
        return self.clock.stretches[0].lag.lag_ns + self.least_ns

    @property
    def shows_lead(self) -> bool:
        """Whether a stamp ahead of its arrival is evidence.

        A recorder reads a simulator's clock late, and then every stamp seems to be ahead.
        """
        return not self.clock.is_simulated and self.clock.stretches[0].from_log_ns >= CALENDAR_NS

    def lag_of(self, publisher: Publisher) -> tuple[Times, int | None]:
        """A publisher's times on this clock, and how much later it arrives than the clock's first publisher.

        The lag is None unless it is steady.
        """
        times = self.clock.times_of(publisher.track.log_ns, publisher.stamp)
        arrived = np.maximum.accumulate(self.clock.from_log(publisher.track.log_ns))
        for row, change, in_stamps in find_steps(arrived, times):
            # A backlog that never clears looks like a step too, but leaves the stamps even, and begins with a wait.
            if in_stamps or change > min(SECOND, 2 * int(np.diff(publisher.track.log_ns[row - 1 : row + 1])[0])):
                return times, None
        lag = fit_envelope(arrived, times)
        delayed = lag.kind == "uneven" or (publisher.camera and is_queueing(lag)) or self.clock.is_simulated
        # Delays only add, so a lag that keeps falling below this clock's is another clock's.
        return times, lag.lag_ns if lag.kind == "steady" or (delayed and lag.lag_ns > -SHARED_NS) else None

    def fit(self, publisher: Publisher) -> tuple[Times, int] | None:
        """A publisher's times and lag as `lag_of` gives them, or None if it cannot be on this clock."""
        times, lag = self.lag_of(publisher)
        # No other clock shows nearly the time that a simulator does, so a camera that lags it is only slow to render.
        renders = publisher.camera and self.clock.is_simulated and self.clock.is_far_from_log
        longest = _SLOWEST_RENDERING_NS if renders else SHARED_NS
        if lag is None or not -SHARED_NS < lag < longest or _steps_back(times):
            return None
        # Nothing arrives before it is stamped, so a lead comes from a clock. Only a camera's delay can hide much of it.
        lead = -min(self.lag_ns, self.lag_ns - self.least_ns + lag)
        apart = self.least_ns - lag if publisher.camera else abs(lag - self.least_ns)
        return None if self.shows_lead and lead > STEADY_NS and apart > max(STEADY_NS, lead / 2) else (times, lag)

    def take(self, publisher: Publisher, times: Times, lag_ns: int) -> None:
        self.members.append((publisher, times))
        # Against a simulator's envelope, a lag is too noisy to correct it by.
        self.least_ns = 0 if self.clock.is_simulated else min(self.least_ns, lag_ns)


def assign(publisher: Publisher, computers: list[Computer]) -> bool:
    """Put a publisher on one of the computers, or on a new one.

    The first computer is the robot's. Returns whether the choice was a guess.
    """
    robot, choice = computers[0], publisher.mapping.clock
    for computer in computers:
        for other, times in computer.members:
            # The same messages have one clock, whichever part of the profile names it.
            is_same = other.stamp is publisher.stamp and other.camera == publisher.camera
            if is_same and (choice == other.mapping.clock or (choice is None and computer.has_own_clock)):
                computer.members.append((publisher, times))
                return False
    if choice == "header":
        robot.members.append((publisher, robot.clock.times_of(publisher.track.log_ns, publisher.stamp)))
        _check_order(*robot.members[-1])
        return False
    if choice is None:
        fits = [
            (candidate, fit)
            for candidate in computers
            if not candidate.has_own_clock and (fit := candidate.fit(publisher))
        ]
        is_guess = publisher.camera and _check_camera(publisher, [candidate for candidate, _ in fits], computers)
        if not publisher.camera:
            fits.sort(key=lambda pair: abs(pair[1][1]))
        if fits:
            fits[0][0].take(publisher, *fits[0][1])
            return is_guess
    computers.append(Computer.of(publisher, beside_simulator=robot.clock.is_simulated))
    return False


def _check_camera(camera: Publisher, fitting: list[Computer], computers: list[Computer]) -> bool:
    """Refuse a camera whose delay hides which clock it has. Returns whether the first clock that fits is a guess."""
    robot = computers[0]
    lag = None if robot.has_own_clock or robot in fitting else robot.lag_of(camera)[1]
    if lag is not None and SHARED_NS <= lag <= SECOND:
        raise CaptureError(
            f"{camera.title} reaches the recorder {lag / SECOND:.2f} s later than the robot's joints. It may be slow "
            f"or on another clock, and the file cannot tell which. {_CHOICES}"
        )
    if not fitting or not fitting[0].shows_lead:
        return False
    leads = [max(0, -computer.lag_ns) for computer in fitting]
    if -STEADY_NS <= least_lag(camera.track.log_ns, camera.stamp) < SHARED_NS:
        leads.append(0)  # the recorder's own clock fits too
    if max(leads) - min(leads) <= _ALIKE_NS:
        return False
    # Where all the robot's topics are a little ahead, an ordinary delay explains why its camera is not.
    topics = {member.track.topic for member, _ in robot.members if not member.camera}
    if len(computers) == 1 and len(topics) > 1 and max(leads) < _USUAL_CAMERA_DELAY_NS:
        return True
    ahead = max(fitting, key=lambda computer: -computer.lag_ns).members[0][0]
    raise CaptureError(
        f"{ahead.title} is stamped {max(leads) / SECOND:.3f} s ahead of its arrival, so there are two clocks. "
        f"{camera.title} fits either, since its delay can hide the difference. {_CHOICES}"
    )


def _steps_back(times: Times) -> bool:
    return bool(falls(times).size and np.any(times < np.maximum.accumulate(times) - JUMP_NS))


def _check_order(publisher: Publisher, times: Times) -> None:
    if _steps_back(times):
        raise CaptureError(
            f"the stamps of {publisher.title} jump back and forth, as if two clocks wrote "
            "them, so their order is unknown. Set `clock: log` on it to use arrival times."
        )
