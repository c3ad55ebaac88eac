"""LeRobot v2.0, v2.1 and v3.0."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow.parquet as pq

from bagmill.errors import CaptureError
from bagmill.formats.lerobot import names as keys
from bagmill.readers.datasets import lerobot_modality
from bagmill.readers.datasets.attributes import is_exported, labels_in, metadata_text, parsed
from bagmill.readers.datasets.contents import (
    MAX_EPISODES,
    ArrayColumn,
    Contents,
    PictureColumn,
    UnfinishedError,
    check_count,
    stated_rate,
    translated,
)
from bagmill.readers.datasets.episode_ref import ALL_TASKS, EpisodeRef
from bagmill.readers.datasets.lerobot_annotations import (
    SUBTASK_FILES,
    add_lerobot_annotations,
    listed_subtasks,
    numbered_texts,
    own_tools,
)
from bagmill.readers.datasets.lerobot_depth import as_depth, depth_settings, is_depth
from bagmill.readers.datasets.parquet import read_parquet
from bagmill.readers.datasets.video_file import video_frames
from bagmill.readers.files import AnyFolder
from bagmill.readers.stepping import NamedPart

_FIELD = re.compile(r"\{(\w+)(?::0?(\d)d)?\}")
_DEPTH = "is depth kept as video, but not in lerobot's 12-bit codes. Save it with the dtype `image`."
_ABSENT = "is a video that the set lacks. Fetch it, or take the camera out of the profile."
_FEW_TASKS = 20  # each episode carries a copy of so short a list
_BOOKKEEPING = re.compile(f"episode_index|tasks|{keys.FROM_INDEX}|{keys.TO_INDEX}|.*/.*")


def list_episodes(folder: AnyFolder, files: Collection[str]) -> Iterator[EpisodeRef]:
    """The episodes of a set.

    Paths from its metadata are only looked up among `files`, so they cannot lead elsewhere.
    """
    with translated(f"its {keys.INFO_PATH}", [folder / keys.INFO_PATH]):
        info = json.loads(metadata_text(folder / keys.INFO_PATH))
    version = str(info.get("codebase_version"))
    if not version.startswith(("v2.", "v3.")):
        raise CaptureError(f"it is LeRobot {version:.20}, but bagmill reads v2.0, v2.1 and v3.0. Convert it first.")
    is_packed, features = version.startswith("v3."), info["features"]
    fps, folders = stated_rate(info.get("fps")), {part for name in files for part in name.split("/")[:-1]}
    depth = {key: settings for key, feature in features.items() if (settings := depth_settings(feature))}
    filmed = {key: feature for key, feature in features.items() if feature.get("dtype") == "video"}
    cameras = {key: is_depth(feature) and key not in depth for key, feature in filmed.items()}  # whether unreadable
    modality = parsed(metadata_text(folder / lerobot_modality.PATH) if lerobot_modality.PATH in files else None)
    of_set: dict[str, Any] = {"depth": depth, "parts": list(lerobot_modality.named_parts(modality, features))}
    names = {key: given for key, feature in features.items() if (given := _names(feature.get("names")))}
    tasks = numbered_texts(folder, files, "task")
    # Some tools change a step's task, and leave the episode's own list as it was.
    of_set |= {ALL_TASKS: {str(n): text for n, text in tasks.items()}} if len(tasks) <= _FEW_TASKS else {}
    of_set |= {"tools": tools} if (tools := own_tools(info)) else {}
    subtasks = [path for path in SUBTASK_FILES if path in files and "subtask_index" in features]
    numbers = {text: str(number) for number, text in tasks.items()}
    is_empty = True
    rows = _packed_rows(folder, files) if is_packed else _rows(folder, files)
    contested = _contested(rows, cameras, 0.5 / (fps or 30)) if is_packed else {}
    for row in rows:
        index = int(row["episode_index"])
        chunk = index // (info.get("chunks_size") or keys.FILES_IN_CHUNK)
        place = {"episode_index": index, "episode_chunk": chunk, "chunk_index": chunk}
        data = _filled(info["data_path"], place | _place(row, "data/"))
        if data not in files:
            continue  # many sets are fetched in part
        is_empty = False
        videos, is_whole = dict[str, Any](), True
        for key in (key for key, is_unreadable in cameras.items() if not is_unreadable):
            path = _filled(
                info.get("video_path") or "", place | _place(row, keys.video_prefix(key)) | {"video_key": key}
            )
            if path in files:
                ends = (
                    [row[keys.video_prefix(key) + end] for end in (keys.FROM_TIME, keys.TO_TIME)] if is_packed else None
                )
                videos[key] = [path, ends]
            elif key in folders:
                is_whole = False  # other episodes have this camera, so its file may be on its way
        its_tasks = [str(task) for task in row.get("tasks") or ()]
        where = {"episode": index if is_packed else None, "length": row.get("length"), "videos": videos}
        # Trainers take the text from the list of tasks, where it may have been corrected since.
        texts = its_tasks if its_tasks and all(task in numbers for task in its_tasks) else numbers
        where |= {"names": names, "tasks": {numbers[text]: text for text in texts}}
        where["unread"] = {key: _DEPTH if cameras[key] else _ABSENT for key in cameras if key not in videos}
        where |= {"contested": contested[index]} if index in contested else {}
        where |= {"subtasks": listed} if (listed := listed_subtasks(row, features)) else {}
        labels = labels_in({name: value for name, value in row.items() if not _BOOKKEEPING.fullmatch(name)})
        labels |= {} if is_exported(row) else _set_labels(info, index)
        where["first_task"] = None if is_exported(row) else next(iter(its_tasks), "")
        # In a set that bagmill exported, that label is among the episode's own, if it ever had one.
        where |= of_set | {"robot_type": None if is_exported(row) else info.get("robot_type")}
        where |= {"exported": {"action_convention": row.get("action_convention")}} if is_exported(row) else {}
        paths = list(dict.fromkeys([data, *(path for path, _ in videos.values()), *subtasks]))
        yield EpisodeRef("lerobot", f"episode_{index:06d}", paths, where, labels, fps, is_whole)
    if is_empty:
        raise CaptureError(
            f"none of the episodes that it lists has its file at {info['data_path']!r:.200}, within the set. "
            "Copy the set again, or correct `data_path` in meta/info.json."
        )


def read_episode(folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> Contents:
    where, nested = ref.where, dict[str, Any]()
    contents = read_parquet(folder / ref.files[0], stack, where["episode"], nested)
    topics = contents.topics
    columns = {name: column for name, column in topics.items() if isinstance(column, ArrayColumn)}
    steps = max((column.count for column in columns.values()), default=0)
    if where["episode"] is not None and where["length"] not in (None, steps):
        raise UnfinishedError(
            f"its metadata gives it {where['length']} rows, but {ref.files[0]} has {steps}. Copy the set again."
        )
    topics |= {name: replace(column, names=where["names"].get(name)) for name, column in columns.items()}
    for key, (path, ends) in where["videos"].items():
        topics[key] = frames = video_frames(folder / path, stack, ends)
        if (other := where.get("contested", {}).get(key)) is not None:
            topics[key] = frames.refused(
                f"is given {ends[0]:.2f} to {ends[1]:.2f} s of {path}, which episode {other} claims too. Correct "
                "`from_timestamp` and `to_timestamp` in meta/episodes."
            )
    for key, settings in where.get("depth", {}).items():
        if isinstance(pictures := topics.get(key), PictureColumn):
            topics[key] = as_depth(pictures, settings)
    labels = dict(ref.labels)
    if where["first_task"] is not None:
        index = columns["task_index"].values.flat[0] if "task_index" in columns and steps else None
        if task := where["tasks"].get(str(index), where["first_task"]):
            labels = {"task": task, "instruction": task} | labels
    set_labels = {name: text for name in ("robot_type", "tools") if isinstance(text := where.get(name), str) and text}
    unread, parts = contents.unread | where["unread"], tuple(NamedPart(*part) for part in where.get("parts", ()))
    contents = Contents(topics, labels, steps, ref.fps, unread=unread, set_labels=set_labels, parts=parts)
    contents.exported = where.get("exported")
    add_lerobot_annotations(contents, nested, folder, ref)
    return contents


def _set_labels(info: dict[str, Any], episode: int) -> dict[str, Any]:
    """The labels that the set as a whole gives an episode: its split, and whether its recorder discarded it."""
    splits = {name: re.fullmatch(r"(\d+):(\d+)", str(bounds)) for name, bounds in parsed(info.get("splits")).items()}
    masks = [name for name, bounds in splits.items() if bounds and int(bounds[1]) <= episode < int(bounds[2])]
    discarded = info.get("discarded_episode_indices")
    labels: dict[str, Any] = {"masks": masks} if splits.keys() - {"train"} else {}
    return labels | ({"exclude": True} if isinstance(discarded, list) and episode in discarded else {})


def _contested(rows: list[dict[str, Any]], cameras: Collection[str], slack_s: float) -> dict[int, dict[str, int]]:
    """By episode and camera, another episode that claims some of the same stretch of video."""
    rivals: dict[int, dict[str, int]] = defaultdict(dict)
    for key in cameras:
        by_file: dict[object, list[Any]] = defaultdict(list)
        for row in rows:
            times_s = [row.get(keys.video_prefix(key) + end) for end in (keys.FROM_TIME, keys.TO_TIME)]
            if None not in times_s:
                by_file[tuple(_place(row, keys.video_prefix(key)).values())].append(
                    (*times_s, int(row["episode_index"]))
                )
        for claims in by_file.values():
            latest_s, holder = -math.inf, 0
            for start_s, end_s, episode in sorted(claims):
                if start_s < latest_s - slack_s:
                    rivals[episode][key], rivals[holder][key] = holder, episode
                latest_s, holder = max((latest_s, holder), (end_s, episode))
    return rivals


def _names(names: Any) -> list[str]:
    """A feature's names as one list. The metadata may have a list, a list in a list, or lists by group."""
    if isinstance(names, dict):
        names = list(names) if all(isinstance(place, int) for place in names.values()) else list(names.values())
    if isinstance(names, list):
        return [name for item in names for name in _names(item)]
    return [names] if isinstance(names, str) else []


def _filled(template: str, values: dict[str, Any]) -> str:
    return _FIELD.sub(lambda match: str(values.get(match[1])).zfill(int(match[2] or 0)), template)


def _place(row: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name: row[key] for name in keys.PLACE if (key := prefix + name) in row}


def _lines(folder: AnyFolder, files: Collection[str], name: str) -> list[dict[str, Any]]:
    text = metadata_text(folder / name) if name in files else ""
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def _rows(folder: AnyFolder, files: Collection[str]) -> list[dict[str, Any]]:
    """The episodes that a v2 set's metadata lists, in order. lerobot lists an episode once it is saved."""
    listed = {row["episode_index"]: row for row in _lines(folder, files, keys.META + keys.EPISODES_V21)}
    if keys.META + keys.EPISODES_V21 not in files:
        raise CaptureError("it lacks meta/episodes.jsonl. Copy the set again.")
    return [listed[index] for index in sorted(listed)]


def _packed_rows(folder: AnyFolder, files: Collection[str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    for name in (path for path in files if path.startswith(f"{keys.EPISODES_FOLDER}/") and path.endswith(".parquet")):
        with (folder / name).open("rb") as handle, pq.ParquetFile(handle) as file:
            check_count(len(rows) + file.metadata.num_rows, MAX_EPISODES, "episodes")
            names = [column for column in file.schema_arrow.names if not column.startswith("stats/")]
            rows += file.read(names, use_threads=False).to_pylist()
    if not rows:
        raise CaptureError("it lists no episode in meta/episodes. Copy the set again, or finalize it with lerobot.")
    return sorted({row["episode_index"]: row for row in rows}.values(), key=lambda row: row["episode_index"])
