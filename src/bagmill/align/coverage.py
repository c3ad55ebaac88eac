"""Finds the intervals of a capture in which every signal can be trusted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bagmill.align.actions import ActionPart, command_topics
from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.grid import step_ns
from bagmill.align.lost_commands import lost_commands, lost_in_turns
from bagmill.align.series import Series
from bagmill.align.stamps import JUMP_NS
from bagmill.align.takeovers import SwitchedSignal
from bagmill.align.timeline import Timeline
from bagmill.errors import CaptureError, listed
from bagmill.model.units import MILLISECOND, SECOND, to_ns
from bagmill.project.mappings import CameraMapping, CommandMapping
from bagmill.project.profile import Profile
from bagmill.readers.message import Loss
from bagmill.readers.names import same_topic
from bagmill.spool import blocks, neighbours

FIRST_COMMAND = "first command"

# A frame's stamp and its step differ by rounding, which must not cost the last frame.
_FRAME_SLACK_NS = MILLISECOND
_ROUNDING_NS = 1000  # so that a silence of exactly the limit is no gap


class Hole(NamedTuple):
    """An open interval that no grid may enter."""

    start_ns: int
    end_ns: int
    signal: str
    reason: str
    end_log_ns: int | None = None  # when the sample that ended it was logged


@dataclass(frozen=True)
class TrustedInterval:
    start_ns: int
    end_ns: int
    before: Hole
    after: Hole


@dataclass(frozen=True)
class Coverage:
    intervals: list[TrustedInterval]
    first_ns: int  # the first and last sample of any signal
    last_ns: int
    commanded_ns: int  # when the action is known, or else first_ns
    awaited_ns: int  # how long some part of it was still unknown after the first command


def find_coverage(
    measured: list[AlignedSignal],
    actions: list[ActionPart],
    timeline: Timeline,
    losses: Sequence[Loss],
    profile: Profile,
) -> Coverage:
    commands = [series for part in actions for series in part.signal.series]
    if not (commands or all(part.signal.is_default for part in actions)):
        topics = listed(topic for part in actions for topic in command_topics(part.signal.mapping))
        raise CaptureError(f"no command was given on {topics}, so it holds no demonstration.")
    pairs = [(signal, series) for signal in measured for series in signal.series]
    everything = commands + [series for _, series in pairs]
    earliest = min(int(series.time_ns[0]) for series in everything)
    # A latched sample may be from long before the recording began.
    first_logged = min(block.min() for series in everything for _, block in blocks(series.log_ns))
    began = int(timeline.robot.from_log(np.array([first_logged]))[0])
    first = earliest if earliest > began - SECOND else began
    last = max(series.last_ns for series in everything)
    first_command = min((int(series.time_ns[0]) for series in commands), default=first)
    commanded = max([first_command, *(ready for part in actions if (ready := part.ready_ns) is not None)])
    early, late = earliest - SECOND, last + SECOND
    holes = [
        Hole(early, commanded, FIRST_COMMAND if actions else "", ""),
        Hole(early, first, "", ""),
        Hole(last, late, "", ""),
    ]
    for signal, series in pairs:
        if not signal.begins_with_default:
            reason = f"{signal.name} began late{_or_unusable(signal)}"
            holes.append(Hole(early, int(series.time_ns[0]), signal.name, reason))
        holes.extend(_silences(signal, series, late, profile.rate))
    state = [part for part in measured if part.name.startswith("state.") and part.series]
    holes.extend(_lost_commands([part.signal for part in actions], state, late, profile.rate))
    jumps = [
        Hole(jump.before_ns, jump.after_ns, name, f"the clock of {name} jumped by {jump.size_ns / SECOND:+.2f} s")
        for name, jump in timeline.jumps
    ]
    holes = [_blamed(hole, jumps) for hole in holes] + jumps
    signals = [signal for signal in (*measured, *(part.signal for part in actions)) if not signal.is_default]
    for switched in (signal for signal in signals if isinstance(signal, SwitchedSignal)):
        holes.extend(_unknown_turns(switched, losses, timeline, late, profile.rate))
    markers = [topic for marker in profile.episodes.markers().values() for topic in marker.topic]
    holes.extend(hole for loss in losses for hole in _losses(loss, signals, markers, timeline, late))
    intervals = _between(holes)
    if not intervals:
        extents = listed(
            f"{signal.name} {(series.time_ns[0] - first) / SECOND:.1f} to {(series.time_ns[-1] - first) / SECOND:.1f} s"
            for signal, series in pairs + [(part.signal, sent) for part in actions for sent in part.signal.series]
        )
        raise CaptureError(f"its signals never run at the same time: {extents}. Check their `clock` and `latency_s`.")
    return Coverage(intervals, first, last, commanded, commanded - max(first_command, first))


def _blamed(hole: Hole, jumps: list[Hole]) -> Hole:
    """Blame a hole on a clock's jump where the two coincide. Every signal falls silent while a simulator is reset."""
    for jump in jumps if hole.end_log_ns else ():
        if abs(hole.start_ns - jump.start_ns) + abs(hole.end_ns - jump.end_ns) < JUMP_NS:
            return hole._replace(signal=jump.signal, reason=jump.reason)
    return hole


def _silences(signal: AlignedSignal, series: Series, late: int, rate: Fraction) -> list[Hole]:
    mapping, times = signal.mapping, series.time_ns
    if mapping.on_change:
        return []
    slack = _FRAME_SLACK_NS if isinstance(mapping, CameraMapping) else 0
    # Two or three samples show no period. An observation may be that slow, but a state or a camera is not.
    period = series.period_ns if len(times) > 4 or signal.name.startswith("observations.") else 0
    limit = to_ns(mapping.max_gap_s) if mapping.max_gap_s else 4 * max(period, step_ns(rate))
    whose = signal.name
    if len(series.columns) < len(signal.names):
        whose += f" ({listed((signal.names[column] for column in series.columns), 3)})"
    holes = [Hole(int(times[-1]) + slack, late, signal.name, f"{whose} stopped early{_or_unusable(signal)}")]
    for first, [part] in neighbours(times):
        for row in np.flatnonzero(np.diff(part) > limit + _ROUNDING_NS).tolist():
            start, end = part[row : row + 2].tolist()
            reason = f"{whose} was silent{_or_unusable(signal)} for {(end - start) / SECOND:.2f} s"
            holes.append(Hole(start + slack, end, signal.name, reason, int(series.log_ns[first + row + 1])))
    return holes


def _or_unusable(signal: AlignedSignal) -> str:
    return " or gave no usable value" * signal.has_dropped


def _lost_commands(
    commands: list[AlignedSignal], state: list[AlignedSignal], late: int, rate: Fraction
) -> Iterator[Hole]:
    for signal, series in [(part, sent) for part in commands for sent in part.series]:
        if isinstance(signal, SwitchedSignal):
            lost = lost_in_turns(signal, series, commands, state, rate)
        else:
            rows = lost_commands(signal, series, commands, state, rate)
            lost = ((row, int(series.time_ns[row]) + series.period_ns, signal.name) for row in rows)
        for row, start, name in lost:
            if row + 1 == len(series.time_ns):
                yield Hole(start, late, signal.name, f"{name} stopped while the robot moved on")
            else:
                end = int(series.time_ns[row + 1])
                reason = f"{name} was silent for {(end - start) / SECOND:.2f} s while the robot moved on"
                yield Hole(start, end, signal.name, reason, int(series.log_ns[row + 1]))


def _unknown_turns(
    signal: SwitchedSignal, losses: Sequence[Loss], timeline: Timeline, late: int, rate: Fraction
) -> Iterator[Hole]:
    """Where it is unknown who was driving, or damage hit the branch in force."""
    for start, end, cause in signal.unknown_drivers(step_ns(rate)):
        when = getattr(signal.mapping, "when", "")
        yield Hole(start, min(end, late), signal.name, f"{when} is unknown, since {cause}")
    for loss in losses:
        start, end = timeline.robot.from_log(np.array([loss.start_ns, loss.end_ns])).tolist()
        for turn in (turn for turn in signal.turns if turn.start_ns <= end and start < turn.end_ns):
            for hole in _losses(loss, [turn.signal], [], timeline, late):
                yield hole._replace(
                    start_ns=max(hole.start_ns, turn.start_ns - 1), end_ns=min(hole.end_ns, turn.end_ns)
                )


def _losses(
    loss: Loss, signals: list[AlignedSignal], markers: list[str], timeline: Timeline, late: int
) -> Iterator[Hole]:
    def is_hit(topics: Sequence[str]) -> bool:
        return bool(topics) and (loss.topics is None or any(same_topic(topic) in loss.topics for topic in topics))

    start, end = timeline.robot.from_log(np.array([loss.start_ns, loss.end_ns])).tolist()
    if is_hit(markers):
        yield Hole(start - 1, end + 1, "damage", loss.why)
    for signal in (candidate for candidate in signals if is_hit(candidate.mapping.topics)):
        yield Hole(start - 1, end + 1, signal.name, loss.why)
        if isinstance(signal.mapping, CommandMapping) or signal.mapping.on_change:
            # What was held before may have been replaced unseen, so it is unknown until it is sent again.
            for series in signal.series:
                before = int(np.searchsorted(series.log_ns, loss.start_ns)) - 1
                again = int(np.searchsorted(series.log_ns, loss.end_ns, side="right"))
                until = int(series.time_ns[again]) if again < len(series.time_ns) else late
                # The lost message was stamped before it was logged, by about as much as the message before it.
                delay = (
                    timeline.robot.from_log(series.log_ns[[before]])[0] - series.time_ns[before] if before >= 0 else 0
                )
                since = start - 1 - int(np.clip(delay, 0, SECOND))
                yield Hole(since, max(until, end), signal.name, f"{loss.why}, and {signal.name} is unknown")


def _between(holes: list[Hole]) -> list[TrustedInterval]:
    # Of holes that begin together the longest comes first, and of those, one with a signal to blame.
    holes = sorted(holes, key=lambda hole: (hole.start_ns, -hole.end_ns, not hole.signal))
    intervals, widest = [], holes[0]
    for hole in holes[1:]:
        if hole.start_ns >= widest.end_ns:
            intervals.append(TrustedInterval(widest.end_ns, hole.start_ns, widest, hole))
        if hole.end_ns > widest.end_ns:
            widest = hole
    return intervals
