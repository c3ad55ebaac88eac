"""Tells what some episodes' commands are, and how each value is gathered over a longer step."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

import numpy as np

from bagmill.align.command_kinds import Evidence, gathering_rules, kinds_of
from bagmill.errors import DatasetError
from bagmill.model.episode import Array, Episode, EpisodeSchema
from bagmill.project.mappings import OVER_THE_STEP, CommandMapping, NumberMapping
from bagmill.project.profile import Profile
from bagmill.publish.thinning import Rules

Kinds = Mapping[str, tuple[str, ...]]  # by a command's signal, the kind of each value

_OF_SIGNALS = {
    "reward": "sum",
    "discount": "product",
    "terminated": "max",
    "truncated": "max",
    "success": "outcome",
    "fail": "outcome",
}


def command_kinds(schema: EpisodeSchema, profile: Profile, sample: Callable[[], Sequence[Episode]]) -> Kinds:
    """`sample` reads some of the episodes, and is called only if nothing else tells."""
    episodes, signals = cache(sample), [part.signal for part in schema.group("state") + schema.group("observations")]

    @cache
    def evidence() -> Evidence:
        measured = [np.hstack([episode.values[signal] for signal in signals], dtype=float) for episode in episodes()]
        return Evidence(measured, float(schema.rate))

    def rows_of(signal: str) -> tuple[list[Array], Evidence]:
        return [episode.values[signal] for episode in episodes()], evidence()

    return {
        part.signal: kinds_of(schema.stated(part), profile.action[part.name], partial(rows_of, part.signal))
        for part in schema.group("action")
        if part.names
    }


def thinning_rules(schema: EpisodeSchema, profile: Profile, kinds: Kinds) -> Rules:
    """Raises DatasetError if it is unclear what a command means."""
    mappings, rules = dict(profile.every_mapping()), dict[str, tuple[str, ...]]()
    for part in schema.features:
        mapping = mappings.get(part.signal)
        is_stated = any(meaning.kind for meaning in schema.stated(part)) and part.group == "action"
        if part.group == "signals":
            rules[part.signal] = (_OF_SIGNALS.get(part.name, "first"),)
        elif isinstance(mapping, NumberMapping) and mapping.resample in OVER_THE_STEP and not is_stated:
            rules[part.signal] = (mapping.resample,) * len(part.names)
        elif isinstance(mapping, CommandMapping) and mapping.next_state:
            rules[part.signal] = ("last",) * len(part.names)
        elif part.signal in kinds:
            try:
                rules[part.signal] = gathering_rules(part.signal, kinds[part.signal])
            except ValueError as error:
                raise DatasetError(str(error)) from error
    return {signal: own for signal, own in rules.items() if set(own) != {"first"}}
