"""Guesses a profile for episodes that were never a bag, from the names that their layouts give to arrays."""

import re
from collections import Counter

from bagmill.draft.guess import Guess, Line
from bagmill.draft.overview import Overview, TopicInfo
from bagmill.quality.flags import NOTES
from bagmill.readers.names import natural_order
from bagmill.readers.numbers import MAX_COLUMNS
from bagmill.readers.stepping import NamedPart

_DONE = ("dones", "done", "next/done")
# By a topic's words, the likeliest first.
_SIGNALS = {
    "reward": ("reward", "rewards", "next/reward"),
    "discount": ("discount", "next/discount"),
    "terminated": ("terminated", "next/terminated", "is_terminal", "terminals", "terminations", *_DONE),
    "truncated": ("truncated", "next/truncated", "timeouts", "truncations"),
    "success": ("success", "next/success", "is_success"),
    "fail": ("fail", "next/fail"),
    "sim_state": ("sim_state", "next/sim_state", "source/sim_state", "env_states", "states"),
}
_STATES = (
    r"(obs|observations?)/state",
    r"(obs|observations?)/(agent/)?qpos",
    r"state|qpos|obs|observations?",
    r"obs/robot\d+_(joint_pos|eef_pos|eef_quat|gripper_qpos)",
    r".*(qpos|joint_?pos(itions?)?)",
    r"(.*/)?(state|joints?|j|q|pos|positions?|follower)(/value)?|gripper(_(pos|position|width))?",
    r"(obs|observations?)/.*",
    r"states|env_states",
)
_ACTION = re.compile(r"(.*/)?(base_action|actions?|commands?|cmd)([/_].*)?")
_LIKELY_ACTION = re.compile("a|act|ctrl|leader")
_BOOKKEEPING = re.compile(
    r"timestamps?|(frame_|episode_|task_)?index|episode(_id)?|is_first|is_last|step|frame|time_ns"
    r"|source(_ns)?/(?!sim_state).*|env_states/.*"
)
_FILLER = re.compile("obs|observations?|actions?|images|cameras|sensor_data|agent|extra|value")
_RESERVED = ("state", "qpos", "images", "depth")
_USUAL_FPS = {"/observations/qpos": (50, "ALOHA's"), "/actions": (20, "robomimic's and ManiSkill's")}


def guess_arrays(overviews: list[Overview]) -> Guess:
    guess = Guess()
    seen = Counter(info.topic for overview in overviews for info in overview.topics)
    longest = max(overviews, key=lambda overview: overview.duration_s)
    best = {info.topic: info for overview in (*overviews, longest) for info in overview.topics}
    numbers, pictures = {}, []
    for topic in sorted(best, key=natural_order):
        info, steps = best[topic], longest.stepping.steps if longest.stepping else None
        if any(overview.stepping and topic in overview.stepping.annotation_topics for overview in overviews):
            guess.left_out[topic] = "it is an annotation, which is kept without a mapping and is no input of a policy"
        elif seen[topic] < len(overviews) and not (info.picture and 2 * seen[topic] > len(overviews)):
            guess.left_out[topic] = f"only {seen[topic]} of {len(overviews)} captures have it"
        elif topic.startswith("/next_") and topic.replace("next_", "", 1) in best:
            guess.left_out[topic] = "it shows the step after, which a policy must not see"
        elif info.picture and steps is None and info.duration_s < longest.duration_s / 4:
            guess.left_out[topic] = f"its {info.count} pictures cover only {info.duration_s:.2f} s"
        elif info.picture and (steps is None or abs(info.count - steps) <= 2 or info not in longest.topics):
            pictures.append(info)
        elif info.picture:
            guess.left_out[topic] = f"it has {info.count} pictures for {steps} steps"
        elif "data" not in info.fields:
            guess.left_out[topic] = info.problem or "it has no numbers"
        elif info.fields["data"].size > MAX_COLUMNS:
            guess.left_out[topic] = f"it has over {MAX_COLUMNS:,} numbers a row"
        elif steps is not None and info in longest.topics and info.count - steps not in (0, 1):
            guess.left_out[topic] = f"it has {info.count} rows for {steps} steps"
        elif _BOOKKEEPING.fullmatch(_words(info)):
            guess.left_out[topic] = "it only numbers or times the rows, or repeats another topic"
        elif _words(info).startswith("annotation/"):
            guess.left_out[topic] = "its numbers point into this set's own list of tasks"
        elif _words(info) in _DONE and {"/time_ns", "/source.time_ns"} & best.keys():
            guess.left_out[topic] = "bagmill derived it, and does so again"
        else:
            numbers[_words(info)] = info
    _guess_numbers(guess, numbers)
    for info in pictures:
        assert info.picture
        group, name = "depth" if info.picture.is_depth else "cameras", _name(info, "camera", "rgb", "depth")
        name = name.removesuffix("_depth") if info.picture.is_depth else name
        guess.add(group, name, f"{info.picture.width}x{info.picture.height}", topic=info.topic)
    _take_named_parts(guess, longest.stepping.parts if longest.stepping else ())
    if longest.stepping and (orders := set(longest.stepping.assumed_channels.values())):
        guess.notes.append(NOTES[f"assumed_{min(orders)}"])
    guess.cameras = pictures
    _guess_rate(guess, longest, best)
    if any(f'"{side}"' in overview.metadata.get("masks", "") for overview in overviews for side in ("train", "valid")):
        guess.notes.append("The files hold some episodes out. Give the dataset `valid: 0.1` to keep those apart.")
    return guess


def _take_named_parts(guess: Guess, parts: tuple[NamedPart, ...]) -> None:
    """Put the signals that the set itself names in place of the whole arrays that hold them."""
    mapped, named = guess.topics(), {(part.group, part.topic) for part in parts}
    named |= {("observations", topic) for group, topic in named if group == "state"}
    depth = {line.settings["topic"] for line in guess.groups["depth"].values()}
    for group, lines in guess.groups.items():
        guess.groups[group] = {
            name: line for name, line in lines.items() if (group, line.settings["topic"]) not in named
        }
    for part in (part for part in parts if part.topic in mapped - depth):
        guess.add(part.group, part.name, topic=part.topic, field=part.field)


def _words(info: TopicInfo) -> str:
    return info.topic.strip("/").lower().replace(".", "/")


def _name(info: TopicInfo, default: str, *fillers: str) -> str:
    words = [
        word for word in re.split(r"[/.]", info.topic) if word and word not in fillers and not _FILLER.fullmatch(word)
    ]
    return re.sub(r"[^A-Za-z0-9_-]+", "_", "_".join(words)).strip("_-")[-56:].lstrip("_-") or default


def _guess_numbers(guess: Guess, numbers: dict[str, TopicInfo]) -> None:
    for signal, topics in _SIGNALS.items():
        fitting = (name for name in topics if name in numbers)
        if likeliest := next(
            (words for words in fitting if signal == "sim_state" or numbers[words].fields["data"].size == 1), None
        ):
            guess.others[signal] = Line({"topic": numbers[likeliest].topic, "field": "data"}, "")
    taken = guess.topics()
    actions = {words: info for words, info in numbers.items() if _ACTION.fullmatch(words)}
    actions = actions or {words: info for words, info in numbers.items() if _LIKELY_ACTION.fullmatch(words)}
    others = {words: info for words, info in numbers.items() if words not in actions}
    candidates = ([info for words, info in others.items() if re.fullmatch(pattern, words)] for pattern in _STATES)
    states = next(filter(None, candidates), [info for info in others.values() if info.topic not in taken])
    # Robomimic's tool pose is the state only where it has no joints.
    if any(info.topic.endswith("_joint_pos") for info in states):
        states = [info for info in states if "_eef_" not in info.topic]
    # What is commanded under the same name is state too, such as a lifter beside two arms.
    commanded = {_name(info, "") for info in actions.values()} - {""}
    states += [info for info in others.values() if info not in states and _name(info, "") in commanded]
    for info in sorted(states, key=lambda part: "gripper" in part.topic):
        guess.add("state", _name(info, "state", "state") if states[1:] else "robot", topic=info.topic, field="data")
    # Where there is a whole action, the other action arrays only repeat parts of it.
    whole = [actions[words] for words in ("action", "actions", "base_action") if words in actions]
    parts = whole if {"action", "actions"} & actions.keys() else list(actions.values())
    for info in sorted(parts, key=lambda part: "gripper" in part.topic):
        # Unnamed values take their part's name, and a measured one stands in for its namesake until it is commanded.
        guess.add("action", _name(info, "command") if parts[1:] else "command", topic=info.topic, field="data")
    for words, info in numbers.items():
        if words in _DONE and info.topic not in taken:
            guess.left_out[info.topic] = "it follows from `terminated` and `truncated`"
        elif info not in states and info not in parts and info.topic not in taken:
            name = _name(info, "value").replace("image", "img").removesuffix("_is_pad")
            guess.add("observations", f"{name}_value" if name in _RESERVED else name, topic=info.topic, field="data")


def _guess_rate(guess: Guess, overview: Overview, topics: dict[str, TopicInfo]) -> None:
    stepping = overview.stepping
    if stepping and stepping.fps and not stepping.fps_is_measured:
        guess.fps, guess.fps_comment = stepping.fps, "as the files state it; any other rate resamples them"
    elif stepping and not stepping.fps:
        usual = next((rate_and_owner for topic, rate_and_owner in _USUAL_FPS.items() if topic in topics), None)
        guess.fps, whose = usual or ((10, "a common one in RLDS") if "/is_first" in topics else (30, "a common one"))
        guess.fps_comment = f"a guess: the files state no rate, and this is {whose}. Changing it keeps every row"
        guess.notes.append(f"The files state no rate, so `fps: {guess.fps:g}` is a guess. Correct it if you know it.")
    else:
        lines = [line for group in ("cameras", "action", "state") for line in guess.groups[group].values()]
        rates = [(topic, topics[topic].rate_hz) for topic in (line.settings["topic"] for line in lines)]
        topic, rate = next(((topic, rate) for topic, rate in rates if rate), ("its tables", 30.0))
        rate = stepping.fps or rate if stepping else min(rate, 50)
        guess.fps = round(rate) if abs(round(rate) - rate) < 0.02 * rate else round(rate, 2) or 1
        guess.fps_comment = f"measured from the timestamps of {topic}"
