"""The metadata that v2.1 has in place of tables."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from bagmill.formats.lerobot import names
from bagmill.formats.lerobot.shards import EPISODES_FILE
from bagmill.formats.selection import Selection
from bagmill.model.episode import EpisodeSchema
from bagmill.model.padding import mask_shapes
from bagmill.store.derived import Result


def as_v21(info: dict[str, Any], schema: EpisodeSchema) -> dict[str, Any]:
    episodes = info["total_episodes"]
    return {name: value for name, value in info.items() if not name.endswith("_size_in_mb")} | {
        "codebase_version": "v2.1",
        "total_videos": episodes * len(schema.cameras),
        "total_chunks": -(-episodes // names.FILES_IN_CHUNK),
        "data_path": names.DATA_V21,
        "video_path": info["video_path"] and names.VIDEO_V21,
    }


def write_lists(
    selection: Selection,
    version: str,
    tasks: list[str],
    episode_tasks: list[list[str]],
    tables: list[Result],
    whole: dict[str, Any],
    folder: Path,
) -> None:
    _write_lines(folder / names.TASKS_V21, ({"task_index": index, "task": task} for index, task in enumerate(tasks)))
    episodes = (
        {"episode_index": index, "tasks": episode_tasks[index], "length": member.steps, "format_version": version}
        | member.facts
        for index, member in enumerate(selection.members)
    )
    _write_lines(folder / names.EPISODES_V21, episodes)
    _write_lines(folder / "episodes_stats.jsonl", _statistics(selection, tables, whole))


def _write_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _statistics(selection: Selection, tables: list[Result], whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """lerobot pools these. Padding gets the `whole` set's statistics, with which it changes nothing in the pool."""
    cameras = {camera.signal: names.camera_key(camera) for camera in selection.schema.cameras}
    for row in (row for table in tables for row in pq.read_table(table.path(EPISODES_FILE)).to_pylist()):
        stats: dict[str, dict[str, Any]] = {}
        for column in (column for column in row if column.startswith("stats/")):
            _, key, name = column.split("/")
            stats.setdefault(key, {})[name] = row[column]
        present = selection.members[row["episode_index"]].present or {}
        for column in mask_shapes(selection.schema):
            own = stats[key := cameras.get(column) or names.column_key(column)]
            own |= {
                name: np.where(present[column], own[name], whole[key][name]).tolist() for name in own if name != "count"
            }
        yield {"episode_index": row["episode_index"], "stats": stats}
