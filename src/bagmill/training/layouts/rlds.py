"""RLDS, without TensorFlow."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bagmill.formats.names import camera_name
from bagmill.formats.rlds import names, tfrecord
from bagmill.formats.rlds.tfrecord import Field
from bagmill.model.annotations import INSTRUCTION
from bagmill.model.episode import Array, CameraSpec
from bagmill.training.errors import reading
from bagmill.training.layouts.contract import Description, EpisodeEntry, check_identity, other_layout
from bagmill.training.layouts.open_files import OpenFiles
from bagmill.training.layouts.stills import decode_still

_ID = names.METADATA + "episode_id"


class RldsReader:
    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        with reading(folder / names.FEATURES):
            leaves = dict(names.feature_leaves(json.loads((folder / names.FEATURES).read_bytes())))
        if _ID not in leaves or names.HORIZON in leaves:
            raise other_layout(folder, "RLDS in the robomimic layout", "rlds")
        keys = {column: names.STEPS + names.step_key(column) for column in description.possible_columns}
        self.columns = {column: key for column, key in keys.items() if key in leaves}
        for column, annotation in description.annotations.items():
            self.columns[column] = names.STEPS + (
                names.INSTRUCTION if annotation.name == INSTRUCTION else annotation.name
            )
        self._dtypes = {key: leaf["tensor"]["dtype"] for key, leaf in leaves.items() if "tensor" in leaf}
        self._keys = {_camera(key, leaf["image"]): key for key, leaf in leaves.items() if "image" in leaf}
        self.cameras = list(self._keys)
        self._shards = OpenFiles(_Shard, most=64)
        self._records = self._find_records()
        self._frames: dict[tuple[int, CameraSpec], Array] = {}  # where each picture starts and ends, found at first use

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        keys = {column: self.columns[column] for column in columns}
        for episode in episodes:
            path, payload = self._records[episode.number]
            with self._shards.using(path) as shard:
                features = tfrecord.features(shard.read, payload)
                check_identity(path, str(tfrecord.byte_strings(shard.read, features[_ID])[0], "utf-8"), episode)
                arrays = {
                    column: shard.numbers(features[key], self._dtypes.get(key)).reshape(episode.steps, -1)
                    for column, key in keys.items()
                }
            yield arrays

    def picture(self, episode: EpisodeEntry, camera: CameraSpec, step: int) -> Array:
        path, payload = self._records[episode.number]
        with self._shards.using(path) as shard:
            if (episode.number, camera) not in self._frames:
                frames = tfrecord.fields(shard.read, tfrecord.features(shard.read, payload)[self._keys[camera]])
                self._frames[episode.number, camera] = np.array([(frame.start, frame.end) for frame in frames])
            return decode_still(shard.read(*self._frames[episode.number, camera][step].tolist()), camera)

    def _find_records(self) -> dict[int, tuple[Path, Field]]:
        """Each episode's shard and payload. A split has its own shards, and keeps the order of the whole set."""
        records = {}
        for split, stored_as in names.SPLITS.items():
            numbers = [episode.number for episode in self.description.episodes if episode.split == split]
            pattern, places = f"*-{stored_as}.tfrecord-*", []
            for path in sorted(self.folder.glob(pattern)):
                with self._shards.using(path) as shard:
                    places += [(path, payload) for payload in tfrecord.payloads(shard.read, path.stat().st_size)]
            with reading(self.folder / pattern):
                if len(places) != len(numbers):
                    raise ValueError(f"the shards have {len(places)} episodes, not {len(numbers)}")
            records.update(dict(zip(numbers, places, strict=True)))
        return records


class _Shard:
    def __init__(self, path: Path) -> None:
        self._file = os.open(path, os.O_RDONLY)

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._file, end - start, start)

    def numbers(self, values: Field, dtype: str | None) -> Array:
        """All steps' values, flat. A list of byte strings has a little-endian buffer for each step.

        Without a dtype, they are texts.
        """
        if dtype is None:
            return np.array([str(text, "utf-8") for text in tfrecord.byte_strings(self.read, values)], object)
        if values.number == tfrecord.BYTES:
            return np.frombuffer(b"".join(tfrecord.byte_strings(self.read, values)), np.dtype(dtype).newbyteorder("<"))
        return tfrecord.numbers(self.read, values).astype(dtype)

    def close(self) -> None:
        if getattr(self, "_file", -1) >= 0:
            os.close(self._file)
            self._file = -1

    __del__ = close


def _camera(key: str, image: dict[str, Any]) -> CameraSpec:
    (height, width, _), is_depth = map(int, image["shape"]["dimensions"]), image["dtype"] == "uint16"
    name = camera_name(key.removeprefix(names.STEPS + names.OBSERVATION), is_depth=is_depth)
    return CameraSpec(name, width, height, is_depth)
