"""Guesses a profile from what some captures hold."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from bagmill.captures.discovery import natural_order
from bagmill.draft.array_guess import guess_arrays, holds_arrays
from bagmill.draft.overview import FieldInfo, Overview, TopicInfo

_COMMAND = re.compile(
    r"command|(?<![a-z])cmd|target|goal|desired|setpoint|reference|action(?![a-z])|leader|master|teleop|gello"
)
_GRIPPER = re.compile(r"grip|finger|jaw|knuckle|claw", re.IGNORECASE)
_COMMAND_FIELDS = ("position", "positions", "cmd", "command", "commands", "data", "pose", "twist", "", "velocity")
_FILLER = re.compile(r"joint_?states?|states?|commands?|cmd|image\w*|compressed|color|rgb|raw|rect|data")
_COMMON_RATES = (23.976, 29.97, 59.94)
_MOST_COLUMNS = 100


@dataclass
class Line:
    """One source of the draft."""

    settings: dict[str, Any]
    comment: str = ""


@dataclass
class Guess:
    fps: float = 30
    fps_comment: str = ""
    groups: dict[str, dict[str, Line]] = field(
        default_factory=lambda: {g: {} for g in ("state", "action", "observations", "cameras")}
    )
    left_out: dict[str, str] = field(default_factory=dict)  # by topic, the reason
    cameras: list[TopicInfo] = field(default_factory=list)
    signals: dict[str, dict[str, Any]] = field(default_factory=dict)  # such as the reward
    notes: list[str] = field(default_factory=list)

    def add(self, group: str, name: str, comment: str = "", **settings: Any) -> None:
        taken = {
            *self.groups[group],
            *(("state", "qpos", "images", *self.groups["observations"]) if group == "cameras" else ()),
        }
        unique = next(
            each for number in range(1, 1000) if (each := name if number == 1 else f"{name}_{number}") not in taken
        )
        self.groups[group][unique] = Line(
            {key: value for key, value in settings.items() if value not in (None, "", [])}, comment
        )

    def topics(self) -> set[str]:
        return {line.settings["topic"] for group in self.groups.values() for line in group.values()}


def guess_profile(overviews: list[Overview]) -> Guess:
    if holds_arrays(overviews):
        return guess_arrays(Guess(), overviews)
    topics, seen_in = _merged(overviews)
    guess, usual = Guess(), []
    for info in topics:
        if info.problem or info.count == 0:
            guess.left_out[info.topic] = info.problem or "it has no messages"
        elif 2 * seen_in[info.topic] <= len(overviews) and not _is_command(info) and len(overviews) > 2:
            guess.left_out[info.topic] = f"only {seen_in[info.topic]} of {len(overviews)} captures have it"
        else:
            usual.append(info)
    measured = [info for info in usual if info.fields and not _is_command(info) and info.count > 1]
    states = _guess_state(guess, measured)
    commands = [info for info in usual if info.fields and _is_command(info)]
    commands = [info for info in commands if _guess_action(guess, info, sometimes=seen_in[info.topic] < len(overviews))]
    _order_actions(guess)
    _guess_observations(guess, states, [info for info in measured if info not in states])
    _guess_cameras(guess, [info for info in usual if info.picture], states)
    _guess_rate(guess, states, commands)
    for info in usual:
        if info.topic not in guess.topics():
            guess.left_out.setdefault(info.topic, _what_it_offers(info))
    return guess


def _merged(overviews: list[Overview]) -> tuple[list[TopicInfo], Counter[str]]:
    """Each topic as the capture with most of it shows it."""
    everything = [info for overview in overviews for info in overview.topics]
    best = {info.topic: info for info in sorted(everything, key=lambda each: each.count)}
    first = {info.topic: info for info in reversed(everything) if info.fields}
    for topic, info in first.items():
        # The joints' order is the first capture's, where it has the same ones.
        fields = {
            path: mine if (mine := info.fields.get(path)) and set(mine.names) == set(each.names) else each
            for path, each in best[topic].fields.items()
        }
        best[topic] = replace(best[topic], fields=fields, order_varies=info.order_varies)
    return sorted(best.values(), key=lambda each: natural_order(each.topic)), Counter(
        each.topic for each in everything if each.count
    )


def _is_command(info: TopicInfo) -> bool:
    return bool(_COMMAND.search(info.topic.lower()) or info.kind.endswith("Command")) and not info.topic.endswith(
        ("status", "feedback", "result")
    )


def _word(topic: str, others: list[str], default: str) -> str:
    """A short name from what sets this topic apart."""
    parts = [part for part in topic.lower().split("/") if part and not _FILLER.fullmatch(part)]
    shared = set.intersection(*(set(each.lower().split("/")) for each in others)) if len(others) > 1 else set()
    words = [part for part in parts if part not in shared] or parts
    return re.sub(r"[^a-z0-9]+", "_", "_".join(dict.fromkeys(words))).strip("_")[:48] or default


def _by_kind(names: list[str]) -> dict[str, list[str]]:
    split = {
        "arm": [name for name in names if not _GRIPPER.search(name)],
        "gripper": [name for name in names if _GRIPPER.search(name)],
    }
    return {part: each for part, each in split.items() if each}


def _guess_state(guess: Guess, measured: list[TopicInfo]) -> list[TopicInfo]:
    joints = [info for info in measured if info.fields.get("position", FieldInfo(0)).names]
    joints.sort(key=lambda info: (info.topic != "/joint_states", -info.fields["position"].size))
    chosen: list[TopicInfo] = []
    for info in joints:
        if (
            chosen
            and chosen[0].topic == "/joint_states"
            and set(info.fields["position"].names) <= set(chosen[0].fields["position"].names)
        ):
            guess.left_out[info.topic] = "its joints are in /joint_states too"
        else:
            chosen.append(info)
    arms = [info.topic for info in chosen if "arm" in _by_kind(info.fields["position"].names)]
    for info in chosen:
        names = info.fields["position"].names
        parts = _by_kind(sorted(names, key=natural_order) if info.order_varies else names)
        prefix = _word(info.topic, [each.topic for each in chosen], "") if len(arms) > 1 else ""
        for part, each in parts.items():
            comment = "guessed from the joints' names" if part == "gripper" and len(parts) > 1 else ""
            name = f"{prefix}_{part}" if prefix and part not in prefix else prefix or part
            guess.add("state", name, comment, topic=info.topic, field="position", names=each)
    if chosen:
        return chosen
    # With no joints, the likeliest thing that says where the robot is.
    ranked = [(rank, info) for info in measured if (rank := _state_rank(info)) is not None]
    for _, info in sorted(ranked, key=lambda pair: (pair[0], -pair[1].count))[:1]:
        path = next(
            (path for path, each in info.fields.items() if each.is_pose),
            next(iter(info.fields)) if len(info.fields) == 1 else "",
        )
        guess.add(
            "state", _word(info.topic, [], "robot"), "a guess: no topic has named joints", topic=info.topic, field=path
        )
        return [info]
    return []


def _state_rank(info: TopicInfo) -> int | None:
    if (
        not info.is_regular
        or not 0 < sum(each.size for each in info.fields.values()) <= _MOST_COLUMNS
        or info.topic in ("/clock", "/rosout")
    ):
        return None
    words = ("joint|qpos", "odom", "pose|position", "state", "")
    return next(rank for rank, word in enumerate(words) if re.search(word, f"{info.topic} {info.kind}".lower()))


def _guess_action(guess: Guess, info: TopicInfo, *, sometimes: bool) -> bool:
    path = next((each for name in _COMMAND_FIELDS for each in info.fields if each.rpartition(".")[2] == name), None)
    path = next(iter(info.fields)) if path is None and len(info.fields) == 1 else path
    if path is None or not 0 < info.fields[path].size <= _MOST_COLUMNS:
        return False
    found, state = (
        info.fields[path],
        {name: line.settings.get("names", []) for name, line in guess.groups["state"].items()},
    )
    word = "base" if "Twist" in info.kind else _word(info.topic, [], "command")
    near = sorted(state, key=lambda name: -len(set(re.split("[/_]", info.topic)) & set(name.split("_"))))
    parts, comment = (
        {},
        "guessed from the topic's name" + ("" if info.lag_s is not None else "; it has no stamps, so log time is used"),
    )
    if found.names:
        left = list(found.names)
        for name in near:
            if shared := [joint for joint in state[name] if joint in left]:
                parts[name], left = shared, [joint for joint in left if joint not in shared]
        parts |= {word if word not in parts else f"{word}_other": left} if left else {}
    elif not found.is_pose and "Twist" not in info.kind:
        gripper = bool(_GRIPPER.search(info.topic)) or found.size == 1
        free = [name for name in near if name not in guess.groups["action"]]
        twins = [name for name in free if len(state[name]) == found.size and ("gripper" in name) == gripper]
        if twins:
            parts, comment = (
                {twins[0]: state[twins[0]]},
                f"{comment}; it has no names, so check that these are in its order",
            )
    for name, names in (parts or {"gripper" if _GRIPPER.search(info.topic) else word: []}).items():
        known = bool(names) and set(names) <= set(state.get(name, ()))
        if sometimes and not known:
            guess.left_out[info.topic] = "only some captures have it; to use it, give it an `initial`"
            continue
        guess.add(
            "action",
            name,
            comment,
            topic=info.topic,
            field=path,
            names=names,
            initial="measured" if sometimes else None,
        )
    return info.topic in guess.topics()


def _order_actions(guess: Guess) -> None:
    order = list(guess.groups["state"])
    guess.groups["action"] = dict(
        sorted(
            guess.groups["action"].items(), key=lambda pair: order.index(pair[0]) if pair[0] in order else len(order)
        )
    )


def _guess_observations(guess: Guess, states: list[TopicInfo], others: list[TopicInfo]) -> None:
    names = [name for line in guess.groups["state"].values() for name in line.settings.get("names", ())]
    if len(states) == 1 and names and set(names) <= set(states[0].fields.get("velocity", FieldInfo(0)).names):
        guess.add("observations", "qvel", topic=states[0].topic, field="velocity", names=names)
    longest = max((info.duration_s for info in states), default=0)
    poses = [
        (info, path)
        for info in others
        for path, each in info.fields.items()
        if each.is_pose and info.kind != "Odometry"
    ]
    poses = [(info, path) for info, path in poses if info.is_regular and info.duration_s > longest - 1]
    tools = [
        (info, path)
        for info, path in poses
        if re.search(r"(?<![a-z])(eef?|tcp|tool|hand)(?![a-z])|effector|cartesian", info.topic.lower())
    ]
    for info, path in tools or poses[: len(poses) == 1]:
        name = (
            f"{_word(info.topic, [each.topic for each, _ in tools], 'tool')}_eef_pose" if len(tools) > 1 else "eef_pose"
        )
        guess.add(
            "observations",
            name.replace("image", "img"),
            "x y z qx qy qz qw; guessed to be the end effector",
            topic=info.topic,
            field=path,
        )


def _guess_cameras(guess: Guess, cameras: list[TopicInfo], states: list[TopicInfo]) -> None:
    topics, longest = {info.topic for info in cameras}, max((info.duration_s for info in states), default=0)
    for info in cameras:
        if info.topic.removesuffix("/compressed") != info.topic and info.topic.removesuffix("/compressed") in topics:
            guess.left_out[info.topic.removesuffix("/compressed")] = (
                f"{info.topic} has the same pictures, and is faster to convert"
            )
        if (info.rate_hz or 0) < 1 or info.duration_s < longest / 4:
            guess.left_out[info.topic] = f"it has only {info.count} pictures"
    guess.cameras = [info for info in cameras if info.topic not in guess.left_out]
    # The first camera leads the grid: the slowest that is quick enough, so that few frames are repeated.
    guess.cameras.sort(
        key=lambda info: (
            (info.rate_hz or 0) < 9,
            round((info.rate_hz or 0) / 3),
            bool(re.search("wrist|hand|grip", info.topic)),
        )
    )
    for info in guess.cameras:
        assert info.picture is not None
        comment = (
            f"{info.picture.width}x{info.picture.height} {info.picture.encoding}, {info.rate_hz:.4g} Hz; {info.clock}"
        )
        if states and info.lag_s is not None and 0.2 <= info.lag_s - (states[0].lag_s or 0) <= 1:
            comment += ". Add `clock: header` if it is only slow, or `clock: own` if it has another clock"
        guess.add(
            "cameras", _word(info.topic, [each.topic for each in guess.cameras], "camera"), comment, topic=info.topic
        )


def _guess_rate(guess: Guess, states: list[TopicInfo], commands: list[TopicInfo]) -> None:
    regular = [info for info in commands if info.is_regular and (info.rate_hz or 0) >= 4]
    if guess.cameras:
        rate, guess.fps_comment = guess.cameras[0].rate_hz or 30, f"the rate of {guess.cameras[0].topic}"
    elif states:
        leader = max(regular, key=lambda info: info.rate_hz or 0) if regular else states[0]
        rate = min(leader.rate_hz or 30, states[0].rate_hz or 30, 50)
        guess.fps_comment = f"the rate of {leader.topic}" + (", capped" if rate < 0.98 * (leader.rate_hz or 0) else "")
    else:
        return
    candidates = [
        each for each in (*_COMMON_RATES, round(rate)) if abs(each - rate) < rate * (0.0003 if each % 1 else 0.02)
    ]
    guess.fps = min(candidates, key=lambda each: abs(each - rate), default=round(rate, 1) or 1)


def _what_it_offers(info: TopicInfo) -> str:
    if info.kind == "JointTrajectory":
        return "bagmill does not follow plans"
    return (
        f"it has {', '.join(path or 'numbers' for path in list(info.fields)[:6])}"
        if info.fields
        else "it has no numbers"
    )
