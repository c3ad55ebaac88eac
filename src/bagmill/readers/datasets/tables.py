"""An episode that is tables, with picture files or videos beside them."""

import re
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.datasets.attributes import labels_in
from bagmill.readers.datasets.contents import (
    Array,
    ArrayColumn,
    Contents,
    PictureColumn,
    Table,
    file_form,
    picture_file,
)
from bagmill.readers.datasets.episode_ref import PICTURE_SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, EpisodeRef
from bagmill.readers.datasets.row_times import nanoseconds
from bagmill.readers.datasets.table_files import read_table
from bagmill.readers.datasets.table_times import find_steps, with_times
from bagmill.readers.datasets.video_file import video_frames
from bagmill.readers.files import AnyFile, AnyFolder

# The vector that a column belongs to, by its name: as in action.x, elbow_pos, joint_3 and force/x.
_PART = re.compile(
    r"((?:obs(?:ervations?)?[._/])?(?:state|action|qpos|qvel)|cmd|command|target|leader|follower)[._/].+"
    r"|.+[._/](pos|position|vel|velocity|effort|torque|cmd|command|target)"
    r"|(.*[^\d._\[ ])[._\[ ]?\d+\]?"
    r"|(.+)[./][^./]+"
)
_TEXT_LABELS = ("task", "instruction", "language_instruction", "prompt", "operator", "scene")


def read_episode(folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> Contents:
    contents, episode_name = Contents(labels=dict(ref.labels), fps=ref.fps), ref.where.get("prefix", "")
    tables = [name for name in ref.files if name.lower().endswith(TABLE_SUFFIXES)]
    for name in tables:
        part = read_table(folder / name, stack)
        _check_one_episode(name, part.topics)
        contents.labels |= part.labels
        contents.fps = part.fps or contents.fps
        prefix = f"{_topic(name, episode_name)}/" if len(tables) > 1 else ""
        contents.topics |= {
            prefix + key: timed for key, timed in with_times(name, _joined(part.topics), contents.fps).items()
        }
        contents.unread |= {prefix + key: why for key, why in part.unread.items()}
    series = defaultdict(list)
    for name in ref.files:
        if name.lower().endswith(VIDEO_SUFFIXES):
            contents.topics[_topic(name, episode_name)] = video_frames(folder / name, stack)
        elif name.lower().endswith(PICTURE_SUFFIXES):
            path = re.sub(r"[\d.]+$", "", _topic(name, episode_name))
            series[re.sub(r"(/(frame|img|image))?[-_/]*$", "", path) or "camera"].append(folder / name)
    for topic, files in series.items():
        times = _named_times(files)
        numbers = _numbers(files) if times is None else None
        contents.topics[topic] = PictureColumn(
            len(files), file_form(topic), partial(picture_file, files), times, numbers=numbers
        )
    for topic, column in contents.topics.items():
        label = topic.rpartition("/")[2].lower()
        if label in _TEXT_LABELS and isinstance(column, ArrayColumn) and column.count and column.values.dtype == object:
            contents.labels |= labels_in({label: column.values[0]})
    find_steps(contents)
    return contents


def _check_one_episode(file: str, table: Table) -> None:
    for name in ("episode", "episode_id", "episode_index"):
        if (
            isinstance(column := table.get(name), ArrayColumn)
            and (count := len(set(column.values.ravel().tolist()))) > 1
        ):
            raise CaptureError(f"{file} has {count} values of {name!r}, but one is expected. Save a file for each.")


def _topic(name: str, episode_name: str) -> str:
    """A file's path, less its suffix and the episode's name."""
    return str(PurePosixPath(name).with_suffix("")).removeprefix(episode_name).lstrip("-_./") or "camera"


def _joined(table: Table) -> Table:
    """Single columns such as action_0 and action_1 become one topic, whose numbers have their names."""
    groups: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, column in table.items():
        is_single = isinstance(column, ArrayColumn) and column.values.ndim == 1 and column.values.dtype.kind in "fiu"
        if (
            is_single
            and isinstance(column, ArrayColumn)
            and (match := _PART.fullmatch(name))
            and not name.startswith("next")
        ):
            groups[match[match.lastindex or 0]][name] = column.values
    joined = dict(table)
    for name, parts in groups.items():
        if len(parts) > 1 and name not in table and len({len(part) for part in parts.values()}) == 1:
            joined = {key: kept for key, kept in joined.items() if key not in parts}
            joined[name] = ArrayColumn(np.column_stack(list(parts.values())), list(parts))
    return joined


def _named_times(files: list[AnyFile]) -> Array | None:
    """The times in the files' names, or None. 1772010251619682157.jpeg is a time, but 000012.png is only a number."""
    matches = [re.search(r"\d{10,19}(\.\d+)?$", PurePosixPath(file.name).stem) for file in files]
    if not all(matches):
        return None
    numbers = np.array([float(match[0]) if match[1] else int(match[0]) for match in matches if match])
    return nanoseconds(files[0].name, numbers) if numbers.min() > 1e9 else None


def _numbers(files: list[AnyFile]) -> Array | None:
    matches = [re.search(r"(?<![\d.])\d{1,9}$", PurePosixPath(file.name).stem) for file in files]
    return np.array([int(match[0]) for match in matches if match]) if all(matches) else None
