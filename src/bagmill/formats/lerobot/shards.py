"""The two Parquet files of a shard of consecutive episodes: a table of steps, and a table of episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.formats.lerobot import groot, names, statistics
from bagmill.formats.lerobot.annotations import annotation_columns, task_column
from bagmill.formats.lerobot.columns import as_column
from bagmill.formats.lerobot.depth import with_depth
from bagmill.formats.selection import Member
from bagmill.formats.steps import INTEGER_FACTS, LIST_FACTS, TRUTH_FACTS, Steps
from bagmill.heartbeat import beat
from bagmill.media.statistics import read_histogram
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.model.labels import as_text
from bagmill.store.derived import Derived, Draft, Result

DATA_FILE, EPISODES_FILE, LEVELS_FILE = "data.parquet", "episodes.parquet", "levels.npz"

# By camera, for each episode of a shard: the number of its video file, and how many frames lie before it there.
Places = dict[str, list[tuple[int, int]]]


@dataclass(frozen=True)
class Shard:
    number: int
    first_episode: int
    first_step: int
    schema: EpisodeSchema
    version: str
    members: list[Member]
    tasks: list[dict[str, int]]  # for each member, the task_index of each of its tasks
    is_v21: bool

    @property
    def depth_cameras(self) -> list[CameraSpec]:
        """A shard with a depth camera holds only one episode."""
        return [camera for camera in self.schema.cameras if camera.is_depth]

    @property
    def about(self) -> str:
        return f"episodes {self.first_episode} to {self.first_episode + len(self.members) - 1}"


def write_data(shard: Shard, find_relative: Callable[[], Result | None], draft: Draft) -> None:
    groups = _step_tables(shard)
    if shard.depth_cameras:
        [table], [member], relative = groups, shard.members, find_relative()
        groups = with_depth(table, member, shard.depth_cameras, str(relative.path(DATA_FILE)) if relative else None)
    first = next(groups)
    with pq.ParquetWriter(draft.folder / DATA_FILE, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group, row_group_size=len(group))


def _step_tables(shard: Shard) -> Iterator[pa.Table]:
    first_step = shard.first_step
    for index, (member, tasks) in enumerate(zip(shard.members, shard.tasks, strict=True), shard.first_episode):
        steps = Steps.of(member, shard.schema)
        columns = {
            **{names.column_key(group): values for group, values in steps.vectors.items()},
            **{names.column_key(f"observations.{name}"): values for name, values in steps.observations.items()},
            "timestamp": (steps.step / float(shard.schema.rate)).astype(np.float32),
            "frame_index": steps.step,
            "episode_index": np.full_like(steps.step, index),
            "index": first_step + steps.step,
            "task_index": task_column(steps.instructions, tasks),
            **{names.column_key(name): values for name, values in steps.signals.items()},
            "next.done": steps.is_done,
            # On every step, since lerobot's tools renumber episodes and drop the episode table's extra columns.
            names.EPISODE_ID: np.full(member.steps, member.id),
            "source.step": steps.step,
            "source.time_ns": steps.time_ns,
            **{names.stamp_key(signal): stamps for signal, stamps in steps.stamps.items()},
            **{path.replace("/", "."): masks for path, masks in steps.present_by_step.items()},
            **(groot.pose_columns(steps, shard.schema) if shard.is_v21 else {}),
        }
        annotations = annotation_columns(steps.annotations, shard.schema, columns["timestamp"], is_v21=shard.is_v21)
        yield pa.table({name: as_column(values) for name, values in columns.items()} | annotations)
        first_step += member.steps


def write_episodes(shard: Shard, places: Places, data_folder: str, derived: Derived, draft: Draft) -> None:
    numbers = statistics.read_numbers(Path(data_folder, DATA_FILE), shard.schema)
    levels: dict[str, Any] = {}
    rows, start = [], 0
    for index, member in enumerate(shard.members, shard.first_episode):
        beat()
        end = start + member.steps
        row: dict[str, Any] = {
            "episode_index": index,
            "tasks": list(shard.tasks[index - shard.first_episode]),
            "length": member.steps,
            names.FROM_INDEX: shard.first_step + start,
            names.TO_INDEX: shard.first_step + end,
        }
        for folder in ("data", names.EPISODES_FOLDER):
            row |= {f"{folder}/{name}": value for name, value in names.place(shard.number).items()}
        stats = {
            key: statistics.FeatureStatistics(member.steps).add(values[start:end]).statistics()
            for key, values in numbers.items()
        }
        for camera in shard.schema.cameras:
            key = names.camera_key(camera)
            if not camera.is_depth:
                number, before = places[key][index - shard.first_episode]
                begins, ends = (float(frames / shard.schema.rate) for frames in (before, before + member.steps))
                video = {**names.place(number), names.FROM_TIME: begins, names.TO_TIME: ends}
                row |= {names.video_prefix(key) + name: value for name, value in video.items()}
            histogram = read_histogram(derived.folder(*member.clips[camera.signal].histogram_result))
            stats[key] = statistics.of_levels(histogram, member.steps)
            weight = 0 if member.clips[camera.signal].is_padding else member.steps / histogram[0].sum()
            levels[key] = levels.get(key, 0) + histogram * weight
        rows.append(row | {f"stats/{key}/{name}": value for key in stats for name, value in stats[key].items()})
        start = end
    table = pa.Table.from_pylist(rows)
    facts = [member.facts | {"format_version": shard.version} for member in shard.members]
    for name in facts[0]:
        table = table.append_column(name, _fact_column(name, [episode[name] for episode in facts]))
    pq.write_table(table, draft.folder / EPISODES_FILE)
    np.savez_compressed(draft.folder / LEVELS_FILE, **levels)


def _fact_column(name: str, values: list[Any]) -> pa.Array:
    # Typed by name, since the reader joins all shards and a column may be all null in one.
    if name in INTEGER_FACTS + TRUTH_FACTS + LIST_FACTS:
        dtype = pa.int64() if name in INTEGER_FACTS else pa.bool_() if name in TRUTH_FACTS else pa.list_(pa.string())
        return pa.array(values, dtype)
    return pa.array([value if value is None else as_text(value) for value in values], pa.string())
