"""Adds the observations that column plug-ins compute to a capture's aligned episodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np

from bagmill.align.assembler import Alignment
from bagmill.convert.column_checks import checked_column
from bagmill.episode_data import EpisodeData
from bagmill.errors import listed
from bagmill.media.picture import Picture
from bagmill.model.episode import Feature
from bagmill.model.precision import needs_float64
from bagmill.plugins.plugin import Plugin
from bagmill.project.profile import Profile
from bagmill.store.records import Capture


def with_columns(
    alignment: Alignment,
    capture: Capture,
    profile: Profile,
    plugins: Mapping[str, Plugin],
    pictures: Callable[[str, Iterable[int]], Iterator[Picture]],
) -> Alignment:
    """In the profile's order, so that a column may use those before it. A rejected piece gets none."""
    schema, pieces = alignment.schema, list(alignment.pieces)
    row = {"capture_id": capture.id, "capture_name": capture.name, "robot": capture.robot, "fps": float(schema.rate)}
    usable = [number for number, piece in enumerate(pieces) if piece.facts.status == "ok"]
    for name, mapping in profile.observations.items():
        if not (plugin := plugins.get(signal := f"observations.{name}")) or not usable:
            continue
        columns, names = [], None
        for episode in (pieces[number].episode for number in usable):
            given = EpisodeData(row | {"steps": len(episode)}, schema, partial(deepcopy, episode), pictures)
            values, its_names = checked_column(plugin, plugin(given), len(episode), mapping.names)
            if (names := names or its_names) != its_names:
                raise plugin.failure(f"gave one episode the values {listed(names)}, and another {listed(its_names)}")
            columns.append(values)
        dtype = np.result_type(*columns)
        for number, values in zip(usable, columns, strict=True):
            episode = pieces[number].episode
            stamps = episode.stamps | {signal: episode.time_ns}
            episode = replace(episode, values=episode.values | {signal: values.astype(dtype)}, stamps=stamps)
            pieces[number] = replace(pieces[number], episode=episode)
        schema = replace(schema, features=(*schema.features, Feature(signal, dtype.name, names or ())))
        if any(map(needs_float64, columns)):
            schema = replace(schema, precise=tuple(sorted((*schema.precise, signal))))
    return replace(alignment, schema=schema, pieces=pieces)
