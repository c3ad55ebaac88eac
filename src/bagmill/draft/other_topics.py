"""A bag's other topics: those that label or cut its episodes, and why the rest are left out."""

import re

import numpy as np

from bagmill.draft.guess import Guess, Line
from bagmill.draft.streams import Stream
from bagmill.errors import listed
from bagmill.overview.topic_info import TopicInfo

# By group and name: the types of message, the topic's last word, and further settings.
_REPORTS: dict[tuple[str, str], tuple[str, str, dict[str, object]]] = {
    ("labels", "task"): ("String|Bool", "task(_name)?", {}),
    ("labels", "instruction"): ("String|Bool", "(language_)?instruction|prompt", {}),
    ("labels", "success"): ("String|Bool", "(episode_|task_|is_)?success", {}),
    ("annotations", "subtask"): ("String", "(current_)?(sub_?task|phase|stage|skill)", {"default": ""}),
    ("annotations", "intervention"): (
        "Bool",
        "(is_|human_)?(interven(tion|ing)|take_?over)(_active)?",
        {"default": False},
    ),
    ("", "episodes"): ("Bool", "(is_)?recording|episode_(active|running)", {"by": "topic"}),
}
_HINTS = {"intervention": ". If another topic commands while it is true, give the action `when`, `then` and `else`"}
_SPARE = "the profile takes other fields of the topic. If a policy should see these, add them under `observations`"


def add_reports(guess: Guess, topics: list[TopicInfo]) -> None:
    """One with a default is taken even if few captures have it, since a take-over may be rare."""
    for (group, name), (kinds, word, more) in _REPORTS.items():
        for info in (info for info in topics if re.fullmatch(kinds, info.kind) and not info.problem):
            if re.fullmatch(word, info.topic.rpartition("/")[2].lower()) and (
                "default" in more or info.topic not in guess.left_out
            ):
                line = Line({"topic": info.topic} | more, f"guessed from the topic's name{_HINTS.get(name, '')}")
                (guess.groups[group] if group else guess.others).setdefault(name, line)


def explain_the_rest(guess: Guess, topics: list[TopicInfo], streams: list[Stream], reasons: dict[Stream, str]) -> None:
    """Give a reason for each topic that the draft leaves out, and for the unused fields of those that it takes."""
    used = {(t, line.settings.get("field", "").partition("[")[0]) for line in guess.lines() for t in line.topics}
    for info in topics:
        known = {stream.path: why for stream, why in reasons.items() if stream.info is info}
        if info.topic not in guess.topics():
            why = next(iter(known.values()), "") or _why_left_out(info, [s for s in streams if s.info is info])
            guess.left_out.setdefault(info.topic, why)
        elif (info.topic, "") not in used:
            spare = [p for p in info.fields if not used & {(info.topic, p), (info.topic, p.rpartition(".")[0])}]
            unused = {path: known.get(path, _SPARE) for path in spare}
            for why in dict.fromkeys(unused.values()):
                guess.left_out[f"{info.topic} ({listed(path for path in unused if unused[path] == why)})"] = why


def _why_left_out(info: TopicInfo, streams: list[Stream]) -> str:
    if info.kind in ("CameraInfo", "CameraCalibration") or info.topic == "/tf_static":
        return "it is read by itself, for the cameras' calibration"
    if info.frames:
        return "a pose between two of its frames would be {tf: {parent: ..., child: ...}}"
    if marks := _marks(info, streams):
        return f"it may mark the episodes, as a pedal or a flag does. If so, add `episodes: {{by: topic, {marks}}}`" + (
            ". If it says something of each step, add it under `annotations`" * (info.kind == "Bool")
        )
    if not info.fields:
        return "it has text, for one of the `labels` or `annotations`" if info.kind == "String" else "it has no numbers"
    if streams and not any(stream.moves.any() for stream in streams):
        return "it does not move"
    return "it neither leads nor follows a joint. If a policy should see it, add it under `observations`"


def _marks(info: TopicInfo, streams: list[Stream]) -> str | None:
    """For a topic that is switched on and off, the settings of `episodes` that would cut there."""
    if info.kind == "Empty" and not info.is_regular:
        return f"start: {{topic: {info.topic}}}, stop: {{topic: {info.topic}}}"
    for timed in (timed for s in streams if s.size == 1 and s.path == "data" for timed in s.captures if timed):
        is_on = timed.values[:, 0] == 1
        if is_on.any() and np.isin(np.nan_to_num(timed.values), (0, 1)).all() and not (info.is_regular and is_on.all()):
            is_pressed = np.diff(timed.times_s)[is_on[:-1] & ~is_on[1:]].size == 0 or (
                np.diff(timed.times_s)[is_on[:-1]].sum() < np.sum(is_on[:-1] & ~is_on[1:])
            )
            on = "true" if info.kind == "Bool" else 1
            return f"topic: {info.topic}" + f", start: {on}, stop: {on}" * bool(is_pressed)
    return None
