"""Guesses a profile from what a few captures of one kind hold."""

import re
from collections import Counter
from dataclasses import replace

from bagmill.draft.guess import Guess, Line
from bagmill.draft.guess_actions import guess_actions, is_command
from bagmill.draft.guess_arrays import guess_arrays
from bagmill.draft.guess_cameras import guess_cameras
from bagmill.draft.guess_state import GRIPPER, guess_frame, guess_observations, guess_state
from bagmill.draft.overview import Overview, TopicInfo
from bagmill.readers.names import natural_order

_COMMON_RATES = (23.976, 29.97, 59.94)
_LEAST_FPS = 0.01  # the lowest rate that a profile may have
_LABELS = {
    "task": "task(_name)?",
    "instruction": "(language_)?instruction|prompt",
    "success": "(episode_|task_|is_)?success",
}
_RECORDING = "(is_)?recording|episode_(active|running)"


def guess_profile(overviews: list[Overview]) -> Guess:
    # A damaged bag has no kind, so it may be sampled among the episodes of a set.
    if 2 * len(arrays := [overview for overview in overviews if overview.holds_arrays]) >= max(len(overviews), 1):
        return guess_arrays(arrays)
    topics, seen_in = _merged(overviews)
    guess, usual = Guess(), []
    for info in topics:
        if info.problem or info.count == 0:
            guess.left_out[info.topic] = info.problem or "it has no messages"
        elif 2 * seen_in[info.topic] <= len(overviews) and not is_command(info) and len(overviews) > 2:
            guess.left_out[info.topic] = f"only {seen_in[info.topic]} of {len(overviews)} captures have it"
        else:
            usual.append(info)
    measured = [info for info in usual if info.fields and not is_command(info) and info.count > 1]
    samples = [overview.samples for overview in overviews]
    states = guess_state(guess, measured, samples, _grippers_joints(usual)) or guess_frame(guess, usual)
    sometimes = {topic for topic, count in seen_in.items() if count < len(overviews)}
    commands = guess_actions(guess, usual, sometimes, samples)
    guess_observations(guess, states, [info for info in measured if info not in states], usual)
    guess_cameras(guess, [info for info in usual if info.picture], states)
    _guess_rate(guess, states, commands)
    _guess_reports(guess, usual)
    for info in (info for info in usual if info.topic not in guess.topics()):
        guess.left_out.setdefault(info.topic, _what_it_offers(info))
    for topic in guess.topics():
        guess.left_out.pop(topic, None)
    return guess


def _merged(overviews: list[Overview]) -> tuple[list[TopicInfo], Counter[str]]:
    """Each topic as the capture with the most messages on it shows it, and how many captures have each topic."""
    everything = [info for overview in overviews for info in overview.topics]
    best = {info.topic: info for info in sorted(everything, key=lambda info: info.count)}
    first = {info.topic: info for info in reversed(everything) if info.fields}
    for topic, info in first.items():
        # The joints' order is the first capture's, where it has the same ones.
        fields = {
            path: mine if (mine := info.fields.get(path)) and set(mine.names) == set(field.names) else field
            for path, field in best[topic].fields.items()
        }
        best[topic] = replace(best[topic], fields=fields, order_varies=info.order_varies)
    return sorted(best.values(), key=lambda info: natural_order(info.topic)), Counter(
        info.topic for info in everything if info.count
    )


def _grippers_joints(topics: list[TopicInfo]) -> list[set[str]]:
    """The joints that each gripper's topic names."""
    return [set(field.names) for info in topics if GRIPPER.search(info.topic) for field in info.fields.values()]


def _guess_reports(guess: Guess, topics: list[TopicInfo]) -> None:
    for info in (info for info in topics if info.kind in ("String", "Bool")):
        last = info.topic.rpartition("/")[2].lower()
        for label in (label for label, word in _LABELS.items() if re.fullmatch(word, last)):
            if label not in guess.groups["labels"]:
                guess.add("labels", label, "guessed from the topic's name", topic=info.topic)
        if info.kind == "Bool" and re.fullmatch(_RECORDING, last):
            guess.others["episodes"] = Line(
                {"by": "topic", "topic": info.topic}, "guessed to be true during each episode"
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
        usual for usual in (*_COMMON_RATES, round(rate)) if abs(usual - rate) < rate * (0.0003 if usual % 1 else 0.02)
    ]
    rounded = round(rate, 1) or max(round(rate, 2), _LEAST_FPS)
    guess.fps = min(candidates, key=lambda candidate: abs(candidate - rate), default=rounded)


def _what_it_offers(info: TopicInfo) -> str:
    if info.kind in ("CameraInfo", "CameraCalibration") or info.topic == "/tf_static":
        return "it is read by itself, for the cameras' calibration"
    if info.frames:
        return "a pose between two of its frames would be {tf: {parent: ..., child: ...}}"
    offers = ", ".join(path or "numbers" for path in list(info.fields)[:6])
    return f"it has {offers or 'no numbers'}"
