"""Episodes that have the same values in another order, as when a table's columns were moved, are put in one order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema, Feature

Part = TypeVar("Part", Feature, CameraSpec)


def in_order_of(schema: EpisodeSchema, models: Sequence[EpisodeSchema]) -> EpisodeSchema:
    """The schema with its parts, and each part's values, ordered as in the first of the models that has them."""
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
    candidates = (other for model in models for other in model.features if other.signal == feature.signal)
    return replace(
        feature, names=next((other.names for other in candidates if sorted(other.names) == names), feature.names)
    )


def _placed_like(parts: Sequence[Part], models: Sequence[Sequence[Part]]) -> tuple[Part, ...]:
    by_signal = {part.signal: part for part in parts}
    for signals in ([part.signal for part in model] for model in models):
        if by_signal.keys() <= set(signals):
            return tuple(by_signal[signal] for signal in signals if signal in by_signal)
    return tuple(parts)


def moves(given: EpisodeSchema, ordered: EpisodeSchema) -> dict[str, list[int]]:
    """For each signal whose values move, the columns that they come from."""
    columns = {
        feature.signal: {name: column for column, name in enumerate(feature.names)} for feature in given.features
    }
    return {
        feature.signal: [columns[feature.signal][name] for name in feature.names]
        for feature in ordered.features
        if feature not in given.features
    }


def moved(episode: Episode, columns: dict[str, list[int]]) -> Episode:
    values, final = (
        arrays | {signal: arrays[signal][..., order] for signal, order in columns.items() if signal in arrays}
        for arrays in (episode.values, episode.final)
    )
    return replace(episode, values=values, final=final)


def joined_columns(given: EpisodeSchema, ordered: EpisodeSchema) -> list[int]:
    """The column that each value comes from, in the state and the action joined."""
    columns = moves(given, ordered)
    before, after = ([*schema.group("state"), *schema.group("action")] for schema in (given, ordered))
    starts, start = {}, 0
    for feature in before:
        starts[feature.signal], start = start, start + len(feature.names)
    return [
        starts[feature.signal] + column
        for feature in after
        for column in columns.get(feature.signal, range(len(feature.names)))
    ]
