"""Guesses the state and the observations: arms, grippers, a mobile base, and the end effector."""

import re
from collections import defaultdict

from bagmill.captures.names import natural_order
from bagmill.draft.guess import Guess, short_name
from bagmill.draft.overview import FieldInfo, TopicInfo
from bagmill.poses import ancestry

MOST_COLUMNS = 100
GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw|thumb", re.IGNORECASE)
PLANAR_TWIST = ("linear.x", "linear.y", "angular.z")

_WHEEL = re.compile(r"wheel|caster|steer", re.IGNORECASE)
_SIDES = {side: re.compile(rf"(?<![a-z])({side}|{side[0]})(?![a-z])", re.IGNORECASE) for side in ("left", "right")}
_TOOL = re.compile(r"(?<![a-z])(eef?|tcp|tool0?)(?![a-z])|effector|cartesian", re.IGNORECASE)
_NOTHING = FieldInfo(0)


def guess_state(guess: Guess, measured: list[TopicInfo]) -> list[TopicInfo]:
    """Returns the topics that it took."""
    chosen = _joint_topics(guess, measured)
    arms = [info for info in chosen if any("arm" in part for part in _parts(info.fields["position"].names))]
    for info in chosen:
        names = info.fields["position"].names
        parts = _parts(sorted(names, key=natural_order) if info.order_varies else names)
        prefix = short_name(info.topic, [each.topic for each in chosen], "") if len(arms) > 1 else ""
        for part, each in parts.items():
            name = f"{prefix}_{part}" if prefix and part not in prefix else prefix or part
            if part == "wheels" and set(each) <= set(info.fields.get("velocity", _NOTHING).names):
                guess.add(
                    "state",
                    name,
                    "their speed, since their angles only grow",
                    topic=info.topic,
                    field="velocity",
                    names=each,
                )
            else:
                comment = "guessed from the joints' names" if len(parts) > 1 and part != "arm" else ""
                guess.add("state", name, comment, topic=info.topic, field="position", names=each)
    odometry = sorted(
        (info for info in measured if info.kind == "Odometry" and info.is_regular), key=lambda each: len(each.topic)
    )
    for info in odometry[:1]:
        if "twist.twist" in info.fields:
            guess.add("state", "base", "its velocity", topic=info.topic, field="twist.twist", names=list(PLANAR_TWIST))
            guess.add("observations", "base_pose", "x y z qx qy qz qw", topic=info.topic, field="pose.pose")
            chosen.append(info)
    return chosen or _likeliest(guess, measured)


def _joint_topics(guess: Guess, measured: list[TopicInfo]) -> list[TopicInfo]:
    joints = [info for info in measured if info.fields.get("position", _NOTHING).names]
    joints.sort(key=lambda info: (info.topic != "/joint_states", -info.fields["position"].size))
    merged = set(joints[0].fields["position"].names) if joints and joints[0].topic == "/joint_states" else set()
    for info in (info for info in joints[1:] if set(info.fields["position"].names) <= merged):
        guess.left_out[info.topic] = "its joints are in /joint_states too"
    return [info for info in joints if info.topic not in guess.left_out]


def _parts(names: list[str]) -> dict[str, list[str]]:
    kinds = {name: "wheels" if _WHEEL.search(name) else "gripper" if GRIPPER.search(name) else "arm" for name in names}
    sides = {
        name: min(
            ((found.start(), side) for side, word in _SIDES.items() if (found := word.search(name))), default=(0, "")
        )[1]
        for name in names
    }
    # One gripper has a left and a right finger too, so only arms tell that there are two sides.
    two_armed = {sides[name] for name in names if kinds[name] == "arm"} >= set(_SIDES)
    parts = defaultdict(list)
    for name, kind in kinds.items():
        if two_armed and kind != "wheels":
            kind = f"{sides[name]}_{kind}" if sides[name] else "body"
        parts[kind].append(name)
    return dict(sorted(parts.items(), key=lambda pair: (pair[0] in ("wheels", "body"), pair[0])))


def _likeliest(guess: Guess, measured: list[TopicInfo]) -> list[TopicInfo]:
    """With no joints, whatever best says where the robot is."""

    def rank(info: TopicInfo) -> tuple[int, int]:
        words = ("joint|qpos", "odom", "pose|position", "state", "imu", "")
        return next(
            n for n, word in enumerate(words) if re.search(word, f"{info.topic} {info.kind}".lower())
        ), -info.count

    fitting = [
        info
        for info in measured
        if info.is_regular and (info.rate_hz or 0) < 10_000 and info.duration_s >= 1
        if 0 < sum(each.size for each in info.fields.values()) <= MOST_COLUMNS
        and info.kind not in ("Clock", "Log", "CameraInfo", "CameraCalibration")
    ]
    for info in sorted(fitting, key=rank)[:1]:
        only = next(iter(info.fields)) if len(info.fields) == 1 else ""
        path = next((path for path, each in info.fields.items() if each.is_pose), only)
        guess.add(
            "state",
            short_name(info.topic, [], "robot"),
            "a guess: no topic has named joints",
            topic=info.topic,
            field=path,
        )
        return [info]
    return []


def guess_observations(guess: Guess, states: list[TopicInfo], others: list[TopicInfo], frames: dict[str, str]) -> None:
    names = [name for joints in guess.joints("state").values() for name in joints]
    if len(states) == 1 and names and set(names) <= set(states[0].fields.get("velocity", _NOTHING).names):
        guess.add("observations", "qvel", topic=states[0].topic, field="velocity", names=names)
    if not any("arm" in part for part in guess.groups["state"]):
        return
    longest = max(info.duration_s for info in states)
    lasting = [info for info in others if info.is_regular and info.duration_s > longest - 1 and info.kind != "Odometry"]
    poses = [(info, path) for info in lasting for path, each in info.fields.items() if each.is_pose]
    tools = [(info, path) for info, path in poses if _TOOL.search(info.topic)] or poses[: len(poses) == 1]
    comment = "x y z qx qy qz qw; guessed to be the end effector"
    for info, path in tools:
        own = short_name(info.topic, [each.topic for each, _ in tools], "tool").replace("image", "img")
        guess.add("observations", own if len(tools) > 1 else "eef_pose", comment, topic=info.topic, field=path)
    tips = [] if tools else [frame for frame in frames if _TOOL.search(frame) and "controller" not in frame]
    # Of a flange and the tool on it, the tool.
    tips = [tip for tip in tips if not any(tip in ancestry(frames, other)[1:] for other in tips)]
    for tip in tips[: 2 if "left_arm" in guess.groups["state"] else 1]:
        line = ancestry(frames, tip)
        base = next((frame for frame in line if "base_link" in frame), line[-1])
        own = short_name(tip, [], "tool").replace("image", "img") + "_pose"
        guess.add(
            "observations",
            own if "left_arm" in guess.groups["state"] else "eef_pose",
            comment,
            tf={"parent": base, "child": tip},
        )
