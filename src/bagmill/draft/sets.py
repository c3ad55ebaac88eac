"""What a set says about its arrays: by its layout's description, and by the names that its format has fixed."""

import re
from collections.abc import Iterator

import numpy as np

from bagmill.draft.guess import RESERVED, Guess, Line
from bagmill.draft.streams import Stream, stream_of
from bagmill.draft.vocabulary import HOUSEKEEPING, RELATIVE, are_opposite, array_name, words
from bagmill.overview.capture import Overview
from bagmill.overview.topic_info import TopicInfo
from bagmill.project.layout import Layout
from bagmill.quality.flags import NOTES
from bagmill.readers.datasets.array_names import DONE, OUTCOMES, usable
from bagmill.readers.numbers import MAX_COLUMNS

_STATES = (r"(obs|observations?)/state", r"(obs|observations?)/(agent/)?qpos", r"state|qpos|obs|observations?")
_SEEN = re.compile(r"obs|(.*[/_])?(last|prev)")  # begins the name of a command or goal that a policy is shown
_LATER = re.compile(r"next[/_].*|(infos?|rewards?|processed_actions?)([/_].*)?")
_BOOKKEEPING = re.compile(
    r"t|time(_[mun]?s)?|(time)?stamps?|(frame_|episode_|task_)?index|episode(_id)?|is_first|is_last|step|frame|(step_)?idx"
    r"|source(_ns)?/(?!sim_state).*|env_states/.*|present/(state|action|(observations|cameras|depth)/.*)"
)
_MOST_COMPARED = 16


def unfit_arrays(topics: list[TopicInfo], overview: Overview) -> Iterator[tuple[str, str]]:
    """Each array that no profile should read, with the reason."""
    layout, stepping, names = overview.layout or Layout(), overview.stepping, [info.topic for info in topics]
    described = {topic for group in ("state", "action", "observations") for _, topic, _ in layout.parts(group, names)}
    for info in topics:
        topic, text, is_free = info.topic, words(info.topic), info.topic not in described
        extra = info.count - stepping.steps if stepping and info in overview.topics else 0
        of_pictures = f"it has {info.count} pictures for {info.count - extra} steps"
        is_short = stepping and abs(extra) > max(5, stepping.steps / 4) and topic not in stepping.picture_rows
        reasons = {
            "it is an annotation, which is kept without a mapping": stepping and topic in stepping.annotation_topics,
            layout.why_left_out(topic) or "": is_free,
            "it shows the step after, which a policy must not see": re.sub("^/next_", "/", topic) in {*names} - {topic},
            info.problem or (of_pictures if info.picture else "it has no numbers"): is_short
            if info.picture
            else not info.fields,
            f"it has over {MAX_COLUMNS:,} numbers a row": any(
                field.size > MAX_COLUMNS for field in info.fields.values()
            ),
            f"it has {info.count} rows for {info.count - extra} steps": is_free and info.fields and extra not in (0, 1),
            "it only numbers or times the rows": is_free and (_BOOKKEEPING.fullmatch(text) or topic[1:] == layout.time),
            "its numbers point into this set's own list of tasks": text.startswith("annotation/"),
            "bagmill derived it, and does so again": text in DONE and {"/time_ns", "/source.time_ns"} & {*names},
        }
        yield from [(topic, why) for why, holds in reasons.items() if why and holds][:1]


def arrays_of(topics: list[TopicInfo], samples: list[Overview]) -> list[Stream]:
    """A stream for each array of numbers. A whole `action`, and a state under a standard name, are `stated`."""
    arrays = [stream_of(info, "data", samples) for info in topics if info.fields]
    states = [
        array for standard in _STATES for array in arrays if re.fullmatch(standard, array.text) and array.size > 1
    ]
    for array in states[:1]:
        array.stated = "state"
    for array in [array for array in arrays if array.text in ("action", "actions")][:1]:
        array.stated = "command"
    return arrays


def contenders(arrays: list[Stream], overview: Overview) -> list[Stream]:
    """The arrays among which the state and the action are sought."""
    free = [
        a for a in arrays if a.stated or not (_LATER.fullmatch(a.text) or HOUSEKEEPING.search(a.text) or _counts(a))
    ]
    commands = [array for array in free if array.sounds_like_command]
    commands = [a for a in commands if not _SEEN.match(a.text)] or [
        a for a in commands if not re.search("last|prev", a.text)
    ]
    rest, stated = [array for array in free if not array.sounds_like_command], {a.stated: a for a in free}
    if "command" in stated:  # all others are forms of it, but for a gripper's or a base's that lies beside it
        commands = [array for array in commands if array.stated or (array.limb != "arm" and "/" not in array.text)]
        joints = [array for array in rest if array.sounds_like_joints]
        rest = joints if any(array.stated or array.limb == "arm" for array in joints) else rest
    is_export = any(info.topic.startswith("/source_ns/") for info in overview.topics)
    if (state := stated.get("state")) and (is_export or re.fullmatch(_STATES[0], state.text)):  # it is all the state
        rest = [array for array in rest if array.stated or not array.sounds_like_joints]
    kept = [array for side in (commands, rest) for array in side if array.stated or not _is_within(array, side)]
    return sorted(kept, key=lambda array: not (array.sounds_like_joints or array.sounds_like_command))[:_MOST_COMPARED]


def describe(guess: Guess, arrays: list[Stream], layout: Layout) -> None:
    """Add the outcomes, and the parts that the layout describes."""
    by_text = {array.text: array for array in arrays}
    for signal, usual in OUTCOMES.items():
        for array in [by_text[w] for w in usual if w in by_text and (signal == "sim_state" or by_text[w].size == 1)][
            :1
        ]:
            guess.others[signal] = Line({"topic": array.topic, "field": "data"})
    for group in ("state", "action", "observations"):
        for name, topic, field in layout.parts(group, [array.topic for array in arrays]):
            why = "" if guess.groups[group] else f"as described for {layout.title}"
            guess.add(group, usable(name), why, topic=topic, field=field)


def observe_the_rest(guess: Guess, arrays: list[Stream], commands: list[Stream]) -> None:
    """Every other array is an observation, unless a policy must not see it or has it already."""
    states = [array for array in arrays if array.topic in guess.topics("state")]
    is_lerobot = any(array.topic == "/observation.state" for array in arrays)
    for array in [array for array in arrays if array.topic not in guess.topics()]:
        is_unseen, is_command = (
            not array.text.startswith("obs"),
            array.sounds_like_command and not _SEEN.match(array.text),
        )
        reasons = {
            "it follows from `terminated` and `truncated`": array.text in DONE,
            "it is known only after the action, so a policy must not see it": _LATER.fullmatch(array.text),
            "it is another form of the action, which a policy must not see": is_command or array in commands,
            "it is another form of the state": is_unseen and (RELATIVE.search(array.text) or _is_within(array, states)),
            "it is a counter, a clock or a checksum": is_unseen and _counts(array),
            "only `observation.` columns are inputs of a policy": is_unseen and is_lerobot,
        }
        if reason := next(filter(reasons.get, reasons), None):
            guess.left_out[array.topic] = reason
        else:
            name = array_name(array.topic, "value").replace("image", "img").removesuffix("_is_pad")
            guess.add("observations", f"{name}_value" if name in RESERVED else name, topic=array.topic, field="data")


def finish(guess: Guess, samples: list[Overview], overview: Overview) -> None:
    """Put the signals that the set itself names in place of the arrays that hold them, and pass on its remarks."""
    layout, stepping = overview.layout or Layout(), overview.stepping
    parts, mapped = stepping.parts if stepping else (), guess.topics() - guess.topics("depth")
    named = {(part.group, part.topic) for part in parts} | {
        ("observations", p.topic) for p in parts if p.group == "state"
    }
    for group, lines in guess.groups.items():
        guess.groups[group] = {name: line for name, line in lines.items() if (group, line.topics[0]) not in named}
    for part in (part for part in parts if part.topic in mapped):
        guess.add(part.group, part.name, topic=part.topic, field=part.field, kind=part.kind)
    if stepping and (orders := set(stepping.assumed_channels.values())):
        guess.notes.append(NOTES[f"assumed_{min(orders)}"])
    if layout.cameras and not any(info.picture or info.problem for sample in samples for info in sample.topics):
        where = next(iter(layout.cameras.values()))
        guess.notes.append(f"{layout.title} keeps its cameras at {where}, but the source has none. Give their folder.")
    guess.notes, guess.allow = [*guess.notes, *filter(None, [layout.note])], layout.allow
    if any(re.search('"(train|valid)"', sample.metadata.get("masks", "")) for sample in samples):
        guess.notes.append("The files hold some episodes out. Give the dataset `valid: 0.1` to keep those apart.")


def _counts(array: Stream) -> bool:
    return any(timed.counts for timed in array.captures if timed)


def _is_within(array: Stream, others: list[Stream]) -> bool:
    """Whether a wider array, and not the other arm's, has these very values."""
    wider = (other for other in others if other.size > array.size and not are_opposite(other.text, array.text))
    mine, first = array.values[:, :, None], 0 if array.moves.any() else -array.size  # a resting gripper is the last
    same = (np.isclose(mine, other.values[:, None, first:]) for other in wider if len(other.values) == len(mine) > 0)
    return any(np.any(columns.all(axis=0), axis=1).all() for columns in same)
