"""Tells how each value is gathered over a longer step: by the profile, by its name, or by what the robot then did."""

import re
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from bagmill.errors import DatasetError
from bagmill.model.episode import Array, Episode, EpisodeSchema, Feature
from bagmill.project.mappings import OVER_THE_STEP, CommandMapping, NumberMapping
from bagmill.project.profile import Profile
from bagmill.publish.thinning import Rules

_OF_SIGNALS = {
    "reward": "sum",
    "discount": "product",
    "terminated": "max",
    "truncated": "max",
    "success": "outcome",
    "fail": "outcome",
}
_OF_KINDS = {"position": "first", "velocity": "mean", "delta": "delta", "tool_delta": "tool_delta"}
_DELTA = re.compile(r"(.*[._/])?(delta([._/].*)?|d([xyz]|r[xyz]|roll|pitch|yaw))")
_VELOCITY = re.compile(r"(.*[._/])?(vel|velocity|velocities)([._/].*)?")

_EQUAL = 0.1  # the share of a command's size by which it may differ from what it equals
_FOLLOWED = 0.7  # the correlation from which a command goes with a measurement


def thinning_rules(schema: EpisodeSchema, profile: Profile, sample: Callable[[], Sequence[Episode]]) -> Rules:
    """`sample` reads some of the episodes. Raises DatasetError if it is unclear what a command means."""
    mappings, rules = dict(profile.every_mapping()), dict[str, tuple[str, ...]]()
    evidence = cache(lambda: _Evidence(schema, sample()))
    for part in schema.features:
        mapping = mappings.get(part.signal)
        if part.group == "signals":
            rules[part.signal] = (_OF_SIGNALS.get(part.name, "first"),)
        elif isinstance(mapping, NumberMapping) and mapping.resample in OVER_THE_STEP and not _kinds(mapping):
            rules[part.signal] = (mapping.resample,) * len(part.names)
        elif isinstance(mapping, CommandMapping):
            known = tuple(filter(None, stated := _stated(part, mapping)))
            rules[part.signal] = known if known == stated else evidence().completed(part, stated)
    return {signal: own for signal, own in rules.items() if set(own) != {"first"}}


def _kinds(mapping: NumberMapping) -> tuple[str, ...] | None:
    if not isinstance(mapping, CommandMapping):
        return None
    return next((way.kind for way in (mapping, *mapping.branches.values()) if way.kind), None)


def _stated(part: Feature, mapping: CommandMapping) -> tuple[str | None, ...]:
    """Each value's rule, or None where neither the mapping nor the name tells it."""
    if kinds := _kinds(mapping):
        if len(kinds) not in (1, len(part.names)):
            raise DatasetError(
                f"the `kind` of {part.signal} lists {len(kinds)} words for {len(part.names)} values. "
                "Give one, or one each."
            )
        return tuple(_OF_KINDS[kind] for kind in kinds) * (len(part.names) // len(kinds))
    if mapping.next_state or mapping.is_rate:
        return ("last" if mapping.next_state else "mean",) * len(part.names)
    return tuple(
        "delta" if _DELTA.fullmatch(name) else "mean" if _VELOCITY.fullmatch(name) else None for name in part.names
    )


class _Evidence:
    """What was measured at each step of some episodes, and how it had changed by the next."""

    def __init__(self, schema: EpisodeSchema, episodes: Sequence[Episode]) -> None:
        self._episodes, self._rate = episodes, float(schema.rate)
        signals = [part.signal for group in ("state", "observations") for part in schema.group(group)]
        measured = [np.hstack([episode.values[signal] for signal in signals], dtype=float) for episode in episodes]
        self._values = np.nan_to_num(np.concatenate([rows[:-1] for rows in measured]))
        self._changes = np.nan_to_num(np.concatenate([np.diff(rows, axis=0) for rows in measured]))

    def completed(self, part: Feature, stated: Sequence[str | None]) -> tuple[str, ...]:
        commands = np.concatenate([episode.values[part.signal][:-1] for episode in self._episodes], dtype=float)
        rules = [rule or self._rule(column) for rule, column in zip(stated, np.nan_to_num(commands.T), strict=True)]
        is_certain = bool({"sum", "mean"} & {rule for rule, given in zip(rules, stated, strict=True) if not given})
        moving = len(rules) - rules.count("steady")
        if 3 * rules.count("change") > moving or (is_certain and {"change", "unknown"} & set(rules)):
            raise DatasetError(
                f"its {part.signal} goes with how the state changes, so `fps` must know whether it holds deltas or "
                "velocities. Give that part a `kind` in the profile, such as `kind: delta`, or a list with one of "
                "position, velocity, delta and tool_delta for each value."
            )
        return tuple("first" if rule in ("steady", "change", "unknown") else rule for rule in rules)

    def _rule(self, command: Array) -> str:
        """Besides the rules: "steady" for a constant or a switch, "change" for one of unknown scale, or "unknown"."""
        if not command.any():
            return "steady"
        misfits = {
            "first": _misfit(command, self._values),
            "sum": _misfit(command, self._changes),
            "mean": _misfit(command, self._changes * self._rate),
        }
        if misfits[best := min(misfits, key=misfits.__getitem__)] < _EQUAL:
            return "first" if misfits["first"] < _EQUAL else best
        if len(np.unique(command)) <= 2:
            return "steady"
        with_value, with_change = _correlation(command, self._values), _correlation(command, self._changes)
        if with_change > max(_FOLLOWED, with_value + 0.1):
            return "change"
        return "first" if with_value > _FOLLOWED else "unknown"


def _misfit(command: Array, columns: Array) -> float:
    return float(np.linalg.norm(columns - command[:, None], axis=0).min() / np.linalg.norm(command))


def _correlation(command: Array, columns: Array) -> float:
    command, columns = command - command.mean(), columns - columns.mean(axis=0)
    sizes = np.linalg.norm(columns, axis=0) * np.linalg.norm(command)
    return float((abs(command @ columns) / np.where(sizes > 0, sizes, np.inf)).max())
