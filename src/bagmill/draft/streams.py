"""The fields of messages, and the arrays of sets, that could be a state or a command."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from typing import Literal

import numpy as np

from bagmill.draft import vocabulary as usual
from bagmill.draft.evidence import Following, Timed, following, slope_error
from bagmill.draft.vocabulary import GRIPPER, side_of, words
from bagmill.model.episode import Array
from bagmill.overview.capture import Overview
from bagmill.overview.topic_info import TopicInfo

_NO_MOTION = ("Clock", "Log", "CameraInfo", "CameraCalibration", "BatteryState", "Temperature", "Joy", "LaserScan")
_MOST_COLUMNS = 200
_SPEEDS = {"position": "velocity", "positions": "velocities", "pos": "vel", "q": "dq"}
_SLOPE_FITS = 0.1


@dataclass(eq=False)
class Stream:
    """One field or array, with its values in each sampled capture."""

    info: TopicInfo
    path: str
    names: list[str]  # empty where the file has none
    size: int
    captures: list[Timed | None]
    stated: Literal["state", "command"] | None = None  # by its type or by a set's standard, which no user names
    speeds: "Stream | None" = None  # the velocities of these positions
    more_topics: tuple[str, ...] = ()  # of a command that comes on several
    _fits: dict["Stream", Following | None] = field(default_factory=dict, init=False)

    @property
    def topic(self) -> str:
        return self.info.topic

    @property
    def is_steady(self) -> bool:
        return self.info.is_regular or self.info.is_array

    @property
    def is_sets_action(self) -> bool:
        """Whether a set calls this its action. It then is, even if it never changes, as a steady delta does not."""
        return self.stated == "command" and self.info.is_array

    @cached_property
    def text(self) -> str:
        return words(f"{self.topic}/{self.path}")

    @cached_property
    def values(self) -> Array:
        values = np.vstack([np.empty((0, self.size)), *(timed.values for timed in self.captures if timed)])
        return np.asarray(values[np.isfinite(values).all(axis=1)])

    @cached_property
    def moves(self) -> Array:
        return np.asarray(np.any([np.zeros(self.size), *(timed.moves for timed in self.captures if timed)], axis=0))

    @cached_property
    def form(self) -> str:
        """`joints`, `pose`, `twist` or `rate`. Numbers of no known form count as joints."""
        is_xyz = {re.split("[._]", name)[-1] for name in self.names} >= set("xyz") and not re.search(
            "joint|qpos", self.text
        )
        if (self.size == 6 or is_xyz) and ("Twist" in self.info.kind or self.path.endswith("twist")):
            return "twist"
        # A bare array says what it is only through its topic, as in /velocity_controller/commands.
        if usual.RATE.search(self.text if self.path == "data" else words(self.topic).rpartition("/")[2]):
            return "rate"
        if usual.RATE.search(self.path.lower()):
            return "rate"
        is_tool = re.search(f"{usual.TOOL.pattern}|pose|quat", self.text) and not re.search(
            "joint|qpos|hand", self.text
        )
        turns = self.size > 6 and self.moves[3:7].any()
        is_unit = turns and np.allclose(np.linalg.norm(self.values[:, 3:7], axis=1), 1, atol=1e-3)
        is_typed = self.path in self.info.fields and self.info.fields[self.path].is_pose
        return "pose" if is_xyz or is_typed or is_unit or (is_tool and self.size > 2 and not self.names) else "joints"

    @cached_property
    def limb(self) -> str:
        """What its names say that it is of. That is an arm, unless they say otherwise."""
        if self.form == "twist":  # an arm's leaves the plane of the floor
            is_planar = not self.moves[2:5].any() and not re.search("servo|arm|twist_cmd", self.text)
            return "base" if is_planar or "cmd_vel" in self.text else "arm"
        text = self.text + self.info.kind.lower() + " gripper" * all(map(GRIPPER.search, self.names or [""]))
        text = text.replace("cmd_vel", "") if self.size > 3 else text  # a floor has three degrees of freedom
        named = (limb for limb, pattern in usual.LIMBS.items() if self.form != "pose" and re.search(pattern, text))
        return next(named, "arm")

    @cached_property
    def sounds_like_command(self) -> bool:
        texts = words(self.topic), words(self.path), *self.names[: self.form == "pose"]
        is_named = any(word.search(text) for word in (usual.SENT, usual.LEADER) for text in texts)
        return self.stated == "command" if self.stated else is_named

    @cached_property
    def sounds_like_joints(self) -> bool:
        """Whether it has the form and the name of measured joints, or of a gripper's or a torso's one number."""
        is_named = usual.JOINTS.fullmatch(self.text) or (
            self.path in ("data", "") and re.search("joint|qpos|(arm|hand|gripper).*(state|pos)", self.text)
        )
        is_whole = is_named and (self.names or (self.is_steady and self.size > 3))
        is_small = (
            self.is_steady and self.size <= 3 and usual.SMALL_LIMB.fullmatch(self.text) and self.info.kind != "Bool"
        )
        return self.stated == "state" or (self.form == "joints" and bool(is_whole or is_small))

    @cached_property
    def slopes(self) -> "Stream":
        """The velocities of these positions, whether or not they are recorded."""
        captures = [timed and Timed(timed.times_s, timed.slope_at(timed.times_s)) for timed in self.captures]
        return replace(self, captures=captures)

    def only(self, columns: list[int]) -> "Stream":
        """Some of this stream's columns, as a stream."""
        captures = [timed and Timed(timed.times_s, timed.values[:, columns]) for timed in self.captures]
        return replace(self, names=[self.names[c] for c in columns if self.names], size=len(columns), captures=captures)

    def shared_words(self, other: "Stream") -> int:
        return len(set(re.split("[/_]", self.text)) & set(re.split("[/_]", words(other.topic))))

    def is_like(self, other: "Stream") -> bool:
        """Whether two topics have the same shape, as those of two arms of one make do."""
        is_same_shape = (self.info.kind, self.path, self.size) == (other.info.kind, other.path, other.size)
        return is_same_shape and self.topic != other.topic

    def followed_by(self, state: "Stream") -> Following | None:
        if state not in self._fits:
            # Names break ties: a joint's own, and less so the side and the kind that the topic names.
            side, is_gripper = side_of(self.text), self.limb == "gripper"
            joints = state.names or [" "] * state.size
            hints = [(side_of(joint) == side != "") + (is_gripper and bool(GRIPPER.search(joint))) for joint in joints]
            alike = np.where(np.equal.outer(self.names or [""] * self.size, joints), 1, 0.2 * np.array(hints))
            self._fits[state] = following(_together(self, state), alike)
        return self._fits[state]

    def is_slope_of(self, positions: "Stream") -> bool:
        """Whether these are the velocities of the positions. Those that come earlier command them instead."""
        now, earlier = (slope_error(_together(positions, self), lead_s) for lead_s in (0, 0.05))
        return now < _SLOPE_FITS and (self.topic == positions.topic or (now < earlier and not self.sounds_like_command))


def _together(first: Stream, second: Stream) -> list[tuple[Timed, Timed]]:
    return [(mine, theirs) for mine, theirs in zip(first.captures, second.captures, strict=True) if mine and theirs]


def stream_of(info: TopicInfo, path: str, samples: list[Overview], members: list[str] | None = None) -> Stream:
    """`members` are the names to take from the field, if not all."""
    names, size = (members, len(members)) if members else (info.fields[path].names, info.fields[path].size)
    is_goal = re.match(r"(goal|request|reference|desired)\.", path)
    is_command = is_goal or re.search("(Command|Cmd|JointTrajectory|JointJog)$", info.kind)
    captures = [(rows := sample.values(info.topic, path, names, size)) and Timed(*rows) for sample in samples]
    return Stream(info, path, names, size, captures, "command" if is_command else None)


def streams_of(info: TopicInfo, samples: list[Overview]) -> Iterator[Stream]:
    """The fields of a bag's topic that may be positions or commands."""
    if info.kind in _NO_MOTION or usual.NO_MOTION.search(info.topic):
        return
    paths = [
        p for p, f in info.fields.items() if 0 < f.size <= _MOST_COLUMNS and not usual.HOUSEKEEPING.search(words(p))
    ]
    paths = [
        p
        for p in paths
        if not p.startswith("request.") or GRIPPER.search(info.topic) or usual.JOINTS.fullmatch(words(p))
    ]
    kept = [
        stream_of(info, path, samples) for path in paths if not usual.RATE.search(path.lower().replace("twist", ""))
    ]
    if not kept or (kept[0].sounds_like_command and not any(position.moves.any() for position in kept)):
        rates = [stream_of(info, path, samples) for path in paths if "vel" in path.lower()]
        kept = rates if any(rate.moves.any() for rate in rates) else kept or rates
    kept = [s for s in kept if s.names or not any(timed.counts for timed in s.captures if timed)]
    # Some types have a field for each joint or axis. A gripper has one joint, among its driver's registers.
    siblings = defaultdict(list)
    for number in (s for s in kept if s.size == 1 and not s.names and not GRIPPER.search(info.topic + info.kind)):
        siblings[number.path.rpartition(".")[0], bool(usual.SENT.search(words(number.path)))].append(number)
    for (holder, _), numbers in siblings.items():
        if len(numbers) > 2 and not any(s.size > 1 and s.path.rpartition(".")[0] == holder for s in kept):
            members = [number.path.rpartition(".")[2] for number in numbers]
            kept = [stream_of(info, holder, samples, members), *(s for s in kept if s not in numbers)]
    settings = [s for s in kept if s.size == 1 and not (s.names or s.moves.any() or s.limb == "gripper")]
    for positions in [s for s in kept if s not in settings] or kept[:1]:
        path = re.sub(f"({'|'.join(_SPEEDS)})$", lambda word: _SPEEDS[word[0]], positions.path)
        if (
            (speeds := info.fields.get(path))
            and path != positions.path
            and (speeds.names or speeds.size == positions.size)
        ):
            positions.speeds = stream_of(info, path, samples, positions.names)
        yield positions


def without_speeds(streams: list[Stream]) -> list[Stream]:
    """Make each stream that is another's derivative that one's `speeds`, whatever its name. Returns the others."""
    for positions, speeds in permutations([stream for stream in streams if stream.moves.any()], 2):
        if positions.form == "joints" and positions.size == speeds.size and speeds.is_slope_of(positions):
            positions.speeds = positions.speeds or speeds
            streams = [stream for stream in streams if stream is not speeds]
    return streams


def with_goals_joined(streams: list[Stream]) -> list[Stream]:
    """Join the topics that send goals to one gripper, such as one that closes it and one that opens it."""
    groups = defaultdict(list)
    for goal in (s for s in streams if s.sounds_like_command and not s.info.is_regular):
        if gripper := re.match(rf".*?({GRIPPER.pattern})[^/]*/", goal.topic):
            groups[gripper[0], side_of(goal.text), goal.path, goal.size, *goal.names].append(goal)
    for first, *others in (group for group in groups.values() if group[1:]):
        captures = [Timed.merged(timed) for timed in zip(*(goal.captures for goal in (first, *others)), strict=True)]
        joined = replace(first, captures=captures, more_topics=tuple(goal.topic for goal in others))
        streams = [joined if stream is first else stream for stream in streams if stream not in others]
    return streams
