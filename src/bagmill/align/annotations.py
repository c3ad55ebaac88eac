"""An annotation's value at any time: what its topic last said."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagmill.align.demonstrations import is_one_of
from bagmill.align.envelope import SHARED_NS, STEADY_NS
from bagmill.align.resample import last_before
from bagmill.align.timeline import Timeline
from bagmill.errors import CaptureError, listed
from bagmill.model.annotations import Annotation, AnnotationKind
from bagmill.model.episode import Array, Times
from bagmill.model.facts import ClockKind
from bagmill.model.units import to_ns
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.profile import Profile
from bagmill.readers.message import Loss
from bagmill.readers.names import same_topic
from bagmill.readers.signal import Track

MAX_TEXT = 2000  # characters; every step holds a copy
EVER_NS = 2**62

_WORDS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off", ""), False)


@dataclass(frozen=True)
class HeldAnnotation:
    mapping: AnnotationMapping
    choices: Array  # the values that it takes
    time_ns: Times  # from when each code holds; the first is the default's, from before all time
    codes: Times  # indexes into `choices`
    sent_ns: Times  # when it was sent
    lost: tuple[tuple[int, int], ...] = ()  # from damage that may have taken a message until the next message

    def at(self, grid: Times) -> Array:
        return np.asarray(self.choices[self.codes[last_before(self.time_ns, grid)]])


def held_annotation(
    name: str, profile: Profile, said: Sequence[Any], time_ns: Times, codes: Times, damaged_ns: Sequence[int] = ()
) -> HeldAnnotation | None:
    """`codes` are indexes into `said`. None if neither the profile nor any message tells the annotation's kind."""
    mapping = profile.annotations[name]
    if not (kind := profile.kind_of(name) or _kind_of(said)):
        return None
    [none] = Annotation(name, kind).none(1).tolist()
    try:
        default = none if mapping.default is None else _as_kind(mapping.default, kind)
        values = [default if value is None else _as_kind(_meant(value, mapping), kind) for value in said]
    except ValueError as error:
        raise CaptureError(f"annotations.{name} reads {listed(mapping.topic)}, but {error}") from None
    is_told = np.array([not (mapping.on_change and value in (None, "")) for value in said], bool)[codes]
    rows = np.flatnonzero(is_told)[np.argsort(time_ns[is_told], kind="stable")]
    sent_ns, codes = time_ns[rows] - to_ns(mapping.latency_s or 0), codes[rows] + 2
    ends = np.append(sent_ns, EVER_NS)
    timeout_ns = to_ns(mapping.timeout_s) if mapping.timeout_s else None
    lapses = sent_ns[np.diff(ends) > timeout_ns] + timeout_ns + 1 if timeout_ns else sent_ns[:0]
    lost = tuple((start, int(ends[np.searchsorted(sent_ns, start, "right")])) for start in damaged_ns)
    times = np.concatenate([[-EVER_NS], lapses, np.array(damaged_ns, np.int64), sent_ns])
    codes = np.concatenate([np.zeros(1 + len(lapses), np.int64), np.ones(len(lost), np.int64), codes])
    order = np.argsort(times, kind="stable")
    return HeldAnnotation(mapping, np.array([default, none, *values]), times[order], codes[order], sent_ns, lost)


def damaged_at(mapping: AnnotationMapping, losses: Sequence[Loss], timeline: Timeline) -> list[int]:
    """When damage may have taken one of its messages, on the robot's clock."""
    topics = set(map(same_topic, mapping.topic))
    starts = [loss.start_ns for loss in losses if loss.topics is None or topics & loss.topics]
    return list(timeline.robot.from_log(np.array(starts, np.int64)).tolist()) if starts else []


def on_robot_clock(
    name: str, mapping: AnnotationMapping, track: Track, timeline: Timeline
) -> tuple[Times, Times, ClockKind]:
    """The time and the code of each message, and the clock that placed them.

    A few messages cannot show a clock of their own, and must not sway how the signals are timed. So their stamps count
    only where they fit the robot's clock or the recorder's, and otherwise their arrival does.
    """
    track, logged = timeline.log_time.rising(track, by_stamp=False)
    robot, stamp = timeline.robot, track.stamp_ns
    arrived, is_stamped = robot.from_log(track.log_ns), stamp != 0
    if mapping.clock in ("header", "recorder") and not is_stamped.any():
        raise CaptureError(f"{name} sets `clock: {mapping.clock}`, but {track.topic} has no stamps. Remove `clock`.")
    if is_stamped.any() and mapping.clock not in ("log", "own"):
        on_recorder = robot.from_log(np.where(is_stamped, stamp - logged, 0) + track.log_ns)
        readings = {"header": robot.times_of(track.log_ns, stamp), "recorder": on_recorder}
        for clock, times in readings.items():
            delays = arrived - times
            fits = ((delays > -STEADY_NS) & (delays < SHARED_NS))[is_stamped]
            if mapping.clock == clock or (not mapping.clock and fits.mean() >= 0.5):
                is_sound = is_stamped & ((delays > -STEADY_NS) | bool(mapping.clock))
                # A stamp that was set once, or sticks, says nothing of the later messages.
                is_sound[1:] &= (stamp[1:] != stamp[:-1]) & (bool(mapping.clock) | (times[1:] >= times[:-1]))
                return np.where(is_sound, times, arrived), track.values[:, 0], "robot" if clock == "header" else "other"
    return arrived, track.values[:, 0], "log"


def _kind_of(said: Sequence[Any]) -> AnnotationKind | None:
    types = {type(value) for value in said if value is not None}
    return None if not types else "text" if str in types else "flag" if types == {bool} else "number"


def _meant(value: Any, mapping: AnnotationMapping) -> Any:
    if mapping.value:
        return is_one_of(value, mapping.value)
    return mapping.texts.get(_as_text(value), value) if mapping.texts else value


def _as_kind(value: Any, kind: AnnotationKind) -> str | bool | float:
    if kind == "text":
        return _as_text(value)
    try:
        number = float(_WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value)
    except ValueError:
        remedy = "Name the word that means true as its `value`" if kind == "flag" else "Give it a text as its `default`"
        raise ValueError(f"it says {value!r:.40}, which is no {kind}. {remedy}.") from None
    if kind == "flag":
        return not math.isnan(number) and number != 0
    return number if math.isfinite(number) and value != "" else math.nan


def _as_text(value: Any) -> str:
    if not isinstance(value, str):
        return str(value).lower().removesuffix(".0")
    if len(value) > MAX_TEXT:
        raise ValueError(
            f"it says a text of {len(value):,} characters, over the limit of {MAX_TEXT:,}. Choose a field."
        )
    return value.replace("\0", "").strip()  # fields of a fixed size are padded
