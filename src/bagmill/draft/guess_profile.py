"""Guesses a profile from a few captures of one kind.

Bags and sets take one path. Topics give `streams`, and `evidence` gives the `links` between them, from which follow
their `roles`. The states are divided into `parts`, each joint gets a command (`drives`), and both become `mappings`.
Where a step has a doubt, the path is taken again with each doubt settled the other way, and the draft has both choices.
"""

from collections import Counter
from dataclasses import replace

from bagmill.draft import sets
from bagmill.draft.cameras import add_cameras, set_rate
from bagmill.draft.drives import Action
from bagmill.draft.guess import Guess
from bagmill.draft.mappings import map_arrays, map_parts
from bagmill.draft.observations import observe
from bagmill.draft.other_topics import add_reports, explain_the_rest
from bagmill.draft.parts import parts_of
from bagmill.draft.roles import roles_of
from bagmill.draft.streams import Stream, streams_of, with_goals_joined, without_speeds
from bagmill.overview.capture import Overview
from bagmill.overview.topic_info import TopicInfo
from bagmill.project.layout import Layout
from bagmill.readers.names import natural_order


def guess_profile(samples: list[Overview]) -> Guess:
    # A damaged bag has no kind, so it may be sampled among the episodes of a set.
    is_set = 2 * len(episodes := [sample for sample in samples if sample.holds_arrays]) >= len(samples)
    samples = episodes if is_set else samples
    longest = max(samples, key=lambda overview: overview.duration_s)
    topics, rare = _merged(samples, longest)
    if is_set:
        unfit = rare | dict(sets.unfit_arrays(topics, longest))
        streams = sets.arrays_of([info for info in topics if info.topic not in unfit], samples)
    else:
        unfit = rare | {i.topic: i.problem or "it has no messages" for i in topics if i.problem or not i.count}
        streams = [stream for info in topics if not info.problem for stream in streams_of(info, samples)]
        # A gripper may be commanded in few captures, and stay as it is in the others.
        streams = with_goals_joined(
            without_speeds([s for s in streams if s.topic not in rare or s.sounds_like_command])
        )
    usable, guess = [info for info in topics if info.topic not in unfit], Guess(left_out=unfit)
    reasons = _add_numbers(guess, streams, usable, longest)
    if guess.doubts:
        guess.other_choice = Guess(other_way=True)
        _add_numbers(guess.other_choice, streams, usable, longest)
    add_cameras(guess, usable, longest)
    if is_set:
        sets.finish(guess, samples, longest)
    else:
        add_reports(guess, topics)
        explain_the_rest(guess, usable, streams, reasons)
    set_rate(guess, usable, longest)
    guess.left_out = {topic: why for topic, why in guess.left_out.items() if topic not in guess.topics()}
    return guess


def _add_numbers(guess: Guess, streams: list[Stream], topics: list[TopicInfo], overview: Overview) -> dict[Stream, str]:
    """Add the state, the action and the observations. Returns why streams that have a role are not among them."""
    contenders, layout = streams, overview.layout or Layout()
    if overview.holds_arrays:
        sets.describe(guess, streams, layout)
        is_described = guess.groups["state"] and (guess.groups["action"] or layout.next_state)
        contenders = [] if is_described else sets.contenders(streams, overview)
    roles = roles_of(contenders, guess)
    parts = parts_of(roles, contenders)
    action = Action(parts, roles, contenders, guess)
    if overview.holds_arrays:
        map_arrays(guess, parts, action, next_state=layout.next_state)
        sets.observe_the_rest(guess, streams, roles.commands)
    else:
        map_parts(guess, parts, action)
        observe(guess, parts, roles, streams, topics)
    return roles.left_out


def _merged(overviews: list[Overview], longest: Overview) -> tuple[list[TopicInfo], dict[str, str]]:
    """Each topic as its best capture shows it, and why some are too rare. One capture's fault takes no topic away."""
    everything = [info for overview in overviews for info in overview.topics]
    ranked = sorted([*everything, *longest.topics], key=lambda i: (not i.problem, 0 if i.is_array else i.count))
    best, seen = {info.topic: info for info in ranked}, Counter(info.topic for info in everything if info.count)
    for info in (info for info in reversed(everything) if info.fields and not info.is_array):
        # The joints' order is the first capture's, where it has the same ones.
        fields = best[info.topic].fields
        same = {
            path: own for path, own in info.fields.items() if path in fields and {*own.names} == {*fields[path].names}
        }
        best[info.topic] = replace(best[info.topic], fields=fields | same, order_varies=info.order_varies)
    # A set's episode that lacks an array stays out, while a bag's topic may only have been silent.
    total = len(overviews)
    rare = [
        t
        for t, info in best.items()
        if 0 < 2 * seen[t] <= total > 2 or (info.is_array and info.fields and seen[t] < total)
    ]
    reasons = {topic: f"only {seen[topic]} of {total} captures have it" for topic in rare}
    return sorted(best.values(), key=lambda info: natural_order(info.topic)), reasons
