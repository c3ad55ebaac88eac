"""Guesses which topics are commands, and which part of the state each one drives."""

import re

from bagmill.draft.guess import Guess, short_name
from bagmill.draft.guess_state import GRIPPER, MOST_COLUMNS, PLANAR_TWIST
from bagmill.draft.overview import TopicInfo

_COMMAND = re.compile(
    r"command|(?<![a-z])cmd|target|goal|desired|setpoint|reference|action(?![a-z])|leader|master|teleop|gello"
)
_FIELDS = ("position", "positions", "cmd", "command", "commands", "data", "pose", "twist", "", "velocity", "velocities")


def is_command(info: TopicInfo) -> bool:
    named_so = _COMMAND.search(info.topic.lower()) or info.kind.endswith(("Command", "JointTrajectory"))
    return bool(named_so) and not info.topic.endswith(("status", "feedback", "result"))


def guess_actions(guess: Guess, commands: list[TopicInfo], sometimes: set[str]) -> list[TopicInfo]:
    """`sometimes` are the topics that only some captures have. Returns those that it took."""
    # Where a command passes through several topics, the one that says so by name, or else the busiest, is taken.
    for info in sorted(commands, key=lambda each: (not re.search("command|cmd", each.topic), -each.count)):
        _add(guess, info, sometimes=info.topic in sometimes)
    order = {name: number for number, name in enumerate(guess.groups["state"])}
    guess.groups["action"] = dict(
        sorted(guess.groups["action"].items(), key=lambda pair: order.get(pair[0], len(order)))
    )
    return [info for info in commands if info.topic in guess.topics()]


def _add(guess: Guess, info: TopicInfo, *, sometimes: bool) -> None:
    only = next(iter(info.fields)) if len(info.fields) == 1 else None
    path = next((each for name in _FIELDS for each in info.fields if each.rpartition(".")[2] == name), only)
    if path is None or not 0 < info.fields[path].size <= MOST_COLUMNS:
        return
    if info.fields[path].is_pose and not info.is_regular:
        guess.left_out[info.topic] = "it is sent seldom, like a goal and not a command"
        return
    comment = "guessed from the topic's name" + (
        "; it has no stamps, so log time is used" if info.lag_s is None else ""
    )
    parts = _driven(guess, info, path)
    if not info.fields[path].names and any(parts.values()) and "Twist" not in info.kind:
        comment += "; it has no names, so check that these are in its order"
    if "Twist" in info.kind:
        comment += "; add `timeout_s` if the robot stops when it falls silent"
    commanded = guess.joints("action")
    for name, names in parts.items():
        if name in commanded and (not names or not commanded[name] or set(names) & set(commanded[name])):
            guess.left_out[info.topic] = f"{name} is commanded by {guess.groups['action'][name].settings['topic']} too"
            continue
        initial: object = None
        if sometimes and "Twist" in info.kind:
            initial = 0
        elif sometimes and names and set(names) <= set(guess.joints("state").get(name, ())):
            initial = "measured"
        elif sometimes:
            guess.left_out[info.topic] = "only some captures have it; to use it, give it an `initial`"
            continue
        guess.add("action", name, comment, topic=info.topic, field=path, names=names, initial=initial)


def _driven(guess: Guess, info: TopicInfo, path: str) -> dict[str, list[str]]:
    """The action parts in this field, each named after the state part that it drives, with their joints."""
    found, state, own = info.fields[path], guess.joints("state"), short_name(info.topic, [], "command")
    words = set(re.split("[/_]", info.topic))
    near = sorted(state, key=lambda name: -len(words & set(name.split("_"))))
    if "Twist" in info.kind:
        drives_base = "base" in state or not any("arm" in name for name in state)
        return {"base": list(PLANAR_TWIST)} if drives_base and "vel" in info.topic else {own: []}
    if found.names:
        parts, left = {}, list(found.names)
        for name in near:
            if shared := [joint for joint in state[name] if joint in left]:
                parts[name], left = shared, [joint for joint in left if joint not in shared]
        return parts | ({own if own not in parts else f"{own}_other": left} if left else {})
    free = [] if found.is_pose else [name for name in near if name not in guess.groups["action"] and name != "base"]
    is_gripper = bool(GRIPPER.search(info.topic)) or found.size == 1
    for name in (name for name in free if len(state[name]) == found.size and ("gripper" in name) == is_gripper):
        return {name: state[name]}
    side = next((f"{side}_" for side in ("left", "right") if side in words), "")
    return {f"{side}gripper" if GRIPPER.search(info.topic) else own: []}
