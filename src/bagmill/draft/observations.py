"""What a policy may see of a bag besides its state: the joints' speeds, and the poses of tools and of a base."""

import re
from typing import Any

from bagmill.draft.guess import Guess
from bagmill.draft.mappings import has_speeds
from bagmill.draft.parts import Part
from bagmill.draft.roles import Roles
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import TOOL, short_name
from bagmill.model.poses import ancestry
from bagmill.overview.topic_info import TopicInfo

_BASE = re.compile(r"base_(link|footprint)$")


def observe(guess: Guess, parts: list[Part], roles: Roles, streams: list[Stream], topics: list[TopicInfo]) -> None:
    states = dict.fromkeys(part.stream for part in parts if part.limb != "base")
    for state in states:
        own = [part.name for part in parts if part.stream is state]
        names = [name for part in own for name in guess.joints("state")[part]]
        if (speeds := state.speeds) and has_speeds(state, names) and (len(states) == 1 or speeds.moves.any()):
            name = "qvel" if len(states) == 1 else f"{own[0]}_vel"  # `qvel` must cover the whole state
            guess.add("observations", name, topic=speeds.topic, field=speeds.path, names=names if speeds.names else [])
    for part in (part for part in parts if part.limb == "base" and "pose.pose" in part.stream.info.fields):
        guess.add("observations", "base_pose", "x y z qx qy qz qw", topic=part.stream.topic, field="pose.pose")
    arms = [part.stream for part in parts if part.limb == "arm"]
    # A pose that is not known to be measured may be the command, which no policy must see.
    tools = [
        stream
        for stream in streams
        if arms and stream.form == "pose" and stream not in roles.commands and stream.info.kind != "Odometry"
        if stream.info.is_regular and stream.info.duration_s > arms[0].info.duration_s - 1
        if TOOL.search(stream.text) or "arm" in re.split("[/_]", stream.topic) or roles.links.leaders(stream)
    ]
    topics_of_tools = [tool.topic for tool in tools]
    poses: list[tuple[str, dict[str, Any]]] = [
        (short_name(s.topic, topics_of_tools, "tool"), {"topic": s.topic, "field": s.path, "names": s.names})
        for s in tools
    ] or [(short_name(pose["child"], [], "tool"), {"tf": pose}) for pose, _ in _tf_poses(topics, TOOL)[: len(arms)]]
    for name, settings in poses:
        name = name.replace("image", "img") + "_pose" * ("pose" not in name) if poses[1:] else "eef_pose"
        guess.add("observations", name, "guessed to be the end effector's pose", **settings)
    if not parts and any(info.topic == "/tf" and info.duration_s >= 1 for info in topics):
        frames = [
            (name, pose)
            for name, tip in (("eef", TOOL), ("base", _BASE))
            for pose, moves in _tf_poses(topics, tip)
            if moves
        ]
        for name, pose in frames[:1]:
            guess.add("state", f"{name}_pose", "x y z qx qy qz qw; a guess: no topic has named joints", tf=pose)


def _tf_poses(topics: list[TopicInfo], tip: re.Pattern[str]) -> list[tuple[dict[str, str], bool]]:
    """The pose of each tool in its robot's base, or of a base in the world, and whether /tf moves it."""
    moving = {child: parent for info in topics if info.topic == "/tf" for child, parent in info.frames.items()}
    frames = {child: parent for info in topics for child, parent in info.frames.items()} | moving  # as in conversion
    if tip is _BASE:
        return [({"parent": p, "child": c}, True) for c, p in moving.items() if tip.search(c) and not tip.search(p)]
    tips, poses = [frame for frame in frames if tip.search(frame) and "controller" not in frame], []
    # Of a flange and the tool on it, the tool.
    for line in (
        ancestry(frames, own) for own in tips if not any(own in ancestry(frames, other)[1:] for other in tips)
    ):
        # Not Universal Robots' base_link_inertia, which is turned half round, nor a gripper's own base.
        bases = [frame for frame in line[1:] if frame.endswith("base_link")] or line[-1:]
        base = next((base for base in bases if moving.keys() & line[: line.index(base)]), None)
        poses.append(({"parent": base or bases[0], "child": line[0]}, bool(base)))
    return poses
