"""Guesses a profile for episodes that were never a bag, from their layout's description, their names and numbers."""

import re
from collections import Counter
from itertools import chain, combinations

import numpy as np

from bagmill.draft.guess import Guess, Line
from bagmill.draft.overview import Overview, TopicInfo
from bagmill.draft.roles import Links, compared, roles_of
from bagmill.draft.streams import Stream, side_of
from bagmill.project.layout import Layout
from bagmill.quality.flags import NOTES
from bagmill.readers.datasets import array_names as names
from bagmill.readers.datasets.array_names import part_name, words
from bagmill.readers.names import natural_order
from bagmill.readers.numbers import MAX_COLUMNS
from bagmill.readers.stepping import NamedPart

_RESERVED = ("state", "qpos", "images", "depth")
_MOST_COMPARED = 16  # arrays

Arrays = list[Stream]


def guess_arrays(overviews: list[Overview]) -> Guess:
    guess, longest = Guess(), max(overviews, key=lambda overview: overview.duration_s)
    layout, steps = longest.layout or Layout(), longest.stepping.steps if longest.stepping else None
    seen = Counter(info.topic for overview in overviews for info in overview.topics)
    # A fault of one capture must not take a topic from all the others.
    everything = [info for overview in (*overviews, longest) for info in overview.topics]
    best = {info.topic: info for info in sorted(everything, key=lambda info: not info.problem)}
    named = {topic for group in ("state", "action", "observations") for _, topic, _ in layout.parts(group, best)}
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
        elif info.picture and (is_placed or abs(extra) <= max(5, (steps or 0) / 4)):
            guess.cameras.append(info)
            if info.problem or (extra > 1 and not is_placed):
                why = info.problem or f"has {info.count} pictures for {steps} steps. Take the camera out."
                guess.notes.append(f"{topic} {why} Until then, such episodes stay out.")
        elif info.picture:
            guess.left_out[topic] = info.problem or f"it has {info.count} pictures for {steps} steps"
        elif "data" not in info.fields:
            guess.left_out[topic] = info.problem or "it has no numbers"
        elif info.fields["data"].size > MAX_COLUMNS:
            guess.left_out[topic] = f"it has over {MAX_COLUMNS:,} numbers a row"
        elif extra not in (0, 1) and topic not in named:
            guess.left_out[topic] = f"it has {info.count} rows for {steps} steps"
        elif topic not in named and (names.BOOKKEEPING.fullmatch(words(topic)) or topic[1:] == layout.time):
            guess.left_out[topic] = "it only numbers or times the rows, or repeats another topic"
        elif words(topic).startswith("annotation/"):
            guess.left_out[topic] = "its numbers point into this set's own list of tasks"
        elif words(topic) in names.DONE and {"/time_ns", "/source.time_ns"} & best.keys():
            guess.left_out[topic] = "bagmill derived it, and does so again"
        else:
            numbers[topic] = info
    _guess_numbers(guess, numbers, layout, overviews)
    for info in guess.cameras:
        assert info.picture
        group = "depth" if info.picture.is_depth else "cameras"
        name = part_name(info.topic, "camera", "rgb", "depth", "colors").removesuffix("_depth" * info.picture.is_depth)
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


def _guess_numbers(guess: Guess, numbers: dict[str, TopicInfo], layout: Layout, overviews: list[Overview]) -> None:
    arrays = {words(topic): _stream(info, overviews) for topic, info in numbers.items()}
    for signal, usual in names.OUTCOMES.items():
        for array in [arrays[w] for w in usual if w in arrays and (signal == "sim_state" or arrays[w].size == 1)][:1]:
            guess.others[signal] = Line({"topic": array.topic, "field": "data"})
    for group in ("state", "action", "observations"):
        for name, topic, field in layout.parts(group, numbers):
            why = "" if guess.groups[group] else f"as described for {layout.title}"
            guess.add(group, names.usable(name), why, topic=topic, field=field)
    counters = [array for array in arrays.values() if array.captures[-1] and array.captures[-1].counts]
    free = [array for w, array in arrays.items() if not (names.LATER.fullmatch(w) or names.NO_STATE.fullmatch(w))]
    is_export = any(topic.startswith("/source_ns/") for topic in overviews[0].arrays)
    states, commands = _choose(guess, free, counters, layout, is_export=is_export)
    for name in list(guess.groups["state"]) if layout.next_state else ():
        guess.add("action", name, "" if guess.groups["action"] else "no command is recorded", next_state=name)
    for text, array in (item for item in arrays.items() if item[1].topic not in guess.topics()):
        is_unseen, is_relative = not text.startswith("obs"), names.RELATIVE.search(text) and states
        reasons = {
            "it follows from `terminated` and `truncated`": text in names.DONE,
            "it is known only after the action, so a policy must not see it": names.LATER.fullmatch(text),
            "it is another form of the action, which a policy must not see": array in commands,
            "it is another form of the state": is_unseen and (is_relative or _is_within(array, states)),
            "it is a counter, a clock or a checksum": is_unseen and array in counters,
            "only `observation.` columns are inputs of a policy": is_unseen and "/observation.state" in numbers,
        }
        if reason := next(filter(reasons.get, reasons), None):
            guess.left_out[array.topic] = reason
        else:
            name = part_name(array.topic, "value").replace("image", "img").removesuffix("_is_pad")
            guess.add("observations", f"{name}_value" if name in _RESERVED else name, topic=array.topic, field="data")


def _stream(info: TopicInfo, overviews: list[Overview]) -> Stream:
    field, captures = info.fields["data"], [overview.arrays.get(info.topic) for overview in overviews]
    fitting = [timed if timed and timed.values.shape[1] == field.size else None for timed in captures]
    return Stream(info, "q", field.names, field.size, "numbers", fitting)


def _choose(
    guess: Guess, arrays: Arrays, counters: Arrays, layout: Layout, *, is_export: bool
) -> tuple[Arrays, Arrays]:
    """Add the state and the action, unless the layout has. Gives the state, and every form of the action."""
    text = {array: words(array.topic) for array in arrays}
    rest = [array for array in arrays if not names.COMMAND.fullmatch(text[array])]
    commands = [array for array in arrays if array not in rest and not names.SEEN.match(text[array])]
    commands = commands or [array for array in arrays if array not in rest and not re.search("last|prev", text[array])]
    grippers = [array for array in rest if array.size < 3 and names.GRIPPER.fullmatch(text[array])]
    tiers = [[a for a in rest if a not in grippers and re.fullmatch(pattern, text[a])] for pattern in names.STATES]
    arms, actions, links = max(tiers, key=lambda tier: min(sum(a.size for a in tier), 2)), _one_form(commands), Links()
    # What is commanded under the same name is state too, such as a lifter beside two arms.
    commanded = {names.without_role(array.topic) for array in actions} - {""}
    is_whole = arms and (arms is tiers[0] or is_export)
    states = arms if is_whole else [a for a in rest if a in arms + grippers or names.without_role(a.topic) in commanded]
    free = [a for a in rest if a.topic not in guess.topics() and a not in counters and not (arms and _form(a))]
    if not (guess.groups["state"] or guess.groups["action"] or (arms and {"action", "actions"} & {*text.values()})):
        states, actions, links = _by_evidence(guess, list(dict.fromkeys(actions + states + free)), states, actions)
    if all(array.size < 3 for array in states) and not arms:
        states = [a for a in free if a in states or (a.size > 2 * bool(states) and a not in actions)]
    states = [] if guess.groups["state"] else _one_form(states)
    taken = [] if guess.groups["action"] or layout.next_state else _one_form(actions)
    rivals = [pair for side in (states, taken) for pair in combinations(side, 2) if _are_rivals(*pair, links)]
    if rivals and not guess.doubts:
        doubt = "whether {0.topic} and {1.topic} are two parts, or two forms or `numbered` episodes of one"
        fewer = ([array for array in side if all(array is not pair[1] for pair in rivals)] for side in (states, taken))
        _doubt(guess, [doubt.format(*rivals[0])], *fewer)
    alike = {pair: fit for pair, fit in links.items() if {*pair} <= {*states, *taken} and len({*map(_form, pair)}) == 1}
    _add_parts(guess, states, taken, alike)
    return states, commands + [command for command, _ in links]


def _form(array: Stream) -> int:
    """0 for joints or an unknown form, 1 for a pose by its name or its quaternion, and 2 for a rate or a change."""
    norms = np.linalg.norm(array.values[:, 3:7], axis=1) if array.size > 6 and array.moves[3:7].any() else 0
    is_pose = names.POSE.fullmatch(words(array.topic)) or np.allclose(norms, 1, atol=1e-3)
    return 2 if names.CHANGE.search(words(array.topic)) else int(bool(is_pose))


def _one_form(arrays: Arrays) -> Arrays:
    """For each limb, the arrays of its best form, without those that another holds. A whole `action` is the best."""
    whole = [array for array in arrays if words(array.topic) in ("action", "actions")][:1]
    limbs = {array: match[0] if (match := names.LIMB.search(words(array.topic))) else "" for array in arrays}
    ranks = {array: -1 if array in whole else _form(array) for array in arrays}
    # A stray number, such as a mode, displaces no form of the arm.
    forms = [(limbs[array], ranks[array]) for array in arrays if array.size > 2 or limbs[array] or whole]
    kept = [a for a in ranks if not any(limb == limbs[a] and rank < ranks[a] for limb, rank in forms)]
    kept = [a for a in kept if not (_is_within(a, kept) or (whole and "/" in words(a.topic)))]
    return sorted(kept, key=lambda array: (array not in whole, array.size < 3, "grip" in array.topic))


def _is_within(array: Stream, others: Arrays) -> bool:
    """Whether a wider array, and not the other arm's, has these very values."""
    wider = (o for o in others if o.size > array.size and {side_of(o.text), side_of(array.text)} != {"left", "right"})
    mine, first = array.values[:, :, None], 0 if array.moves.any() else -array.size  # a resting gripper is the last
    same = (np.isclose(mine, o.values[:, None, first:]) for o in wider if len(o.values) == len(mine) > 0)
    return any(np.any(columns.all(axis=0), axis=1).all() for columns in same)


def _are_rivals(first: Stream, second: Stream, links: Links) -> bool:
    """Whether two arrays that would stand side by side may as well be two forms or two takes of one arm."""
    is_twin = len({re.sub(r"(joints?|qpos)?\d*$", "", array.topic) for array in (first, second)}) == 1
    is_named = re.search(rf"\d|left|right|{names.LIMB.pattern}", first.text + second.text) or _form(first)
    return min(first.size, second.size) > 3 and (is_twin or not (is_named or {first, second} <= {*chain(*links)}))


def _by_evidence(guess: Guess, arrays: Arrays, states: Arrays, actions: Arrays) -> tuple[Arrays, Arrays, Links]:
    """The state's and the action's arrays by which follows which. `states` and `actions` are what names say."""
    streams = sorted((array for array in arrays if any(array.captures)), key=lambda array: -array.size)[:_MOST_COMPARED]
    roles = roles_of(streams, pairs := compared(streams))
    order = sorted(roles.links, key=lambda pair: natural_order(pair[1].topic))
    if links := {pair: roles.links[pair] for pair in order if roles.links[pair].lag_s or pair[0] in actions}:
        # Of several commands for one state, the closest counts. Names add the rest, such as an arm that never moved.
        best = {state: command for command, state in sorted(links, key=lambda pair: -links[pair].misfit)}
        states, actions = ([array for array in side if array not in chain(*links)] for side in (states, actions))
        return [state for _, state in links] + states, [best[state] for _, state in links] + actions, links
    if actions or not roles.doubts or (states and not roles.links):
        return states, actions, {}
    other = roles_of(streams, pairs, other_way=True)
    _doubt(guess, roles.doubts, other.states, other.commands)
    return roles.states, roles.commands, {}


def _doubt(guess: Guess, doubts: list[str], states: Arrays, actions: Arrays) -> None:
    guess.doubts = [f"The files cannot tell {doubt}." for doubt in doubts]
    guess.other_choice = Guess(groups=guess.groups | {side: dict(guess.groups[side]) for side in ("state", "action")})
    _add_parts(guess.other_choice, states, actions, {})


def _add_parts(guess: Guess, states: Arrays, actions: Arrays, links: Links) -> None:
    best_last = sorted(links, key=lambda pair: (len(links[pair].votes), -links[pair].misfit))
    fits = {array: (pair, links[pair]) for pair in best_last for array in pair if links[pair].lag_s}
    for array in states:
        pair, fit = fits.get(array, ((), None))
        why = f"it follows {pair[0].topic} after {fit.lag_s * 1000:.0f} ms" if pair and fit else _named(array)
        name = part_name(array.topic, "state", "state") if states[1:] else "robot"
        guess.add("state", name, why, topic=array.topic, field="data")
    for array in actions:
        # Unnamed values take their part's name, and a measured one stands in for its namesake until it is commanded.
        name, (pair, fit) = part_name(array.topic, "command") if actions[1:] else "command", fits.get(array, ((), None))
        why = f"{pair[1].topic} follows it" if pair else _named(array)
        # Only a close fit of most columns tells their order and unit.
        matches = fit.matches if fit and 2 * len(fit.votes) > array.size and fit.misfit < 0.2 / array.size else {}
        order = sorted(matches, key=lambda column: matches[column].column)
        if any(match.votes and not match.is_same_unit for match in matches.values()):
            guess.notes.append(f"{array.topic} has another unit or zero than the state. See `scale` and `offset`.")
        if alike := next((s.names for s in states if s.names != array.names and {*s.names} == {*array.names}), None):
            guess.add("action", name, f"{why}; in the state's order", topic=array.topic, field="data", names=alike)
        elif len(order) == array.size and order != sorted(order) and not _form(array):
            for column in order:
                guess.add("action", f"{name}_{column}", why, topic=array.topic, field=f"data[{column}]")
        else:
            guess.add("action", name, why, topic=array.topic, field="data")


def _named(array: Stream) -> str:
    patterns = *names.STATES, names.COMMAND, names.GRIPPER
    return "by its name" if any(re.fullmatch(pattern, words(array.topic)) for pattern in patterns) else "a guess"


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
