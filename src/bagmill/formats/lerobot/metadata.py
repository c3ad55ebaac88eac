"""The files under meta/ that describe the whole set."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.formats.lerobot import card, groot, names, openpi, statistics, v21
from bagmill.formats.lerobot.annotations import annotation_features, declared_tools
from bagmill.formats.lerobot.depth import depth_feature
from bagmill.formats.lerobot.options import LerobotOptions
from bagmill.formats.lerobot.shards import DATA_FILE, LEVELS_FILE
from bagmill.formats.lerobot.summaries import LINES_FILE, parts_in
from bagmill.formats.lerobot.videos import Film
from bagmill.formats.selection import Selection
from bagmill.formats.steps import exported_dtype, signal_features, vector_dtype, vector_groups
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.model.labels import as_text
from bagmill.model.padding import mask_shapes
from bagmill.store.derived import Draft, Result


def task_indices(episode_tasks: list[list[str]]) -> dict[str, int]:
    """Tasks are numbered in order of first use, so that a new task changes no other number."""
    return {task: index for index, task in enumerate(dict.fromkeys(chain.from_iterable(episode_tasks)))}


def write_metadata(
    selection: Selection,
    films: Mapping[CameraSpec, Film],
    episode_tasks: list[list[str]],
    version: str,
    data: list[Result],
    tables: list[Result],
    summaries: list[Result],
    trained_with: Path | None,
    draft: Draft,
) -> None:
    """`trained_with` has the training set's statistics, if these episodes are held out."""
    steps = sum(member.steps for member in selection.members)
    tasks = list(task_indices(episode_tasks))
    is_v21 = selection.options_of(LerobotOptions).version == "v2.1"
    info: dict[str, Any] = {
        "codebase_version": "v3.0",
        "robot_type": _robot_type(selection),
        "total_episodes": len(selection.members),
        "total_frames": steps,
        "total_tasks": len(tasks),
        "chunks_size": names.FILES_IN_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "fps": _fps(selection.schema),
        "splits": {"train": f"0:{len(selection.members)}"},
        "data_path": names.DATA,
        "video_path": names.VIDEO if any(not camera.is_depth for camera in selection.schema.cameras) else None,
        "features": _features(selection.schema, films)
        | (groot.pose_features(selection.schema) if is_v21 else {})
        | annotation_features(selection.schema, is_v21=is_v21),
    }
    info |= {} if is_v21 else declared_tools(selection)
    stats = _statistics(selection.schema, info["features"], data, tables, summaries, steps)
    if is_v21:
        training = json.loads(trained_with.read_text()) if trained_with else {}
        whole = {key: _unless_unrecorded(own, training.get(key, own)) for key, own in stats.items()}
        v21.write_lists(selection, version, tasks, episode_tasks, tables, whole, draft.folder)
        info, stats = v21.as_v21(info, selection.schema), groot.as_cache(stats, info["features"])
        groot.write_modality(selection.schema, draft.folder)
        openpi.write_statistics(selection, [result.path(DATA_FILE) for result in data], stats, draft.folder)
    else:
        pq.write_table(_task_table(tasks), draft.folder / names.TASKS)
    (draft.folder / names.INFO).write_text(json.dumps(info, indent=2))
    (draft.folder / names.STATISTICS).write_text(json.dumps(stats, indent=2))
    written = ((summary.path(LINES_FILE), summary.data["episodes"]) for summary in summaries)
    selection.describe(draft.folder, "lerobot", version, written)
    (draft.folder / names.CARD).write_text(card.card(selection, info, episode_tasks), encoding="utf-8")


def _unless_unrecorded(own: dict[str, Any], training: dict[str, Any]) -> dict[str, Any]:
    """A value that no held-out episode records has zeros for statistics, and takes the training set's."""
    is_recorded = np.any([own["min"], own["max"]], axis=0)
    return own | {name: np.where(is_recorded, own[name], training[name]) for name in own if name != "count"}


def _robot_type(selection: Selection) -> str | None:
    """The option, or else the label `robot_type`, or else the profile's name, where all episodes have the same."""
    if given := selection.options_of(LerobotOptions).robot_type:
        return given
    labelled = {as_text(json.loads(member.row["labels"]).get("robot_type")) for member in selection.members}
    profiles = {member.row["profile"] for member in selection.members}
    if len(labelled - {""}) > 1:
        return None
    return next((kinds.pop() for kinds in (labelled, profiles) if len(kinds) == 1 and "" not in kinds), None)


def _fps(schema: EpisodeSchema) -> float:
    return int(schema.rate) if schema.rate.denominator == 1 else float(schema.rate)


def _features(schema: EpisodeSchema, films: Mapping[CameraSpec, Film]) -> dict[str, Any]:
    def feature(dtype: str, columns: Sequence[str] | None = None) -> dict[str, Any]:
        return {"dtype": dtype, "shape": [len(columns) if columns else 1], "names": columns}

    observations = schema.group("observations")
    return {
        **{
            names.column_key(group): feature(vector_dtype(schema, group), schema.names(group))
            for group in vector_groups(schema)
        },
        **{
            names.column_key(observation.signal): feature(exported_dtype(observation, schema), observation.names)
            for observation in observations
        },
        **{
            names.camera_key(camera): depth_feature(camera)
            if camera.is_depth
            else _camera(camera, schema, films[camera])
            for camera in schema.cameras
        },
        "timestamp": feature("float32"),
        **{name: feature("int64") for name in ("frame_index", "episode_index", "index", "task_index")},
        **{names.column_key(name): feature(*form) for name, form in signal_features(schema).items()},
        "next.done": feature("bool"),
        names.EPISODE_ID: feature("string"),
        **{name: feature("int64") for name in ("source.step", "source.time_ns", *map(names.stamp_key, schema.signals))},
        **{names.mask_key(column): feature("bool", values) for column, values in mask_shapes(schema).items()},
    }


def _camera(camera: CameraSpec, schema: EpisodeSchema, film: Film) -> dict[str, Any]:
    encoder = film.encoder
    return {
        "dtype": "video",
        "shape": [camera.height, camera.width, 3],
        "names": ["height", "width", "channels"],
        "info": {
            "video.height": camera.height,
            "video.width": camera.width,
            "video.codec": encoder.codec,
            "video.pix_fmt": encoder.kind((camera.width, camera.height)).pixel_format,
            "video.fps": _fps(schema),
            "video.channels": 3,
            **({} if film.has_copies else {"video.g": encoder.gop, "video.preset": encoder.preset}),
            "has_audio": False,
            "is_depth_map": False,
        },
    }


def _statistics(
    schema: EpisodeSchema,
    features: dict[str, Any],
    data: list[Result],
    tables: list[Result],
    summaries: list[Result],
    steps: int,
) -> dict[str, Any]:
    # GR00T writes the file again unless every float has statistics.
    keys = [*statistics.measured_keys(schema), *groot.float_keys(features)]
    columns = {key: statistics.FeatureStatistics(steps) for key in keys}
    for parts in map(parts_in, summaries):
        for key, column in columns.items():
            column.add_part(parts[key])
    for result in data[len(summaries) :]:
        for key, values in statistics.read_numbers(result.path(DATA_FILE), schema, [*columns]).items():
            columns[key].add(values)
    of_numbers = {key: column.statistics() for key, column in columns.items()}
    weights: dict[str, Any] = {}
    for result in tables:
        with np.load(result.path(LEVELS_FILE)) as levels:
            weights = {key: weights.get(key, 0) + levels[key] for key in levels.files}
    return of_numbers | {key: statistics.of_levels(counts, steps) for key, counts in weights.items()}


def _task_table(tasks: list[str]) -> pa.Table:
    # lerobot reads the text from the pandas index; without this, every task silently becomes its number.
    columns = [
        {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": held_as, "metadata": None}
        for name, kind, held_as in (("task_index", "int64", "int64"), ("task", "unicode", "object"))
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata={"pandas": json.dumps(pandas)})
