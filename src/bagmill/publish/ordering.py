"""Episodes that have the same values in another order, as when a table's columns were moved, are put in one order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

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


def stood_for(feature: Feature, models: Sequence[EpisodeSchema]) -> Feature:
    """For a signal's `default`, the feature as the captures that have the signal give it, if the default fits that.

    A capture that lacks a signal cannot know its names or its dtype.
    """
    others = (
        other for model in models if feature.default for other in model.features if other.signal == feature.signal
    )
    for other in sorted(others, key=lambda other: bool(other.default)):
        is_whole = (
            np.dtype(other.dtype).kind == "f"
            or (np.array(feature.default).astype(other.dtype) == feature.default).all()
        )
        if is_whole and (len(feature.names) in (1, len(other.names))) and _columns_in(feature, other):
            return other
    return feature


def _columns_in(given: Feature, ordered: Feature) -> list[int]:
    """The given column for each ordered one. A default that has no names goes by place, and one number to all."""
    columns = {name: column for column, name in enumerate(given.names)}
    if not given.default or columns.keys() == set(ordered.names):
        return [columns[name] for name in ordered.names]
    if given.names[0] not in (given.name, f"{given.name}_0"):
        return []
    return [column % len(given.names) for column in range(len(ordered.names))]


def _named_like(feature: Feature, models: Sequence[EpisodeSchema]) -> Feature:
    if feature.default:
        return replace(stood_for(feature, models), dtype=feature.dtype)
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
    by_signal = {feature.signal: feature for feature in given.features}
    return {
        feature.signal: _columns_in(by_signal[feature.signal], feature)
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
