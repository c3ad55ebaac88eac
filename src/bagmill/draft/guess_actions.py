"""Guesses which topics are commands, and which part of the state each one drives."""

import re
from collections import Counter
from itertools import chain, groupby
from operator import itemgetter

import numpy as np

from bagmill.draft.guess import Guess, Line, short_name
from bagmill.draft.guess_state import GRIPPER, MOST_COLUMNS, PLANAR_TWIST, positions_of, velocities
from bagmill.draft.overview import TopicInfo
from bagmill.draft.samples import TopicSamples, distances
from bagmill.project.mappings import NumberMapping

_COMMAND = re.compile(
    r"command|(?<![a-z])cmd|target|goal|desired|setpoint|reference|(?<![a-z])action(?![a-z])|leader|master|teleop|gello"
    r"|equilibrium"
)
_SEEN_THING = re.compile(r"object|marker|(?<![a-z])tag|aruco|detect")
_REPORTER = re.compile(r"state_(broadcaster|controller)")
_SETPOINTS = ("reference.positions", "desired.positions")  # in a trajectory controller's state
_FIELDS = ("position", "positions", "cmd", "command", "commands", "data", "pose", "twist", "", "velocity", "velocities")
_FOLLOWS = 0.25  # the most that a joint is from its command on average, as a share of its range


def is_command(info: TopicInfo) -> bool:
    topic = info.topic.lower()
    named_so = (_COMMAND.search(topic) and not _SEEN_THING.search(topic)) or info.kind.endswith(
        ("Command", "JointTrajectory")
    )
    return bool(named_so) and not info.topic.endswith(("status", "feedback", "result"))


def guess_actions(
    guess: Guess, topics: list[TopicInfo], sometimes: set[str], samples: list[dict[str, TopicSamples]]
) -> list[TopicInfo]:
    """Add the action parts, and return their topics. `sometimes` are the topics that only some captures have."""
    if twin := _in_the_states_form(guess, topics):
        return [twin]
    commands = [info for info in topics if _field(info) is not None]
    measured = guess.topics()
    for info in sorted(commands, key=lambda command: _rank(command, measured)):
        arms, driving = _arms(guess), _arm_commands(guess, commands)
        report = _setpoint_of(info, commands)
        if report and (info.topic in sometimes or report.topic not in sometimes):
            guess.left_out[info.topic] = f"{report.topic} has its plans, and those sent as an action's goals too"
        elif 0 < len(arms) <= len(driving) and _is_for_an_arm(guess, info):
            guess.left_out[info.topic] = f"the arm is commanded by {driving[0]} too"
        else:
            _add(guess, info, samples, sometimes=info.topic in sometimes)
    guess.groups["action"] = dict(sorted(guess.groups["action"].items(), key=lambda pair: _place(guess, *pair)))
    taken = {line.settings["topic"] for line in guess.groups["action"].values()}
    return [info for info in commands if info.topic in taken]


def _place(guess: Guess, name: str, line: Line) -> tuple[int, int]:
    """A sort key that puts actions in the order of what they drive."""
    state, first = guess.joints("state"), next(iter(line.settings.get("names", ())), None)
    part = name if name in state else next((part for part, joints in state.items() if first in joints), None)
    joints = state.get(part or "", [])
    return [*state, None].index(part), joints.index(first) if first in joints else 0


def _setpoint_of(info: TopicInfo, commands: list[TopicInfo]) -> TopicInfo | None:
    """For a topic of occasional plans, its controller's report. MoveIt's plans bypass the topic."""
    if info.kind != "JointTrajectory" or info.is_regular:
        return None
    controller = info.topic.rpartition("/")[0]
    return next(
        (other for other in commands if not is_command(other) and other.topic.rpartition("/")[0] == controller), None
    )


def _in_the_states_form(guess: Guess, topics: list[TopicInfo]) -> TopicInfo | None:
    """Add the actions of a rig whose messages have no names.

    Such a rig often commands in the fields that it reports.
    """
    state = {name: line.settings for name, line in guess.groups["state"].items()}
    if "arm" not in state or any(part.get("names") for part in state.values()):
        return None
    for info in filter(is_command, topics):
        if state["arm"].get("field") in info.fields:
            for name in (name for name, part in state.items() if part["field"] in info.fields):
                guess.add("action", name, "guessed from the topic's name", topic=info.topic, field=state[name]["field"])
            return info
    return None


def _field(info: TopicInfo) -> str | None:
    """The field that holds a topic's commands.

    An action's goals are seldom recorded, but its controller reports its setpoint.
    """
    if not is_command(info):
        is_state = not info.topic.endswith("feedback")
        return next((path for path in _SETPOINTS if is_state and path in info.fields and info.fields[path].names), None)
    only = next(iter(info.fields)) if len(info.fields) == 1 else None
    path = next(
        (candidate for name in _FIELDS for candidate in info.fields if candidate.rpartition(".")[2] == name), only
    )
    path = positions_of(info) or None if path is None else path
    return path if path is not None and 0 < info.fields[path].size <= MOST_COLUMNS else None


def _is_report(info: TopicInfo) -> bool:
    return not is_command(info) or bool(_REPORTER.search(info.topic))


def _is_cartesian(info: TopicInfo) -> bool:
    is_base = re.search("cmd_vel|base|drive", info.topic)
    return not is_base and (info.fields[_field(info) or ""].is_pose or "Twist" in info.kind)


def _is_rate(info: TopicInfo, path: str) -> bool:
    return NumberMapping.model_construct(topic=(info.topic,), field=path).is_rate


def _rank(info: TopicInfo, measured: set[str]) -> tuple[object, ...]:
    """A sort key for command topics.

    Where a command passes through several, or several robots have one, the first is taken.
    """
    is_near = any(_namespace(info.topic) == _namespace(topic) != "" for topic in measured)
    joints = len(info.fields[_field(info) or ""].names)
    return (
        _is_report(info),
        _is_cartesian(info),
        not re.search("command|cmd", info.topic),
        not is_near,
        -joints,
        -info.count,
    )


def _namespace(topic: str) -> str:
    first, _, rest = topic.lstrip("/").partition("/")
    return first if rest else ""


def _add(guess: Guess, info: TopicInfo, samples: list[dict[str, TopicSamples]], *, sometimes: bool) -> None:
    path = _field(info) or ""
    if info.fields[path].is_pose and not info.is_regular:
        guess.left_out[info.topic] = "it is sent seldom, like a goal and not a command"
        return
    comment = "guessed from the topic's name" if is_command(info) else "the setpoint that the controller reports"
    comment += f", which names {joint}" if (joint := _named_joint(guess, info, path)) else ""
    comment += "; it has no stamps, so log time is used" if info.lag_s is None else ""
    parts = _driven(guess, info, path)
    if "Twist" in info.kind:
        comment += "; add `timeout_s` if the robot stops when it falls silent"
    elif not joint and not info.fields[path].names and not info.fields[path].is_pose:
        if followed := _followed(guess, info, path, parts, samples):
            parts, comment = followed, f"{comment}; it has no names, but these joints follow it"
        elif any(parts.values()):
            comment += "; it has no names, so check that these are in its order and its unit"
    if not info.is_regular and not any(parts.values()):
        comment += "; episodes wait for its first command, unless you give it `names` and an `initial`"
    state, end = guess.joints("state"), 0
    for name, names in parts.items():
        start, end = end, end + len(names)
        field = f"{path}[{start}:{end}]" if len(parts) > 1 and not info.fields[path].names else path
        if rival := _rival(guess, name, names):
            guess.left_out[info.topic] = f"{name} is commanded by {rival.settings['topic']} too"
            continue
        initial: object = None
        if sometimes and "Twist" in info.kind:
            initial = 0
        elif (
            sometimes
            and names
            and not _is_rate(info, path)
            and set(names) <= set(state.get(name, chain(*state.values())))
        ):
            initial = "measured"
        elif sometimes:
            guess.left_out[info.topic] = "only some captures have it; to use it, give it an `initial`"
            continue
        if names and set(names) == set(state.get(name, ())):
            guess.groups["state"][name].settings["names"] = list(names)  # so that a column means one joint in both
        part = short_name(info.topic, [], name) if name in guess.groups["action"] else name
        guess.add("action", part, comment, topic=info.topic, field=field, names=names, initial=initial)


def _rival(guess: Guess, part: str, names: list[str]) -> Line | None:
    """An action that drives this part or one of its joints already. Two arms of one make share their joints' names."""
    counts = Counter(chain(*guess.joints("state").values()))
    for name, driven in guess.joints("action").items():
        shared = set(names) & set(driven)
        if (name == part and (shared or not names or not driven)) or any(counts[joint] == 1 for joint in shared):
            return guess.groups["action"][name]
    return None


def _named_joint(guess: Guess, info: TopicInfo, path: str) -> str | None:
    """The joint that a topic of one number is named for, as in /arm/elbow_position_controller/command."""
    if info.fields[path].size > 1 or info.fields[path].names:
        return None
    topic = f"_{info.topic.replace('/', '_')}_"
    named = [joint for joint in chain(*guess.joints("state").values()) if f"_{joint.removesuffix('_joint')}_" in topic]
    return named[0] if len(named) == 1 and not GRIPPER.search(info.topic) else None


def _arm_commands(guess: Guess, commands: list[TopicInfo]) -> list[str]:
    """The topics taken so far that drive an arm, by its joints or by its end effector."""
    cartesian = {info.topic for info in commands if _is_cartesian(info)}
    taken = {name: line.settings["topic"] for name, line in guess.groups["action"].items()}
    return [topic for name, topic in taken.items() if topic in cartesian or name in _arms(guess)]


def _is_for_an_arm(guess: Guess, info: TopicInfo) -> bool:
    """Whether a topic would add only another form of an arm's command, as a leader arm's joints do."""
    path, state, arms = _field(info) or "", guess.joints("state"), _arms(guess)
    parts = _driven(guess, info, path)
    if _is_cartesian(info):
        return True
    if _is_report(info) and parts.keys() <= set(arms):
        # One part may have several controllers, as for an arm, a torso and a head.
        return not parts.keys() <= guess.groups["action"].keys()
    extra = info.fields[path].size - max(len(state[name]) for name in arms)
    is_other = "Twist" in info.kind or re.search("hand|head", info.topic) or GRIPPER.search(info.topic)
    return not is_other and not parts.keys() & state.keys() and 0 <= extra <= 2


def _arms(guess: Guess) -> list[str]:
    return [name for name in guess.groups["state"] if "arm" in name and "gripper" not in name]


def _followed(
    guess: Guess, info: TopicInfo, path: str, named: dict[str, list[str]], samples: list[dict[str, TopicSamples]]
) -> dict[str, list[str]] | None:
    """The joints whose values follow a bare array's. Its order is the controller's, and seldom the state's."""
    from scipy.optimize import linear_sum_assignment

    [(guessed_part, assumed)], size = named.items(), info.fields[path].size
    lines = guess.groups["state"]
    free = [
        name
        for name in lines
        if name not in guess.groups["action"] and name != "base" and lines[name].settings.get("names")
    ]
    free = [name for name in free if "gripper" in name or not (GRIPPER.search(info.topic) or size == 1)]
    if side := next((side for side in ("left", "right") if side in re.split("[/_]", info.topic)), None):
        free = [name for name in free if side in name]
    joints = [(name, joint) for name in free for joint in lines[name].settings["names"]]
    if not size <= len(joints) <= MOST_COLUMNS:
        return None
    is_rate = _is_rate(info, path)
    state_fields = (
        (part["topic"], velocities(part["field"]) if is_rate else part["field"], part["names"])
        for part in (lines[name].settings for name in free)
    )
    apart = np.hstack(
        [distances(samples, (info.topic, path, range(size)), state_field) for state_field in state_fields]
    )
    # Joints that move alike cannot be told apart, so the names' order stands unless another fits far better.
    is_assumed = np.array([[pair == (guessed_part, joint) for pair in joints] for joint in assumed or [""] * size])
    rows, columns = linear_sum_assignment(np.where(is_assumed, apart / 2 - 0.01, apart) + 1e-6 * np.arange(len(joints)))
    owners, names = zip(*(joints[column] for column in columns), strict=True)
    if apart[rows, columns].max() > _FOLLOWS or len(set(names)) < size:
        return None
    runs = [
        (owner, [name for _, name in run]) for owner, run in groupby(zip(owners, names, strict=True), itemgetter(0))
    ]
    if len(runs) > len(set(owners)):  # no slice can take such parts apart
        return {guessed_part if guessed_part not in lines else short_name(info.topic, [], "command"): list(names)}
    return dict(runs)


def _driven(guess: Guess, info: TopicInfo, path: str) -> dict[str, list[str]]:
    """The action parts in this field, each named after the state part that it drives, with their joints."""
    field, state, topic_name = info.fields[path], guess.joints("state"), short_name(info.topic, [], "command")
    words = set(re.split("[/_]", info.topic))
    near = sorted(state, key=lambda name: -len(words & set(name.split("_"))))
    if "Twist" in info.kind:
        drives_base = "base" in state or not any("arm" in name for name in state)
        return {"base": list(PLANAR_TWIST)} if drives_base and "vel" in info.topic else {topic_name: []}
    if joint := _named_joint(guess, info, path):
        return {next((name for name in state if state[name] == [joint]), short_name(joint, [], "joint")): [joint]}
    if field.names:
        parts, left = {}, list(field.names)
        for name in near:
            # A controller lists its joints from base to tip, and a broadcaster in any order.
            order = state[name] if is_command(info) else field.names
            if shared := [joint for joint in order if joint in left and joint in state[name]]:
                parts[name], left = shared, [joint for joint in left if joint not in shared]
        return parts | ({topic_name if topic_name not in parts else f"{topic_name}_other": left} if left else {})
    free = [] if field.is_pose else [name for name in near if name not in guess.groups["action"] and name != "base"]
    is_gripper = bool(GRIPPER.search(info.topic)) or field.size == 1
    for name in (name for name in free if len(state[name]) == field.size and ("gripper" in name) == is_gripper):
        return {name: state[name]}
    side = next((f"{side}_" for side in ("left", "right") if side in words), "")
    return {f"{side}gripper" if GRIPPER.search(info.topic) else topic_name: []}
