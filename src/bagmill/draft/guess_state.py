"""Guesses the state and the observations: arms, grippers, a mobile base, and the end effector."""

import re
from collections import defaultdict

from bagmill.draft.guess import Guess, short_name
from bagmill.draft.overview import FieldInfo, TopicInfo
from bagmill.draft.samples import TopicSamples, distances
from bagmill.model.poses import ancestry
from bagmill.readers.names import natural_order

MOST_COLUMNS = 100
GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw|thumb", re.IGNORECASE)
NEVER_STATE = ("Bool", "Clock", "Log", "CameraInfo", "CameraCalibration")
PLANAR_TWIST = ("linear.x", "linear.y", "angular.z")

_WHEEL = re.compile(r"wheel|caster|steer", re.IGNORECASE)
_SIDES = {side: re.compile(rf"(?<![a-z])({side}|{side[0]})(?![a-z])", re.IGNORECASE) for side in ("left", "right")}
_TOOL = re.compile(r"(?<![a-z])(eef?|tcp|tool0?)(?![a-z])|effector|cartesian", re.IGNORECASE)
_BASE = re.compile(r"base_(link|footprint)$")
_POSITIONS = re.compile(r"(?!desired|reference|error|output)(.*[._])?(positions?|q?pos|q|joints|angles)")
_OPENING = re.compile(r"data|position|pos|width|g_?po", re.IGNORECASE)
_WIDTH = re.compile(r"gripper([._](position|pos|width|opening))?")
_VELOCITIES = {"position": "velocity", "positions": "velocities", "pos": "vel", "q": "dq"}
_NOTHING = FieldInfo(0)
_SAME_VALUES = 0.02  # as a share of a joint's range


def guess_state(
    guess: Guess, measured: list[TopicInfo], samples: list[dict[str, TopicSamples]], grippers: list[set[str]]
) -> list[TopicInfo]:
    """Add the state parts, and return their topics. `grippers` are the joints that grippers' topics name."""
    chosen = _joint_topics(guess, measured, samples)
    arms = [info for info in chosen if any("arm" in part for part in _parts(_joints(info), grippers))]
    for info in chosen:
        names, path = _joints(info), positions_of(info)
        parts = _parts(sorted(names, key=natural_order) if info.order_varies else names, grippers)
        prefix = short_name(info.topic, [other.topic for other in chosen], "") if len(arms) > 1 else ""
        for part, joints in parts.items():
            name = f"{prefix}_{part}" if prefix and part not in prefix else prefix or part
            if part == "wheels" and set(joints) <= set(info.fields.get(velocities(path), _NOTHING).names):
                guess.add(
                    "state",
                    name,
                    "their speed, since their angles only grow",
                    topic=info.topic,
                    field=velocities(path),
                    names=joints,
                )
            else:
                comment = "guessed from the joints' names" if len(parts) > 1 and part != "arm" else ""
                guess.add("state", name, comment, topic=info.topic, field=path, names=joints)
    if arms and not any("gripper" in part for part in guess.groups["state"]):
        chosen += _bare_grippers(guess, measured)
    odometry = sorted(
        (info for info in measured if info.kind == "Odometry" and info.is_regular), key=lambda topic: len(topic.topic)
    )
    for info in odometry[:1]:
        if "twist.twist" in info.fields:
            guess.add("state", "base", "its velocity", topic=info.topic, field="twist.twist", names=list(PLANAR_TWIST))
            guess.add("observations", "base_pose", "x y z qx qy qz qw", topic=info.topic, field="pose.pose")
            chosen.append(info)
    return chosen or _likeliest(guess, measured)


def _bare_grippers(guess: Guess, measured: list[TopicInfo]) -> list[TopicInfo]:
    """Grippers that report their opening as one number, with no joint's name."""
    taken = []
    for info in (info for info in measured if "grip" in info.topic.lower() and info.is_regular):
        path = next((path for path, field in info.fields.items() if field.size == 1 and _OPENING.fullmatch(path)), None)
        name = next((f"{side}_gripper" for side, word in _SIDES.items() if word.search(info.topic)), "gripper")
        is_opening = path != "data" or (info.kind != "Bool" and re.search("pos|width|state|open", info.topic))
        if path and is_opening and name not in guess.groups["state"]:
            guess.add("state", name, "guessed from the topic's name", topic=info.topic, field=path, names=[name])
            taken.append(info)
    return taken


def velocities(path: str) -> str:
    """The field that stands beside these positions."""
    return re.sub(r"positions?$|pos$|q$|joints$|angles$", lambda match: _VELOCITIES.get(match[0], "velocities"), path)


def positions_of(info: TopicInfo) -> str:
    return min(
        (path for path, field in info.fields.items() if field.names and _POSITIONS.fullmatch(path)), key=len, default=""
    )


def _joints(info: TopicInfo) -> list[str]:
    return info.fields[path].names if (path := positions_of(info)) else []


def _joint_topics(guess: Guess, measured: list[TopicInfo], samples: list[dict[str, TopicSamples]]) -> list[TopicInfo]:
    joints, chosen = [info for info in measured if _joints(info)], list[TopicInfo]()
    joints.sort(key=lambda info: (info.topic != "/joint_states", positions_of(info) != "position", -len(_joints(info))))
    for info in joints:
        if twin := next((other for other in chosen if _repeats(info, other, samples)), None):
            guess.left_out[info.topic] = f"its joints are in {twin.topic} too"
        else:
            chosen.append(info)
    return chosen


def _repeats(info: TopicInfo, other: TopicInfo, samples: list[dict[str, TopicSamples]]) -> bool:
    """Whether a topic repeats another's joints.

    Drivers and controllers publish one arm several times, but two arms of one make share their names too.
    """
    names = _joints(info)
    if not set(names) <= set(_joints(other)) or len(names) > MOST_COLUMNS:
        return False
    if other.topic == "/joint_states":
        return True
    if re.sub(r"left|right|\d", "", info.topic) == re.sub(r"left|right|\d", "", other.topic):
        return False
    apart = distances(samples, *((topic.topic, positions_of(topic), names) for topic in (info, other)))
    return bool(apart.diagonal().max() < _SAME_VALUES)


def _parts(names: list[str], grippers: list[set[str]]) -> dict[str, list[str]]:
    # A topic that names most of the joints is the whole arm's, whatever it is called.
    fingers = set(filter(GRIPPER.search, names)).union(
        *(joints for joints in grippers if 2 * len(joints) <= len(names))
    )
    kinds = {name: "wheels" if _WHEEL.search(name) else "gripper" if name in fingers else "arm" for name in names}
    sides = {
        name: min(
            ((match.start(), side) for side, word in _SIDES.items() if (match := word.search(name))), default=(0, "")
        )[1]
        for name in names
    }
    # Fingers and a base's suspension have sides too, but only two arms give one to most joints.
    of_arms = [sides[name] for name in names if kinds[name] == "arm"]
    two_armed = set(of_arms) >= set(_SIDES) and 2 * of_arms.count("") <= len(of_arms)
    parts = defaultdict(list)
    for name, kind in kinds.items():
        if two_armed and kind != "wheels":
            kind = f"{sides[name]}_{kind}" if sides[name] else "body"
        parts[kind].append(name)
    return dict(sorted(parts.items(), key=lambda pair: (pair[0] in ("wheels", "body"), pair[0])))


def _likeliest(guess: Guess, measured: list[TopicInfo]) -> list[TopicInfo]:
    """With no joints, add whatever best says where the robot is, and return its topic."""

    def rank(info: TopicInfo) -> tuple[int, int]:
        words = ("joint|qpos", "odom", "pose|position", "state", "imu", "")
        return next(
            n for n, word in enumerate(words) if re.search(word, f"{info.topic} {info.kind}".lower())
        ), -info.count

    fitting = [
        info
        for info in measured
        if info.is_regular and (info.rate_hz or 0) < 10_000 and info.duration_s >= 1
        if 0 < sum(field.size for field in info.fields.values()) <= MOST_COLUMNS and info.kind not in NEVER_STATE
    ]
    for info in sorted(fitting, key=rank)[:1]:
        arrays = [path for path, field in info.fields.items() if field.size > 3 and _POSITIONS.fullmatch(path)]
        if arrays and not info.fields[arrays[0]].is_pose:
            guess.add("state", "arm", "guessed from the field's name", topic=info.topic, field=arrays[0])
            for path in [path for path, field in info.fields.items() if field.size == 1 and _WIDTH.fullmatch(path)][:1]:
                guess.add("state", "gripper", topic=info.topic, field=path)
            return [info]
        only = next(iter(info.fields)) if len(info.fields) == 1 else ""
        path = next((path for path, field in info.fields.items() if field.is_pose), only)
        guess.add(
            "state",
            short_name(info.topic, [], "robot"),
            "a guess: no topic has named joints",
            topic=info.topic,
            field=path,
        )
        return [info]
    return []


def guess_frame(guess: Guess, topics: list[TopicInfo]) -> list[TopicInfo]:
    """With no other state, the pose that /tf gives of a tool, or else of a mobile base."""
    frames = _parents(topics)
    for info in (info for info in topics if info.topic == "/tf" and info.duration_s >= 1):
        poses = [("eef_pose", pose) for pose in _tools(topics)]
        poses += [
            ("base_pose", {"parent": parent, "child": child})
            for child, parent in info.frames.items()
            if _BASE.search(child) and not _BASE.search(parent)
        ]
        for name, pose in poses:
            line = ancestry(frames, pose["child"])
            if info.frames.keys() & line[: line.index(pose["parent"])]:
                guess.add("state", name, "x y z qx qy qz qw; a guess: no topic has named joints", tf=pose)
                return [info]
    return []


def _parents(topics: list[TopicInfo]) -> dict[str, str]:
    """Each frame's parent. Where a frame is given two, the one in /tf counts, as it does in conversion."""
    in_order = sorted(topics, key=lambda info: info.topic == "/tf")
    return {child: parent for info in in_order for child, parent in info.frames.items()}


def _tools(topics: list[TopicInfo]) -> list[dict[str, str]]:
    """Each end effector's frame, as the child of its robot's base."""
    frames = _parents(topics)
    tips = [frame for frame in frames if _TOOL.search(frame) and "controller" not in frame]
    # Of a flange and the tool on it, the tool.
    lines = [ancestry(frames, tip) for tip in tips if not any(tip in ancestry(frames, other)[1:] for other in tips)]
    moving = {child for info in topics if info.topic == "/tf" for child in info.frames}
    return [{"parent": _base_of(line, moving), "child": line[0]} for line in lines]


def _base_of(line: list[str], moving: set[str]) -> str:
    # Not Universal Robots' base_link_inertia, which is turned half round.
    bases = [frame for frame in line[1:] if frame.endswith("base_link")] or line[-1:]
    # A gripper has a base too, in which its tool never moves.
    return next((base for base in bases if moving.intersection(line[: line.index(base)])), bases[0])


def guess_observations(guess: Guess, states: list[TopicInfo], others: list[TopicInfo], topics: list[TopicInfo]) -> None:
    names = [name for joints in guess.joints("state").values() for name in joints]
    path = velocities(positions_of(states[0])) if len(states) == 1 else ""
    if path and names and set(names) <= set(states[0].fields.get(path, _NOTHING).names):
        guess.add("observations", "qvel", topic=states[0].topic, field=path, names=names)
    if not any("arm" in part for part in guess.groups["state"]):
        return
    longest = max(info.duration_s for info in states)
    lasting = [info for info in others if info.is_regular and info.duration_s > longest - 1 and info.kind != "Odometry"]
    poses = [(info, path) for info in lasting for path, field in info.fields.items() if field.is_pose]
    tools = [(info, path) for info, path in poses if _TOOL.search(info.topic)] or poses[: len(poses) == 1]
    comment = "x y z qx qy qz qw; guessed to be the end effector"
    for info, path in tools:
        name_of_pose = short_name(info.topic, [tool.topic for tool, _ in tools], "tool").replace("image", "img")
        guess.add("observations", name_of_pose if len(tools) > 1 else "eef_pose", comment, topic=info.topic, field=path)
    two_armed = "left_arm" in guess.groups["state"]
    for pose in [] if tools else _tools(topics)[: 1 + two_armed]:
        name_of_pose = short_name(pose["child"], [], "tool").replace("image", "img") + "_pose"
        guess.add("observations", name_of_pose if two_armed else "eef_pose", comment, tf=pose)
