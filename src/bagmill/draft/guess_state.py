"""Parts the measured streams into arms, grippers and a mobile base, and finds the end effector."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

from bagmill.draft.guess import Guess, short_name
from bagmill.draft.overview import TopicInfo
from bagmill.draft.roles import Roles
from bagmill.draft.streams import GRIPPER, TOOL, Stream, side_of
from bagmill.model.poses import ancestry
from bagmill.readers.names import natural_order

PLANAR_TWIST = ["linear.x", "linear.y", "angular.z"]

_WHEEL = re.compile(r"wheel|caster|steer", re.IGNORECASE)
_DIGIT = re.compile(r"index|middle|(?<![a-z])ring|pinky|little", re.IGNORECASE)
_BASE = re.compile(r"base_(link|footprint)$")


@dataclass
class Part:
    name: str
    kind: str  # arm, gripper, body, wheels or other
    stream: Stream
    columns: list[int]


def state_parts(roles: Roles, streams: list[Stream]) -> list[Part]:
    grippers = [set(stream.names) for stream in streams if GRIPPER.search(stream.topic)]
    kinds = {stream: _kinds(stream, grippers) for stream in roles.states}
    arms = [stream for stream in kinds if any("arm" in name for name in kinds[stream])]
    # Each arm comes before its gripper, and what belongs to neither side comes last.
    sides = {stream: side_of(stream.text) or "~" * (stream not in arms) for stream in kinds}
    states = sorted(kinds, key=lambda s: (sides[s], s not in arms, s.size < 3, natural_order(s.topic)))
    parts = list[Part]()
    for stream in states:
        prefix = short_name(stream.topic, [state.topic for state in states], "") if len(arms) > 1 else ""
        for kind, columns in kinds[stream].items():
            name = f"{prefix}_{kind}" if prefix and kind not in prefix else prefix or kind
            name += f"_{len(parts)}" * any(part.name == name for part in parts)
            parts.append(Part(name, kind.rpartition("_")[2], stream, columns))
    odometry = [s for s in streams if s.info.kind == "Odometry" and s.form == "twist" and s.info.is_regular]
    parts += [Part("base", "base", stream, [0, 1, 5]) for stream in sorted(odometry, key=lambda s: len(s.topic))[:1]]
    return parts or _likeliest([stream for stream in streams if stream not in roles.commands])


def _kinds(stream: Stream, grippers: list[set[str]]) -> dict[str, list[int]]:
    """A stream's columns, by what their names say that they are."""
    if not (names := stream.names):
        is_gripper = stream.size == 1 or stream.is_gripper
        kind = "body" if re.search("torso|lift|head", stream.text) else "gripper" if is_gripper else "arm"
        return {kind: list(range(stream.size))}
    # A topic that names most of the joints is the whole arm's, whatever it is called.
    fingers = set(filter(GRIPPER.search, names)).union(*(few for few in grippers if 2 * len(few) <= len(names)))
    thumbs = [name for name in names if "thumb" in name.lower()]
    fingers |= set(filter(_DIGIT.search, names if thumbs else ()))
    kinds = {name: "wheels" if _WHEEL.search(name) else "gripper" if name in fingers else "arm" for name in names}
    # Fingers and a base's suspension have sides too, but only two arms give one to most joints.
    sides = [side_of(name) for name in names if kinds[name] == "arm" or name in thumbs]
    two_armed = {"left", "right"} <= set(sides) and 2 * sides.count("") <= len(sides)
    parts = defaultdict(list)
    for name in sorted(names, key=natural_order) if stream.info.order_varies else names:
        sided = f"{side_of(name)}_{kinds[name]}" if side_of(name) else "body"
        parts[sided if two_armed and kinds[name] != "wheels" else kinds[name]].append(names.index(name))
    return dict(sorted(parts.items(), key=lambda pair: (pair[0] in ("wheels", "body"), pair[0])))


def _likeliest(streams: list[Stream]) -> list[Part]:
    """With no joints, whatever best says where the robot is."""

    def rank(stream: Stream) -> tuple[int, int]:
        words, text = (
            ("joint|qpos", "odom", "pose|position", "state", "imu", ""),
            stream.text + stream.info.kind.lower(),
        )
        return next(n for n, word in enumerate(words) if re.search(word, text)), -stream.info.count

    steady = [s for s in streams if s.info.is_regular and s.info.duration_s >= 1 and s.info.kind != "Bool"]
    best = [stream for stream in steady if stream.info is min(steady, key=rank).info]
    if best[1:] and {stream.path for stream in best} == best[0].info.fields.keys():  # the whole message
        best = [replace(best[0], path="", names=[], size=sum(stream.size for stream in best), captures=[])]
    return [
        Part(short_name(f"{s.topic}/{s.path * (len(best) > 1)}", [], "robot"), "other", s, list(range(s.size)))
        for s in best
    ]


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
    tips = [frame for frame in frames if TOOL.search(frame) and "controller" not in frame]
    # Of a flange and the tool on it, the tool.
    lines = [ancestry(frames, tip) for tip in tips if not any(tip in ancestry(frames, other)[1:] for other in tips)]
    moving = {child for info in topics if info.topic == "/tf" for child in info.frames}
    return [{"parent": _base_of(line, moving), "child": line[0]} for line in lines]


def _base_of(line: list[str], moving: set[str]) -> str:
    # Not Universal Robots' base_link_inertia, which is turned half round.
    bases = [frame for frame in line[1:] if frame.endswith("base_link")] or line[-1:]
    # A gripper has a base too, in which its tool never moves.
    return next((base for base in bases if moving.intersection(line[: line.index(base)])), bases[0])


def has_speeds(state: Stream, names: list[str]) -> bool:
    """Whether the speeds of these joints are recorded. Nameless speeds must be taken whole."""
    if not state.speeds or not (recorded := state.speeds.info.fields[state.speeds.path].names):
        return bool(state.speeds and state.speeds.moves.any())
    return set(names) <= set(recorded)


def guess_observations(
    guess: Guess, parts: list[Part], roles: Roles, streams: list[Stream], topics: list[TopicInfo]
) -> None:
    states = dict.fromkeys(part.stream for part in parts if part.kind != "base")
    for state in states:
        own = [part.name for part in parts if part.stream is state]
        names = [name for part in own for name in guess.joints("state")[part]]
        if (speeds := state.speeds) and has_speeds(state, names) and (len(states) == 1 or speeds.moves.any()):
            name = "qvel" if len(states) == 1 else f"{own[0]}_vel"  # `qvel` must cover the whole state
            guess.add("observations", name, topic=speeds.topic, field=speeds.path, names=names if speeds.names else [])
    for part in (part for part in parts if part.kind == "base" and "pose.pose" in part.stream.info.fields):
        guess.add("observations", "base_pose", "x y z qx qy qz qw", topic=part.stream.topic, field="pose.pose")
    if not (arms := [part for part in parts if part.kind == "arm"]):
        return
    # A pose that is not known to be measured may be the command, which no policy must see.
    tools = [
        stream
        for stream in streams
        if stream.form == "pose" and stream not in roles.commands and stream.info.kind != "Odometry"
        if stream.info.is_regular and stream.info.duration_s > arms[0].stream.info.duration_s - 1
        if TOOL.search(stream.text)
        or "arm" in re.split("[/_]", stream.topic)
        or any(state is stream for _, state in roles.links)
    ]
    comment = "guessed to be the end effector's pose"
    for tool in tools:
        name = short_name(tool.topic, [other.topic for other in tools], "tool").replace("image", "img")
        name += "_pose" * ("pose" not in name)
        name = name if tools[1:] else "eef_pose"
        guess.add("observations", name, comment, topic=tool.topic, field=tool.path, names=tool.names)
    for pose in [] if tools else _tools(topics)[: len(arms)]:
        name = short_name(pose["child"], [], "tool").replace("image", "img") + "_pose"
        guess.add("observations", name if arms[1:] else "eef_pose", comment, tf=pose)
