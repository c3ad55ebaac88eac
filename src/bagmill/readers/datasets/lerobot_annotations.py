"""The annotations that a LeRobot set holds in its own ways: language columns, and numbered or listed (sub)tasks."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.errors import CaptureError
from bagmill.formats.lerobot import names as keys
from bagmill.formats.lerobot.language import language_texts
from bagmill.model.annotations import INSTRUCTION
from bagmill.model.language import EVENTS, PERSISTENT
from bagmill.readers.datasets.attributes import metadata_text
from bagmill.readers.datasets.contents import MAX_EPISODES, Array, ArrayColumn, Contents, check_count
from bagmill.readers.datasets.episode_ref import ALL_TASKS, EpisodeRef
from bagmill.readers.files import AnyFolder

SUBTASK_FILES = (keys.META + "subtasks.parquet", keys.META + "subtasks.jsonl")


def numbered_texts(folder: AnyFolder, files: Collection[str], kind: str) -> dict[int, str]:
    """A set's table of each "task" or "subtask" by its number."""
    rows: list[dict[str, Any]] = []
    if (path := f"{keys.META}{kind}s.parquet") in files:
        with (folder / path).open("rb") as handle, pq.ParquetFile(handle) as file:
            check_count(file.metadata.num_rows, MAX_EPISODES, f"{kind}s")
            rows = file.read(use_threads=False).to_pylist()
    elif (path := f"{keys.META}{kind}s.jsonl") in files:
        rows = [json.loads(line) for line in metadata_text(folder / path).split("\n") if line.strip()]
    # pandas keeps the text as its index, which may have no name.
    texts = (row.get(kind, row.get("__index_level_0__", row.get("task", ""))) for row in rows)
    return {row.get(f"{kind}_index", n): str(text) for n, (row, text) in enumerate(zip(rows, texts, strict=True))}


def listed_subtasks(row: Mapping[str, Any], features: Collection[str]) -> dict[str, list[Any]]:
    """By annotation, the texts, first frames and last frames that SARM's annotator wrote into an episode's row."""
    sparse = "sparse_subtask" if {"subtask", "subtask_index", PERSISTENT} & set(features) else "subtask"
    return {
        name: [row.get(f"{prefix}subtask_{column}") or [] for column in ("names", "start_frames", "end_frames")]
        for name, prefix in ((sparse, ""), (sparse, "sparse_"), ("dense_subtask", "dense_"))
        if row.get(f"{prefix}subtask_names")
    }


def _painted(name: str, columns: list[Any], steps: int) -> Array:
    """As in lerobot, a subtask includes its last frame, and the earlier of two that claim a frame has it."""
    texts, starts, ends = columns
    if not (len(texts) == len(starts) == len(ends) and all(isinstance(n, int | float) for n in starts + ends)):
        raise CaptureError(f"not every {name} of it has a first and a last frame. Correct it in meta/episodes.")
    values = np.full(steps, "", object)
    for text, start, end in reversed(list(zip(texts, starts, ends, strict=True))):
        values[max(int(start), 0) : max(int(end) + 1, 0)] = str(text or "")
    return values


def add_lerobot_annotations(contents: Contents, nested: Mapping[str, Any], folder: AnyFolder, ref: EpisodeRef) -> None:
    """`nested` has the episode's Arrow columns that are no plain numbers or texts."""
    steps = contents.steps or 0
    columns = {
        name: column.values.ravel()
        for name, column in contents.topics.items()
        if isinstance(column, ArrayColumn) and column.values.size == steps and column.values.dtype.kind in "fiu"
    }
    if "task_index" in columns and len(tasks := _step_tasks(columns["task_index"], ref)):
        contents.annotations[INSTRUCTION] = tasks
    if "subtask_index" in columns:
        numbers, subtasks = columns["subtask_index"], numbered_texts(folder, ref.files, "subtask")
        if subtasks:
            contents.annotations["subtask"] = np.array([subtasks.get(n, "") for n in numbers.tolist()], object)
        else:
            contents.annotations["subtask_index"] = numbers.astype(float)
        contents.annotation_topics.append("subtask_index")
    contents.annotations |= {name: _painted(name, told, steps) for name, told in ref.where.get("subtasks", {}).items()}
    timestamps = columns.get("timestamp", np.arange(steps) / (ref.fps or 1))
    for column in (PERSISTENT, EVENTS):
        if column in nested and pa.types.is_struct(getattr(nested[column].type, "value_type", pa.null())):
            contents.annotations |= language_texts(column, nested[column], timestamps)
            contents.annotation_topics.append(column)


def _step_tasks(numbers: Array, ref: EpisodeRef) -> Array:
    """Each step's task, or none at all if the episode has one number, for which the set has no text."""
    texts = ref.where.get(ALL_TASKS, {}) | ref.where["tasks"]
    distinct, places = np.unique(np.nan_to_num(numbers, nan=-1).astype(np.int64), return_inverse=True)
    if unknown := [number for number in distinct.tolist() if number >= 0 and str(number) not in texts]:
        if len(distinct) == 1:
            return np.empty(0, object)
        raise CaptureError(
            f"its task changes, and some steps have the `task_index` {unknown[0]}, which is none of the `tasks` that "
            "the set lists for it. Add that task in meta/tasks and meta/episodes."
        )
    return np.array([texts.get(str(number), "") for number in distinct.tolist()], object)[places]


def own_tools(info: Mapping[str, Any]) -> str | None:
    """The set's list of tools as JSON, unless it has only `say`, which lerobot assumes anyway."""
    tools = info.get("tools")
    return json.dumps(tools) if set(keys.tools_by_name(tools)) - {"say"} else None
