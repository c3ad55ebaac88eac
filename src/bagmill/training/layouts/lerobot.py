"""LeRobot v3.0, with one episode or several in a file."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.model.episode import Array, CameraSpec
from bagmill.training.errors import reading
from bagmill.training.layouts.contract import SIGNALS, Description, EpisodeEntry, check_identity, other_layout
from bagmill.training.layouts.open_files import OpenFiles
from bagmill.training.layouts.stills import decode_still
from bagmill.training.layouts.video import VideoReader

_CAMERA, _ID = "observation.images.", "source.episode_id"


class LerobotReader:
    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        with reading(folder / "meta/info.json"):
            self._info = json.loads((folder / "meta/info.json").read_bytes())
            version, features = self._info["codebase_version"], self._info["features"]
        if version != "v3.0":
            raise other_layout(folder, f"LeRobot {version}", "lerobot")
        keys = {name: f"next.{name}" for name in SIGNALS}
        keys |= {"state": "observation.state", "action": "action", "sim_state": "source.sim_state"}
        keys |= {column: column.replace("observations.", "observation.", 1) for column in description.observations}
        self.columns = {column: key for column, key in keys.items() if key in features}
        self._keys = {_view(key, each): key for key, each in features.items() if each["dtype"] in ("video", "image")}
        self.views = list(self._keys)
        with reading(folder / "meta/episodes"):
            self._places = _places(folder / "meta/episodes", len(description.episodes))
        self._videos = OpenFiles(partial(VideoReader, description.fps), most=32)
        self._depth = OpenFiles(_DepthTable, most=4)

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        for path, group in groupby(episodes, self._data_path):
            with reading(path), pq.ParquetFile(path) as file:
                table = file.read(["index", _ID, *(self.columns[each] for each in columns)], use_threads=False)
                arrays = {column: _array(table[self.columns[column]]) for column in columns}
                for episode in group:
                    start = self._places["dataset_from_index"][episode.number] - table["index"][0].as_py()
                    check_identity(path, table[_ID][start].as_py(), episode)
                    yield {column: values[start : start + episode.steps] for column, values in arrays.items()}

    def picture(self, episode: EpisodeEntry, view: CameraSpec, step: int) -> Array:
        key = self._keys[view]
        if view.is_depth:
            with self._depth.using(self._data_path(episode)) as table:
                return decode_still(table.file(key, self._places["dataset_from_index"][episode.number] + step), view)
        before = round(self._places[f"videos/{key}/from_timestamp"][episode.number] * self.description.fps)
        path = self._info["video_path"].format(video_key=key, **self._place(f"videos/{key}", episode))
        with self._videos.using(self.folder / path) as video:
            return video.frame(before + step)

    def _data_path(self, episode: EpisodeEntry) -> Path:
        return self.folder / str(self._info["data_path"]).format(**self._place("data", episode))

    def _place(self, kind: str, episode: EpisodeEntry) -> dict[str, int]:
        return {name: self._places[f"{kind}/{name}"][episode.number] for name in ("chunk_index", "file_index")}


class _DepthTable:
    """Parquet is read a row group at a time, so the last one is kept."""

    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(path)
        sizes = [self._file.metadata.row_group(group).num_rows for group in range(self._file.num_row_groups)]
        first = self._file.read_row_group(0, ["index"], use_threads=False)["index"][0].as_py()
        self._starts = first + np.cumsum([0, *sizes[:-1]])
        self._kept: dict[str, tuple[int, pa.ChunkedArray]] = {}

    def file(self, key: str, index: int) -> bytes:
        group = int(np.searchsorted(self._starts, index, side="right")) - 1
        if key not in self._kept or self._kept[key][0] != group:
            self._kept[key] = group, self._file.read_row_group(group, [key], use_threads=False)[key]
        return bytes(self._kept[key][1][int(index - self._starts[group])]["bytes"].as_py())

    def close(self) -> None:
        self._file.close()


def _view(key: str, feature: dict[str, Any]) -> CameraSpec:
    (height, width, _), is_depth = feature["shape"], bool(feature["info"]["is_depth_map"])
    return CameraSpec(key.removeprefix(_CAMERA).removesuffix("_depth" if is_depth else ""), width, height, is_depth)


def _places(folder: Path, episodes: int) -> dict[str, list[Any]]:
    """The columns of the episodes table that say where an episode's steps and frames are."""
    places: dict[str, list[Any]] = {"dataset_from_index": []}
    for path in sorted(folder.glob("*/*.parquet")):
        with pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if name.startswith(("data/", "dataset_", "videos/"))]
            for name, values in file.read(names, use_threads=False).to_pydict().items():
                places.setdefault(name, []).extend(values)
    if len(places["dataset_from_index"]) != episodes:
        raise ValueError(f"it has {len(places['dataset_from_index'])} episodes, not {episodes}")
    return places


def _array(column: pa.ChunkedArray) -> Array:
    values = column.combine_chunks()
    flat = values.flatten() if pa.types.is_fixed_size_list(values.type) else values
    return np.asarray(flat.to_numpy(zero_copy_only=False)).reshape(len(values), -1)
