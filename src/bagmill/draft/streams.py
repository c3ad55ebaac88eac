"""The fields of a bag that could be a state or a command, each with its values and with what its name suggests."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from bagmill.draft.evidence import Following, Timed, following
from bagmill.draft.overview import TopicInfo
from bagmill.draft.samples import TopicSamples
from bagmill.model.episode import Array
from bagmill.project.mappings import NumberMapping

GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw|thumb|^drive_joint$", re.IGNORECASE)
ORDER = re.compile(r"command|(?<![a-z])cmd|target|goal|desired|setpoint|reference|equilibrium|ctrl$|[._]d$")
MEASURED = re.compile("state|status|feedback|measured|actual|current|present|follower|puppet|slave|obs|odom")
TOOL = re.compile(r"(?<![a-z])(eef?|tcp|tool0?|end(point)?)(?![a-z])|effector|cartesian|current_pose", re.IGNORECASE)
POSITIONS = re.compile(r"(.*[._])?(positions?|q?pos|q|joints|angles?)")

_LEADER = re.compile(r"(?<![a-z])action(?![a-z])|leader|master|teleop|gello|policy")
_IGNORED = re.compile(r"(action|trajectory)/(feedback|status)|result$|object|marker|aruco|detect|temper|battery")
_RATES = re.compile(r"vel|speed|effort|torque|force|wrench|acc|(?<![a-z])(d+q|tau|currents?$)")
_HOUSEKEEPING = re.compile(
    r"temp|volt|batter|error|output|imu_|gain|stiff|damp|time|count|checksum|reserve|version|status|response"
    r"|tolerance|epsilon|(?<![a-z])(k[pd]|vol|mode|seq|tick|crc|id)(?![a-z])"
)
_NO_MOTION = ("Clock", "Log", "CameraInfo", "CameraCalibration", "BatteryState", "Temperature", "Joy", "LaserScan")
_MOST_COLUMNS = 200
_SPEEDS = {"position": "velocity", "positions": "velocities", "pos": "vel", "q": "dq"}


@dataclass(eq=False)
class Stream:
    info: TopicInfo
    path: str
    names: list[str]  # empty where the message has none
    size: int
    form: str  # pose, twist or numbers
    captures: list[Timed | None]
    speeds: "Stream | None" = None  # the velocities of these positions
    more_topics: tuple[str, ...] = ()  # of a command that comes on several

    @property
    def topic(self) -> str:
        return self.info.topic

    @cached_property
    def text(self) -> str:
        return f"{self.topic} {self.path}".lower()

    @cached_property
    def moves(self) -> Array:
        return np.asarray(np.any([np.zeros(self.size), *(timed.moves for timed in self.captures if timed)], axis=0))

    @cached_property
    def travels(self) -> Array:
        """For each column, whether it moves further than a joint sags or settles."""
        return np.asarray(self.moves & (np.ptp(self.values, axis=0) > 0.1) if self.moves.any() else self.moves)

    @property
    def values(self) -> Array:
        values = np.vstack([np.empty((0, self.size)), *(timed.values for timed in self.captures if timed)])
        return np.asarray(values[np.isfinite(values).all(axis=1)])

    @property
    def is_bare(self) -> bool:
        return self.form == "numbers" and not self.names

    @property
    def is_gripper(self) -> bool:
        is_named = GRIPPER.search(self.text + self.info.kind) or re.search("hand(?!le)", self.text)
        return self.form == "numbers" and bool(is_named or (self.names and all(map(GRIPPER.search, self.names))))

    @property
    def is_event(self) -> bool:
        """Whether this is a switch or a single goal pose, which no joint tracks."""
        return self.info.kind == "Bool" or (self.form == "pose" and not self.info.is_regular)

    @property
    def drives_base(self) -> bool:
        """Whether this is a mobile base's twist. An arm's leaves the plane of the floor."""
        is_planar = not self.moves[2:5].any() and not re.search("servo|arm|twist_cmd", self.text)
        return self.form == "twist" and (is_planar or "cmd_vel" in self.text)

    @property
    def is_rate(self) -> bool:
        return NumberMapping.model_construct(topic=(self.topic,), field=self.path).is_rate

    @property
    def is_load(self) -> bool:
        """Whether its topic is named for forces, which some nodes send as a JointState's `position`."""
        return bool(re.search("(force|effort|torque)s? (data|position)$|currents? data$", self.text))

    @property
    def is_report(self) -> bool:
        """Whether this is a setpoint as a controller reports it."""
        return bool(re.search(r"state_(broadcaster|controller)|feedback| (reference|desired)\.", self.text))

    @property
    def only_commands(self) -> bool:
        """Whether its type, which no user names, is one for commands."""
        is_goal = re.match(r"(goal|request|reference|desired)\.", self.path)
        return bool(is_goal or re.search("(Command|Cmd|JointTrajectory|JointJog)$", self.info.kind))

    @cached_property
    def sounds_like_command(self) -> bool:
        texts = self.topic.lower(), self.path, *self.names[: self.form == "pose"]
        return self.only_commands or any(word.search(text) for word in (ORDER, _LEADER) for text in texts)

    def only(self, columns: list[int]) -> "Stream":
        """Some of this stream's columns, as a stream."""
        captures = [timed and Timed(timed.times_s, timed.values[:, columns]) for timed in self.captures]
        names, speeds = [self.names[c] for c in columns if self.names], self.speeds and self.speeds.only(columns)
        return replace(self, names=names, size=len(columns), captures=captures, speeds=speeds)

    def shared_words(self, other: "Stream") -> int:
        return len(set(re.split("[/_ ]", self.text)) & set(re.split("[/_]", other.topic)))

    def is_like(self, other: "Stream") -> bool:
        """Whether two topics have the same form, as those of two arms of one make do."""
        is_same_form = (self.info.kind, self.path, self.size) == (other.info.kind, other.path, other.size)
        return is_same_form and self.topic != other.topic

    def followed_by(self, state: "Stream", columns: list[int] | None = None) -> Following | None:
        """How a state, or some of its columns, follows this stream."""
        columns = columns or list(range(state.size))
        pairs = [
            (mine, theirs if len(columns) == state.size else Timed(theirs.times_s, theirs.values[:, columns]))
            for mine, theirs in zip(self.captures, state.captures, strict=True)
            if mine and theirs
        ]
        return following(pairs, self._alike([state.names[column] for column in columns]) if state.names else None)

    def _alike(self, joints: list[str]) -> Array:
        """How well each column's name, or else the topic's side and kind, agrees with each of these joints' names."""
        side, is_gripper = side_of(self.text), bool(GRIPPER.search(self.text))
        hints = [(side_of(joint) == side != "") + (is_gripper and bool(GRIPPER.search(joint))) for joint in joints]
        return np.where(np.equal.outer(self.names or [""] * self.size, joints), 1, 0.2 * np.array(hints))


def side_of(text: str) -> str:
    """`left`, `right` or nothing, by the first such word."""
    word = re.search(r"(?<![a-z])(left|right|l|r)(?![a-z])", text.lower())
    return {"l": "left", "r": "right"}[word[0][0]] if word else ""


def streams_of(info: TopicInfo, samples: list[TopicSamples | None]) -> Iterator[Stream]:
    """The fields of a topic that may be positions or commands. `samples` has an entry for each capture."""
    fields = {path: field for path, field in info.fields.items() if 0 < field.size <= _MOST_COLUMNS}
    if info.kind in _NO_MOTION or _IGNORED.search(info.topic) or not fields:
        return
    decoded = [capture.decoded() if capture else [] for capture in samples]

    def stream(path: str, members: list[str] | None = None) -> Stream:
        names, size = (members, len(members)) if members else (fields[path].names, fields[path].size)
        captures = [
            capture.timed(messages, path, names, size) if capture and messages else None
            for capture, messages in zip(samples, decoded, strict=True)
        ]
        text, is_xyz = f"{info.topic} {path}".lower(), {name[-1] for name in members or ()} >= set("xyz")
        is_twist = (size == 6 or is_xyz) and ("Twist" in info.kind or path.endswith("twist"))
        is_tool = not names and size in (6, 7, 16) and TOOL.search(text) and not re.search("joint|hand", text)
        is_pose = is_xyz or is_tool or (not members and fields[path].is_pose)
        return Stream(info, path, names, size, "twist" if is_twist else "pose" if is_pose else "numbers", captures)

    paths = [path for path in fields if not _HOUSEKEEPING.search(path.lower())]
    paths = [p for p in paths if not p.startswith("request.") or GRIPPER.search(info.topic) or POSITIONS.fullmatch(p)]
    kept = [stream(path) for path in paths if not _RATES.search(path.lower())]
    if not kept or (kept[0].sounds_like_command and not any(position.moves.any() for position in kept)):
        rates = [stream(path) for path in paths if "vel" in path.lower()]
        kept = rates if any(rate.moves.any() for rate in rates) else kept or rates
    kept = [s for s in kept if s.names or not any(timed.counts for timed in s.captures if timed)]
    # Some types have a field for each joint or axis.
    siblings = defaultdict(list)
    for number in (s for s in kept if s.size == 1 and not s.names):
        siblings[number.path.rpartition(".")[0], bool(ORDER.search(number.path))].append(number)
    for (holder, _), numbers in siblings.items():
        if len(numbers) > 2 and not any(s.size > 1 and s.path.rpartition(".")[0] == holder for s in kept):
            members = [number.path.rpartition(".")[2] for number in numbers]
            kept = [stream(holder, members), *(s for s in kept if s not in numbers)]
    modes = [s for s in kept if s.size == 1 and not (s.names or s.moves.any() or GRIPPER.search(s.text))]
    for positions in [s for s in kept if s not in modes] or kept[:1]:
        path = re.sub(f"({'|'.join(_SPEEDS)})$", lambda word: _SPEEDS[word[0]], positions.path)
        if path != positions.path and path in fields and (fields[path].names or fields[path].size == positions.size):
            positions.speeds = stream(path, positions.names)
        yield positions


def without_speeds(streams: list[Stream]) -> list[Stream]:
    """Make each stream that is another's derivative that one's `speeds`, whatever its name. Returns the others."""
    errors = {
        (positions, speeds): error
        for positions, speeds in permutations((s for s in streams if s.form == "numbers" and s.moves.any()), 2)
        if positions.size == speeds.size and (speeds.topic == positions.topic or not speeds.sounds_like_command)
        if (error := _slope_error(positions, speeds, 0)) < 0.1
        if speeds.topic == positions.topic or error < _slope_error(positions, speeds, 0.05)  # or else they lead
    }
    for positions, speeds in sorted(errors, key=errors.__getitem__):
        positions.speeds = positions.speeds or speeds
    return [stream for stream in streams if all(speeds is not stream for _, speeds in errors)]


def is_slope(positions: Stream, speeds: Stream) -> bool:
    return _slope_error(positions, speeds, 0) < 0.1


def _slope_error(positions: Stream, speeds: Stream, lead_s: float) -> float:
    """The share of the speeds' power that the slope of the positions, `lead_s` later, leaves unexplained."""
    error = power = 1e-12
    for place, speed in zip(positions.captures, speeds.captures, strict=True):
        if place and speed and len(place.times_s):
            slope = (place.at(speed.times_s + lead_s + 0.04) - place.at(speed.times_s + lead_s - 0.04)) / 0.08
            error, power = error + np.nansum((slope - speed.values) ** 2), power + np.nansum(slope**2)
    return float(error / power)


def with_goals_joined(streams: list[Stream]) -> list[Stream]:
    """Join the topics that send goals to one gripper, such as one that closes it and one that opens it."""
    groups = defaultdict(list)
    for goal in (s for s in streams if s.sounds_like_command and not s.info.is_regular):
        if gripper := re.match(rf".*?({GRIPPER.pattern})[^/]*/", goal.topic):
            groups[gripper[0], side_of(goal.text), goal.path, goal.size, *goal.names].append(goal)
    for first, *others in (group for group in groups.values() if group[1:]):
        captures = [_in_time_order(timed) for timed in zip(*(goal.captures for goal in (first, *others)), strict=True)]
        joined = replace(first, captures=captures, more_topics=tuple(goal.topic for goal in others))
        streams = [joined if stream is first else stream for stream in streams if stream not in others]
    return streams


def _in_time_order(signals: tuple[Timed | None, ...]) -> Timed | None:
    if not (present := list(filter(None, signals))):
        return None
    order = np.argsort(times_s := np.concatenate([timed.times_s for timed in present]), kind="stable")
    return Timed(times_s[order], np.vstack([timed.values for timed in present])[order])
