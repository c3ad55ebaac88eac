"""Episodes that have the same values in another order, as when a table's columns were moved, are put in one order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema, Feature

Part = TypeVar("Part", Feature, CameraSpec)


def in_order_of(schema: EpisodeSchema, models: Sequence[EpisodeSchema]) -> EpisodeSchema:
    """Its parts, and each part's values, as in the first of the models that has them."""
    features = [_named_like(feature, models) for feature in schema.features]
    return replace(
        schema,
        features=_placed_like(features, [model.features for model in models]),
        cameras=_placed_like(schema.cameras, [model.cameras for model in models]),
    )


def _named_like(feature: Feature, models: Sequence[EpisodeSchema]) -> Feature:
    if feature.is_by_place or len(set(feature.names)) < len(feature.names):
        return feature  # its values were scaled by their place, or its names do not tell them apart
    names = sorted(feature.names)
    theirs = (each for model in models for each in model.features if each.signal == feature.signal)
    return replace(feature, names=next((each.names for each in theirs if sorted(each.names) == names), feature.names))


def _placed_like(parts: Sequence[Part], models: Sequence[Sequence[Part]]) -> tuple[Part, ...]:
    by_source = {part.signal: part for part in parts}
    for sources in ([part.signal for part in model] for model in models):
        if by_source.keys() <= set(sources):
            return tuple(by_source[source] for source in sources if source in by_source)
    return tuple(parts)


def moves(given: EpisodeSchema, ordered: EpisodeSchema) -> dict[str, list[int]]:
    """For each source whose values move, the column that each comes from."""
    columns = {each.signal: {name: column for column, name in enumerate(each.names)} for each in given.features}
    return {
        each.signal: [columns[each.signal][name] for name in each.names]
        for each in ordered.features
        if each not in given.features
    }


def moved(episode: Episode, columns: dict[str, list[int]]) -> Episode:
    values, final = (
        arrays | {source: arrays[source][..., order] for source, order in columns.items() if source in arrays}
        for arrays in (episode.values, episode.final)
    )
    return replace(episode, values=values, final=final)


def joined_columns(given: EpisodeSchema, ordered: EpisodeSchema) -> list[int]:
    """The same for the state and the action, joined."""
    columns = moves(given, ordered)
    before, after = ([*each.group("state"), *each.group("action")] for each in (given, ordered))
    starts, start = {}, 0
    for feature in before:
        starts[feature.signal], start = start, start + len(feature.names)
    return [
        starts[each.signal] + column for each in after for column in columns.get(each.signal, range(len(each.names)))
    ]
