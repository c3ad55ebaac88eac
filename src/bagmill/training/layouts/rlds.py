"""RLDS, without TensorFlow."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bagmill.model.episode import Array, CameraSpec
from bagmill.training.errors import reading
from bagmill.training.layouts.contract import SIGNALS, Description, EpisodeEntry, check_identity, other_layout
from bagmill.training.layouts.open_files import OpenFiles
from bagmill.training.layouts.records import Field, TfRecordFile
from bagmill.training.layouts.stills import decode_still

_ID, _OBSERVATION = "episode_metadata/episode_id", "steps/observation/"


class RldsReader:
    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        with reading(folder / "features.json"):
            leaves = dict(_leaves(json.loads((folder / "features.json").read_bytes())))
        if _ID not in leaves or "horizon" in leaves:
            raise other_layout(folder, "RLDS in the robomimic layout", "rlds")
        keys = {name: f"steps/{name}" for name in ("action", *SIGNALS)}
        keys |= {"state": f"{_OBSERVATION}state", "terminated": "steps/is_terminal"}
        keys |= {column: _OBSERVATION + column.partition(".")[2] for column in description.observations}
        self.columns = {column: key for column, key in keys.items() if key in leaves}
        self._dtypes = {key: leaves[key]["tensor"]["dtype"] for key in self.columns.values()}
        self._keys = {_view(key, leaf["image"]): key for key, leaf in leaves.items() if "image" in leaf}
        self.views = list(self._keys)
        self._files = OpenFiles(TfRecordFile, most=64)
        self._records = self._find_records()
        self._frames: dict[tuple[int, CameraSpec], Array] = {}  # where each picture starts and ends, found at first use

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        keys = {column: self.columns[column] for column in columns}
        for episode in episodes:
            path, payload = self._records[episode.number]
            with self._files.using(path) as file:
                features = file.features(payload)
                check_identity(path, file.read(next(file.within(features[_ID]))).decode(), episode)
                found = {column: file.numbers(features[key], self._dtypes[key]) for column, key in keys.items()}
                found = {column: values.reshape(episode.steps, -1) for column, values in found.items()}
            yield found

    def picture(self, episode: EpisodeEntry, view: CameraSpec, step: int) -> Array:
        path, payload = self._records[episode.number]
        with self._files.using(path) as file:
            if (episode.number, view) not in self._frames:
                frames = file.within(file.features(payload)[self._keys[view]])
                self._frames[episode.number, view] = np.array([(each.start, each.end) for each in frames])
            return decode_still(file.read(Field(1, *self._frames[episode.number, view][step].tolist())), view)

    def _find_records(self) -> dict[int, tuple[Path, Field]]:
        """Each split has its own shards, and keeps the order of the whole set."""
        records = {}
        for ours, split in ("train", "train"), ("valid", "val"):
            numbers = [each.number for each in self.description.episodes if each.split == ours]
            found = []
            for path in sorted(self.folder.glob(f"*-{split}.tfrecord-*")):
                with self._files.using(path) as file:
                    found += [(path, payload) for payload in file.payloads()]
            with reading(self.folder / f"*-{split}.tfrecord-*"):
                if len(found) != len(numbers):
                    raise ValueError(f"the shards have {len(found)} episodes, not {len(numbers)}")
            records.update(dict(zip(numbers, found, strict=True)))
        return records


def _leaves(node: dict[str, Any], path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if "sequence" in node:
        yield from _leaves(node["sequence"]["feature"], path)
    elif "featuresDict" in node:
        for name, child in node["featuresDict"]["features"].items():
            yield from _leaves(child, f"{path}/{name}" if path else name)
    else:
        yield path, node


def _view(key: str, image: dict[str, Any]) -> CameraSpec:
    (height, width, _), is_depth = map(int, image["shape"]["dimensions"]), image["dtype"] == "uint16"
    return CameraSpec(
        key.removeprefix(_OBSERVATION).removesuffix("_depth" if is_depth else ""), width, height, is_depth
    )
