"""LeRobot v3.0, with one episode or several in a file."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.formats.lerobot import names
from bagmill.formats.lerobot.columns import as_array
from bagmill.formats.lerobot.language import language_texts
from bagmill.formats.names import ANNOTATION_PREFIX, camera_name
from bagmill.model.annotations import INSTRUCTION, Annotation
from bagmill.model.episode import Array, CameraSpec
from bagmill.model.language import CAMERA_PREFIX, EVENTS, PERSISTENT
from bagmill.training.errors import reading
from bagmill.training.layouts.contract import Description, EpisodeEntry, check_identity, other_layout
from bagmill.training.layouts.open_files import OpenFiles
from bagmill.training.layouts.stills import decode_still
from bagmill.training.layouts.video import VideoFile, VideoPlayer


class LerobotReader:
    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        with reading(path := folder / names.INFO_PATH):
            self._info = json.loads(path.read_bytes())
            version, features = self._info["codebase_version"], self._info["features"]
        if version != "v3.0":
            raise other_layout(folder, f"LeRobot {version}", "lerobot")
        keys = {column: names.column_key(column) for column in description.possible_columns}
        self.columns = {column: key for column, key in keys.items() if key in features}
        self.columns |= {column: _annotation_key(part) for column, part in description.annotations.items()}
        self._keys = {
            _camera(key, feature): key for key, feature in features.items() if feature["dtype"] in ("video", "image")
        }
        self.cameras = list(self._keys)
        with reading(folder / names.EPISODES_FOLDER):
            self._places = _places(folder / names.EPISODES_FOLDER, len(description.episodes))
        self._videos = OpenFiles(VideoFile, most=64)
        self._players = OpenFiles(partial(VideoPlayer, description.fps), most=len(self.cameras))
        self._depth = OpenFiles(_DepthTable, most=4)

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        keys = {column: self.columns[column] for column in columns}
        languages = {PERSISTENT, EVENTS} & set(keys.values())
        for path, group in groupby(episodes, self._data_path):
            with reading(path), pq.ParquetFile(path) as file:
                table = file.read(list({"index", "timestamp", names.EPISODE_ID, *keys.values()}), use_threads=False)
                arrays = {key: as_array(table[key]) for key in {"timestamp", *keys.values()} - languages}
                if "task_index" in arrays:
                    arrays["task_index"] = self._tasks[arrays["task_index"]]
                for episode in group:
                    start = self._places[names.FROM_INDEX][episode.number] - table["index"][0].as_py()
                    check_identity(path, table[names.EPISODE_ID][start].as_py(), episode)
                    rows = slice(start, start + episode.steps)
                    its_own = {column: arrays[key][rows] for column, key in keys.items() if key in arrays}
                    its_own |= {column: np.full(episode.steps, "", object) for column in keys if column not in its_own}
                    for key in languages:
                        texts = language_texts(key, table[key][rows].combine_chunks(), arrays["timestamp"][rows, 0])
                        its_own |= {ANNOTATION_PREFIX + name: values for name, values in texts.items()}
                    yield {column: its_own[column] for column in columns}

    @cached_property
    def _tasks(self) -> Array:
        """The tasks' texts, which bagmill writes in the order of their numbers."""
        with reading(path := self.folder / names.META / names.TASKS), pq.ParquetFile(path) as file:
            return np.array(file.read(["task"], use_threads=False)["task"].to_pylist(), object)

    def picture(self, episode: EpisodeEntry, camera: CameraSpec, step: int) -> Array:
        key = self._keys[camera]
        if camera.is_depth:
            with self._depth.using(self._data_path(episode)) as table:
                return decode_still(table.file(key, self._places[names.FROM_INDEX][episode.number] + step), camera)
        before = round(self._places[names.video_prefix(key) + names.FROM_TIME][episode.number] * self.description.fps)
        path = self._info["video_path"].format(video_key=key, **self._place(names.video_prefix(key), episode))
        with self._players.using(Path(key)) as player, self._videos.using(self.folder / path) as video:
            return player.frame(video, before + step)

    def _data_path(self, episode: EpisodeEntry) -> Path:
        return self.folder / str(self._info["data_path"]).format(**self._place("data/", episode))

    def _place(self, prefix: str, episode: EpisodeEntry) -> dict[str, int]:
        return {name: self._places[prefix + name][episode.number] for name in names.PLACE}


class _DepthTable:
    """The depth pictures in a table of steps. Parquet is read a row group at a time, so the last group is kept."""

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


def _annotation_key(annotation: Annotation) -> str:
    if style := names.style_of(annotation):
        return style.column
    return "task_index" if annotation.name == INSTRUCTION else names.annotation_key(annotation.name)


def _camera(key: str, feature: dict[str, Any]) -> CameraSpec:
    (height, width, _), is_depth = feature["shape"], bool(feature["info"]["is_depth_map"])
    return CameraSpec(camera_name(key.removeprefix(CAMERA_PREFIX), is_depth=is_depth), width, height, is_depth)


def _places(folder: Path, episodes: int) -> dict[str, list[Any]]:
    """The columns of the episodes table that say where an episode's steps and frames are."""
    places: dict[str, list[Any]] = {names.FROM_INDEX: []}
    for path in sorted(folder.glob("*/*.parquet")):
        with pq.ParquetFile(path) as file:
            wanted = [name for name in file.schema_arrow.names if name.startswith(("data/", "dataset_", "videos/"))]
            for name, values in file.read(wanted, use_threads=False).to_pydict().items():
                places.setdefault(name, []).extend(values)
    if len(places[names.FROM_INDEX]) != episodes:
        raise ValueError(f"it has {len(places[names.FROM_INDEX])} episodes, not {episodes}")
    return places
