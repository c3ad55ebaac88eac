"""Guesses a profile from what a few captures of one kind hold."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from bagmill.draft.audit import audited
from bagmill.draft.guess import Guess, Line
from bagmill.draft.guess_actions import guess_actions
from bagmill.draft.guess_arrays import guess_arrays
from bagmill.draft.guess_cameras import guess_cameras
from bagmill.draft.guess_state import guess_frame, guess_observations, state_parts
from bagmill.draft.overview import Overview, TopicInfo
from bagmill.draft.roles import Links, compared, roles_of, without_slow_copies
from bagmill.draft.streams import Stream, streams_of, with_goals_joined, without_speeds
from bagmill.errors import listed
from bagmill.readers.names import natural_order

_COMMON_RATES = (23.976, 29.97, 59.94)
_LEAST_FPS = 0.01  # the lowest rate that a profile may have
_LABELS = {
    "task": "task(_name)?",
    "instruction": "(language_)?instruction|prompt",
    "success": "(episode_|task_|is_)?success",
}
# By annotation: its type of message, its topic's last word, and its default.
_ANNOTATIONS = {
    "subtask": ("String", "(current_)?(sub_?task|phase|stage|skill)", ""),
    "intervention": ("Bool", "(is_|human_)?(interven(tion|ing)|take_?over)(_active)?", False),
}
_SPARE = "the profile takes other fields of the topic. If a policy should see these, add them under `observations`"
_RECORDING = "(is_)?recording|episode_(active|running)"


def guess_profile(overviews: list[Overview]) -> Guess:
    # A damaged bag has no kind, so it may be sampled among the episodes of a set.
    if 2 * len(arrays := [overview for overview in overviews if overview.holds_arrays]) >= max(len(overviews), 1):
        return guess_arrays(arrays)
    topics, seen_in = _merged(overviews)
    left_out, usual, streams = {}, [], list[Stream]()
    annotations = _guess_annotations(topics)
    for info in (info for info in topics if all(info.topic != line.settings["topic"] for line in annotations.values())):
        if info.problem or info.count == 0:
            left_out[info.topic] = info.problem or "it has no messages"
            continue
        own = list(streams_of(info, [overview.samples.get(info.topic) for overview in overviews]))
        if 2 * seen_in[info.topic] <= len(overviews) > 2:
            left_out[info.topic] = f"only {seen_in[info.topic]} of {len(overviews)} captures have it"
        else:
            usual.append(info)
        streams += own
    streams = with_goals_joined(without_speeds(streams))
    pairs = compared(streams)
    if (fast := without_slow_copies(streams, pairs)) != streams:
        left_out |= {stream.topic: "it repeats faster topics" for stream in streams if stream not in fast}
        streams, pairs = fast, compared(fast)
    guess, reasons = _guess_signals(usual, streams, pairs, other_way=False)
    if guess.doubts:
        guess.other_choice = _guess_signals(usual, streams, pairs, other_way=True)[0]
    states, commands = ([i for i in topics if i.topic in guess.topics(group)] for group in ("state", "action"))
    guess_cameras(guess, [info for info in usual if info.picture], states)
    _guess_rate(guess, states, commands)
    _guess_reports(guess, usual)
    guess.groups["annotations"] = annotations
    guess.left_out = {t: why for t, why in (guess.left_out | left_out).items() if t not in guess.topics()}
    _explain_the_rest(guess, usual, streams, reasons)
    return guess


def _guess_signals(
    usual: list[TopicInfo], streams: list[Stream], pairs: Links, *, other_way: bool
) -> tuple[Guess, dict[Stream, str]]:
    """The state, action and observations, and why streams with a role are not among them."""
    guess, roles, topics = Guess(), roles_of(streams, pairs, other_way=other_way), {info.topic for info in usual}
    roles.states = [state for state in roles.states if state.topic in topics]
    streams = [stream for stream in streams if stream.topic in topics]
    parts = state_parts(roles, streams)
    chosen = audited(parts, roles, streams, other_way=other_way)
    guess_actions(guess, parts, chosen, other_way=other_way)
    guess.doubts = [f"The recordings cannot tell {doubt}." for doubt in roles.doubts + chosen.doubts]
    if not parts:
        guess_frame(guess, usual)
    guess_observations(guess, parts, roles, streams, usual)
    return guess, {copy: f"it repeats {original.topic}" for copy, original in roles.copies.items()} | chosen.left_out


def _explain_the_rest(guess: Guess, usual: list[TopicInfo], streams: list[Stream], reasons: dict[Stream, str]) -> None:
    """Give a reason for each topic that the draft leaves out, and for the unused fields of those that it takes."""
    used = {(t, line.settings.get("field", "").partition("[")[0]) for line in guess.lines() for t in line.topics}
    for info in usual:
        known = {stream.path: why for stream, why in reasons.items() if stream.info is info}
        if info.topic not in guess.topics():
            why = next(iter(known.values()), "") or _why_left_out(info, [s for s in streams if s.info is info])
            guess.left_out.setdefault(info.topic, why)
        elif (info.topic, "") not in used:
            spare = [p for p in info.fields if not used & {(info.topic, p), (info.topic, p.rpartition(".")[0])}]
            unused = {path: known.get(path, _SPARE) for path in spare}
            for why in dict.fromkeys(unused.values()):
                guess.left_out[f"{info.topic} ({listed(path for path in unused if unused[path] == why)})"] = why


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


def _guess_annotations(topics: list[TopicInfo]) -> dict[str, Line]:
    """Also from a topic that few captures have, since a take-over may be rare."""
    hints = {"intervention": ". If another topic commands while it is true, give the action `when`, `then` and `else`"}
    return {
        name: Line({"topic": info.topic, "default": default}, f"guessed from the topic's name{hints.get(name, '')}")
        for name, (kind, word, default) in _ANNOTATIONS.items()
        for info in reversed(topics)
        if info.kind == kind and not info.problem and re.fullmatch(word, info.topic.rpartition("/")[2].lower())
    }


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
        first = next(iter(guess.groups["state"].values())).topics
        arm = max(states, key=lambda info: info.topic in first)
        leader = max(regular, key=lambda info: info.rate_hz or 0, default=arm)
        leader = arm if (arm.rate_hz or 30) < min(0.98 * (leader.rate_hz or 30), 50) else leader
        rate = min(leader.rate_hz or 30, arm.rate_hz or 30, 50)
        guess.fps_comment = f"the rate of {leader.topic}" + (", capped" if rate < 0.98 * (leader.rate_hz or 0) else "")
    else:
        return
    candidates = [
        usual for usual in (*_COMMON_RATES, round(rate)) if abs(usual - rate) < rate * (0.0003 if usual % 1 else 0.02)
    ]
    rounded = round(rate, 1) or max(round(rate, 2), _LEAST_FPS)
    guess.fps = min(candidates, key=lambda candidate: abs(candidate - rate), default=rounded)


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
