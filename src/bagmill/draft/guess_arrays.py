"""Guesses a profile for episodes that were never a bag, from their layout's description, their names and numbers."""

import re
from collections import Counter

from bagmill.draft.guess import Guess, Line
from bagmill.draft.overview import Overview, TopicInfo
from bagmill.draft.roles import Links, compared, roles_of
from bagmill.draft.streams import Stream
from bagmill.project.layout import Layout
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
    r".*(qpos|joint_?pos(itions?)?)",
    r"(.*/)?(state|joints?|j|q|pos|positions?|follower)(/value)?|gripper(_(pos|position|width))?",
    r"(obs|observations?)/.*",
    r"states|env_states",
)
_ACTION = re.compile(r"(.*/)?(base_action|actions?|commands?|cmd)([/_].*)?")
_LIKELY_ACTION = re.compile(r"a|act|ctrl|(.*[/_])?(leader|master|gello|target|desired|goal|cmd|command)([/_].*)?")
_ROLE = re.compile("_?(leader|master|gello|follower|puppet|slave|cmd|command|target|desired|state)_?")
_LATER = re.compile(r"next[/_].*|(infos?|rewards?|processed_actions?)([/_].*)?")
_NO_STATE = re.compile(r".*(?<![a-z])(temp(erature)?s?|crc|checksum|seq|ticks?|count(er)?|time(stamps?)?)(?![a-z]).*")
_BOOKKEEPING = re.compile(
    r"t|time(_[mun]?s)?|(time)?stamps?|(frame_|episode_|task_)?index|episode(_id)?|is_first|is_last|step|frame|(step_)?idx"
    r"|source(_ns)?/(?!sim_state).*|env_states/.*|present/(state|action|(observations|cameras|depth)/.*)"
)
_FILLER = re.compile(
    "obs|observations?|actions?|(rgb_|depth_)?images|cameras|sensor_data|agent|extra|value|colors|depths|vision"
)
_RESERVED = ("state", "qpos", "images", "depth")
_MOST_COMPARED = 16  # arrays


def guess_arrays(overviews: list[Overview]) -> Guess:
    guess, longest = Guess(), max(overviews, key=lambda overview: overview.duration_s)
    layout, steps = longest.layout or Layout(), longest.stepping.steps if longest.stepping else None
    seen = Counter(info.topic for overview in overviews for info in overview.topics)
    # A fault of one capture must not take a topic from all the others.
    everything = [info for overview in (*overviews, longest) for info in overview.topics]
    best = {info.topic: info for info in sorted(everything, key=lambda info: not info.problem)}
    named = {topic for group in ("state", "action", "observations") for topic, _ in layout.parts(group, best).values()}
    numbers = {}
    for topic in sorted(best, key=natural_order):
        info, extra = best[topic], best[topic].count - steps if steps and best[topic] in longest.topics else 0
        is_placed = longest.stepping and topic in longest.stepping.picture_rows
        if any(overview.stepping and topic in overview.stepping.annotation_topics for overview in overviews):
            guess.left_out[topic] = "it is an annotation, which is kept without a mapping and is no input of a policy"
        elif seen[topic] < len(overviews) and not (info.picture and 2 * seen[topic] > len(overviews)):
            guess.left_out[topic] = f"only {seen[topic]} of {len(overviews)} captures have it"
        elif topic not in named and (why := layout.why_left_out(topic)):
            guess.left_out[topic] = why
        elif topic.startswith("/next_") and topic.replace("next_", "", 1) in best:
            guess.left_out[topic] = "it shows the step after, which a policy must not see"
        elif info.picture and steps is None and info.duration_s < longest.duration_s / 4:
            guess.left_out[topic] = f"its {info.count} pictures cover only {info.duration_s:.2f} s"
        elif info.picture and (is_placed or abs(extra) <= max(2, (steps or 0) / 4)):
            guess.cameras.append(info)
            if info.problem or (extra > 1 and not is_placed):
                why = info.problem or f"has {info.count} pictures for {steps} steps."
                guess.notes.append(f"{topic} {why} Such episodes stay out, unless you take the camera out.")
        elif info.picture:
            guess.left_out[topic] = info.problem or f"it has {info.count} pictures for {steps} steps"
        elif "data" not in info.fields:
            guess.left_out[topic] = info.problem or "it has no numbers"
        elif info.fields["data"].size > MAX_COLUMNS:
            guess.left_out[topic] = f"it has over {MAX_COLUMNS:,} numbers a row"
        elif extra not in (0, 1) and topic not in named:
            guess.left_out[topic] = f"it has {info.count} rows for {steps} steps"
        elif topic not in named and (_BOOKKEEPING.fullmatch(_words(info)) or topic[1:] == layout.time):
            guess.left_out[topic] = "it only numbers or times the rows, or repeats another topic"
        elif _words(info).startswith("annotation/"):
            guess.left_out[topic] = "its numbers point into this set's own list of tasks"
        elif _words(info) in _DONE and {"/time_ns", "/source.time_ns"} & best.keys():
            guess.left_out[topic] = "bagmill derived it, and does so again"
        else:
            numbers[topic] = info
    _guess_numbers(guess, numbers, layout, overviews)
    for info in guess.cameras:
        assert info.picture
        group = "depth" if info.picture.is_depth else "cameras"
        name = _name(info, "camera", "rgb", "depth", "colors").removesuffix("_depth" * info.picture.is_depth)
        flip = None if layout.flip == "none" else layout.flip
        guess.add(group, name, f"{info.picture.width}x{info.picture.height}", topic=info.topic, flip=flip)
    _take_named_parts(guess, longest.stepping.parts if longest.stepping else ())
    if longest.stepping and (orders := set(longest.stepping.assumed_channels.values())):
        guess.notes.append(NOTES[f"assumed_{min(orders)}"])
    if layout.cameras and not any(info.picture or info.problem for info in everything):
        where = next(iter(layout.cameras.values()))
        guess.notes.append(f"{layout.title} keeps its cameras at {where}, but the source has none. Give their folder.")
    guess.notes, guess.allow = [*guess.notes, *filter(None, [layout.note])], layout.allow
    _guess_rate(guess, longest, best, layout)
    if any(f'"{side}"' in overview.metadata.get("masks", "") for overview in overviews for side in ("train", "valid")):
        guess.notes.append("The files hold some episodes out. Give the dataset `valid: 0.1` to keep those apart.")
    return guess


def _take_named_parts(guess: Guess, parts: tuple[NamedPart, ...]) -> None:
    """Put the signals that the set itself names in place of the whole arrays that hold them."""
    mapped, named = guess.topics(), {(part.group, part.topic) for part in parts}
    named |= {("observations", topic) for group, topic in named if group == "state"}
    depth = guess.topics("depth")
    for group, lines in guess.groups.items():
        guess.groups[group] = {
            name: line for name, line in lines.items() if (group, line.settings.get("topic")) not in named
        }
    for part in (part for part in parts if part.topic in mapped - depth):
        guess.add(part.group, part.name, topic=part.topic, field=part.field, kind=part.kind)


def _words(info: TopicInfo) -> str:
    return info.topic.strip("/").lower().replace(".", "/")


def _name(info: TopicInfo, default: str, *fillers: str) -> str:
    words = [
        word for word in re.split(r"[/.]", info.topic) if word and word not in fillers and not _FILLER.fullmatch(word)
    ]
    return _key("_".join(words)) or default


def _key(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[-56:].lstrip("_-")


def _guess_numbers(guess: Guess, numbers: dict[str, TopicInfo], layout: Layout, overviews: list[Overview]) -> None:
    by_words = {_words(info): info for info in numbers.values()}
    for signal, names in _SIGNALS.items():
        fitting = (by_words[name] for name in names if name in by_words)
        if info := next((info for info in fitting if signal == "sim_state" or info.fields["data"].size == 1), None):
            guess.others[signal] = Line({"topic": info.topic, "field": "data"})
    for group in ("state", "action", "observations"):
        for name, (topic, field) in layout.parts(group, numbers).items():
            why = "" if guess.groups[group] else f"as {layout.title} has it"
            guess.add(group, _key(name), why, topic=topic, field=field)
    timed = {topic: array for overview in overviews for topic, array in overview.arrays.items()}
    counters = {topic for topic in numbers if topic in timed and timed[topic].counts}
    free = [info for words, info in by_words.items() if not (_LATER.fullmatch(words) or _NO_STATE.fullmatch(words))]
    unnamed = [info for info in free if info.topic not in guess.topics() | counters]
    (states, actions), links = _by_name(free), Links()
    if not (guess.groups["state"] or guess.groups["action"] or {"action", "actions"} & by_words.keys()):
        states, actions, links = _by_evidence(guess, unnamed, overviews, states, actions)
    states = states or [info for info in unnamed if info not in actions and not _ACTION.fullmatch(_words(info))]
    _add_parts(guess, states, [] if layout.next_state else actions, links)
    if layout.next_state:
        for name in list(guess.groups["state"]):
            guess.add("action", name, "" if guess.groups["action"] else "no command is recorded", next_state=name)
    for words, info in by_words.items():
        if info.topic in guess.topics():
            continue
        is_observed = words.startswith("obs") and not links
        if words in _DONE:
            guess.left_out[info.topic] = "it follows from `terminated` and `truncated`"
        elif not is_observed and (_ACTION.fullmatch(words) or re.search("leader|master|gello", words)):
            guess.left_out[info.topic] = "it is another form of the action, which a policy must not see"
        elif _LATER.fullmatch(words):
            guess.left_out[info.topic] = "it is known only after the action, so a policy must not see it"
        elif info.topic in counters and not is_observed:
            guess.left_out[info.topic] = "it is a counter, a clock or a checksum"
        else:
            name = _name(info, "value").replace("image", "img").removesuffix("_is_pad")
            guess.add("observations", f"{name}_value" if name in _RESERVED else name, topic=info.topic, field="data")


def _by_name(arrays: list[TopicInfo]) -> tuple[list[TopicInfo], list[TopicInfo]]:
    """The state's and the action's arrays, as far as their names tell."""
    arrays = sorted(arrays, key=lambda info: "gripper" in info.topic)
    actions = [info for info in arrays if _ACTION.fullmatch(_words(info))]
    actions = actions or [info for info in arrays if _LIKELY_ACTION.fullmatch(_words(info))]
    others = [info for info in arrays if info not in actions]
    states = next(filter(None, ([i for i in others if re.fullmatch(pattern, _words(i))] for pattern in _STATES)), [])
    # What is commanded under the same name is state too, such as a lifter beside two arms.
    commanded = {_ROLE.sub("", _name(info, "")) for info in actions} - {""}
    states = [info for info in others if info in states or (states and _ROLE.sub("", _name(info, "")) in commanded)]
    # Where there is a whole action, the other action arrays only repeat parts of it.
    whole = [info for words in ("action", "actions", "base_action") for info in actions if _words(info) == words]
    return states, whole if whole and _words(whole[0]) != "base_action" else actions


def _by_evidence(
    guess: Guess, arrays: list[TopicInfo], overviews: list[Overview], states: list[TopicInfo], actions: list[TopicInfo]
) -> tuple[list[TopicInfo], list[TopicInfo], Links]:
    """The state's and the action's arrays by which follows which. `states` and `actions` are what names say."""
    streams = [
        Stream(info, "q", info.fields["data"].names, timed.values.shape[1], "numbers", captures)
        for info in sorted(arrays, key=lambda info: -info.fields["data"].size)
        if (timed := next(filter(None, captures := [overview.arrays.get(info.topic) for overview in overviews]), None))
        and all(other is None or other.values.shape[1] == timed.values.shape[1] for other in captures)
        and len(info.fields["data"].names) in (0, timed.values.shape[1])
    ][:_MOST_COMPARED]
    roles = roles_of(streams, pairs := compared(streams))
    order = sorted(roles.links, key=lambda pair: ("grip" in pair[1].topic, natural_order(pair[1].topic)))
    if links := {pair: roles.links[pair] for pair in order if roles.links[pair].lag_s or pair[0].info in actions}:
        # Of several commands for one state, the closest counts.
        best = {state: command for command, state in sorted(links, key=lambda pair: -links[pair].misfit)}
        links = {(command, state): fit for (command, state), fit in links.items() if best[state] is command}
        leading, led = ([stream.info for stream in dict.fromkeys(side)] for side in zip(*links, strict=True))
        # Names add what the numbers cannot show, such as an arm that never moved, where they agree with them.
        still = [info for info in states if (led[0] in states or "grip" in info.topic) and info not in led + leading]
        return led + still, leading + [info for info in actions if info not in led + leading], links
    if actions or not roles.doubts or (states and not roles.links):
        return states, actions, {}
    guess.doubts = [f"The files cannot tell {doubt}." for doubt in roles.doubts]
    guess.other_choice, other = Guess(), roles_of(streams, pairs, other_way=True)
    guess.other_choice.groups["observations"] = guess.groups["observations"]
    _add_parts(guess.other_choice, [stream.info for stream in other.states], [s.info for s in other.commands], {})
    return [stream.info for stream in roles.states], [stream.info for stream in roles.commands], {}


def _add_parts(guess: Guess, states: list[TopicInfo], actions: list[TopicInfo], links: Links) -> None:
    """Add the groups that the layout's description has not filled."""
    fits = {stream.topic: (pair, fit) for pair, fit in links.items() for stream in pair if fit.lag_s}
    for info in () if guess.groups["state"] else states:
        pair, fit = fits.get(info.topic, ((), None))
        why = f"it follows {pair[0].topic} after {fit.lag_s * 1000:.0f} ms" if pair and fit else _named(info)
        name = _name(info, "state", "state") if states[1:] else "robot"
        guess.add("state", name, why, topic=info.topic, field="data")
    for info in () if guess.groups["action"] else actions:
        # Unnamed values take their part's name, and a measured one stands in for its namesake until it is commanded.
        name, names = _name(info, "command") if actions[1:] else "command", info.fields["data"].names
        pair, fit = fits.get(info.topic, ((), None))
        matches, why = (fit.matches, f"{pair[1].topic} follows it") if pair and fit else ({}, _named(info))
        order = sorted(matches, key=lambda column: matches[column].column)
        if any(match.votes and not match.is_same_unit for match in matches.values()):
            guess.notes.append(
                f"{info.topic} has another unit or zero than the state. `scale` and `offset` convert it."
            )
        measured = (state.fields["data"].names for state in states)
        if alike := next((other for other in measured if other != names and sorted(other) == sorted(names)), None):
            guess.add("action", name, f"{why}; in the state's order", topic=info.topic, field="data", names=alike)
        elif len(order) == info.fields["data"].size and order != sorted(order):
            for column in order:
                guess.add("action", f"{name}_{column}", why, topic=info.topic, field=f"data[{column}]")
        else:
            guess.add("action", name, why, topic=info.topic, field="data")


def _named(info: TopicInfo) -> str:
    patterns = *_STATES, _ACTION, _LIKELY_ACTION, ".*grip.*"
    return "by its name" if any(re.fullmatch(pattern, _words(info)) for pattern in patterns) else "a guess"


def _guess_rate(guess: Guess, overview: Overview, topics: dict[str, TopicInfo], layout: Layout) -> None:
    stepping = overview.stepping
    if stepping and stepping.fps and not stepping.fps_is_measured:
        guess.fps, guess.fps_comment = stepping.fps, "as the files or their layout state it; any other resamples"
    elif stepping and not stepping.fps:
        usual = (layout.usual_fps, f"{layout.title}'s usual one") if layout.usual_fps else None
        guess.fps, whose = usual or ((10, "a common one in RLDS") if "/is_first" in topics else (30, "a common one"))
        guess.fps_comment = f"a guess: the files state no rate, and this is {whose}. Changing it keeps every row"
        guess.notes.append(f"The files state no rate, so `fps: {guess.fps:g}` is a guess. Correct it if you know it.")
    else:
        lines = [line for group in ("cameras", "action", "state") for line in guess.groups[group].values()]
        rates = [(topic, topics[topic].rate_hz) for topic in (line.settings.get("topic") for line in lines) if topic]
        topic, rate = next(((topic, rate) for topic, rate in rates if rate), ("its tables", 30.0))
        rate = stepping.fps or rate if stepping else min(rate, 50)
        guess.fps = round(rate) if abs(round(rate) - rate) < 0.02 * rate else round(rate, 2) or 1
        guess.fps_comment = f"measured from the timestamps of {topic}"
