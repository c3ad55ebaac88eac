"""The `episodes` that a format plug-in is given."""

import json
import pickle
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import overload
from uuid import uuid4

import numpy as np

from bagmill.episode_data import EpisodeData
from bagmill.formats.selection import Member, Selection
from bagmill.formats.steps import exported_dtype, vector_dtype
from bagmill.heartbeat import beat
from bagmill.model.columns import held_as
from bagmill.model.episode import Episode, EpisodeSchema, Feature
from bagmill.model.padding import mask_shapes


class DatasetEpisode(EpisodeData):
    """An episode as its dataset shapes it, with the dtypes that every format holds."""

    def __init__(self, member: Member, schema: EpisodeSchema) -> None:
        features = tuple(replace(feature, dtype=_dtype(feature, schema)) for feature in schema.features)
        schema, facts = replace(schema, features=features), member.facts
        parsed = {name: json.loads(member.row[name]) for name in ("sources", "findings", "span_labels")}
        row = facts["labels"] | dict(member.row) | facts | parsed
        super().__init__(row, schema, partial(_load, member, schema), member.content.frames)
        self.split = member.split
        self.present = {key: np.array(member.present[key]) for key in mask_shapes(schema) if member.present}


def _dtype(feature: Feature, schema: EpisodeSchema) -> str:
    is_joined = feature.group in ("state", "action")
    return vector_dtype(schema, feature.group) if is_joined else exported_dtype(feature, schema)


def _load(member: Member, schema: EpisodeSchema) -> Episode:
    beat()
    episode = member.content.episode()
    values = {part.signal: held_as(episode.values[part.signal], part.dtype, part.signal) for part in schema.features}
    own = {part.name for part in member.annotations}
    annotations = {name: column for name, column in episode.annotations.items() if name in own}
    stamps = {signal: episode.stamps[signal] for signal in schema.signals}
    return replace(episode, values=values, stamps=stamps, annotations=annotations)


@dataclass(frozen=True)
class SpooledEpisodes(Sequence[DatasetEpisode]):
    """Reads each episode from a file when it is asked for, so that a worker's memory does not grow with the dataset."""

    path: Path
    offsets: Sequence[int]
    schema: EpisodeSchema

    def __repr__(self) -> str:
        return f"<{len(self)} episodes>"

    def __len__(self) -> int:
        return len(self.offsets)

    @overload
    def __getitem__(self, index: int) -> DatasetEpisode: ...
    @overload
    def __getitem__(self, index: slice) -> "SpooledEpisodes": ...
    def __getitem__(self, index: int | slice) -> "DatasetEpisode | SpooledEpisodes":
        if isinstance(index, slice):
            return replace(self, offsets=self.offsets[index])
        beat()
        with self.path.open("rb") as file:
            file.seek(self.offsets[index])
            return DatasetEpisode(pickle.load(file), self.schema)


@contextmanager
def spooled(selection: Selection, scratch: Path) -> Iterator[SpooledEpisodes]:
    """`scratch` is the store's, which every worker can read."""
    path, offsets = scratch / uuid4().hex, array("q")
    try:
        with path.open("wb") as file:
            for member in selection.members:
                offsets.append(file.tell())
                pickle.dump(member, file)
        yield SpooledEpisodes(path, offsets, selection.schema)
    finally:
        path.unlink(missing_ok=True)
