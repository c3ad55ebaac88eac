"""An episode that is tables, with picture files or videos beside them."""

import re
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.units import CALENDAR_NS, SECOND
from bagmill.readers.datasets.attributes import labels_in
from bagmill.readers.datasets.contents import (
    Array,
    ArrayColumn,
    Contents,
    PictureColumn,
    Table,
    UnfinishedError,
    file_form,
)
from bagmill.readers.datasets.episode_ref import PICTURE_SUFFIXES, TABLE_SUFFIXES, VIDEO_SUFFIXES, EpisodeRef
from bagmill.readers.datasets.picture_rows import check_length
from bagmill.readers.datasets.row_times import TIME as TIME
from bagmill.readers.datasets.row_times import measured_rate, nanoseconds
from bagmill.readers.datasets.table_files import read_table
from bagmill.readers.datasets.video_file import video_frames
from bagmill.readers.files import AnyFile, AnyFolder
from bagmill.readers.limits import MAX_MESSAGE

# In a column's name, the vector that it is a part of: as in action.x, elbow_pos, joint_3 and force/x.
_PART = re.compile(
    r"((?:obs(?:ervations?)?[._/])?(?:state|action|qpos|qvel)|cmd|command|target|leader|follower)[._/].+"
    r"|.+[._/](pos|position|vel|velocity|effort|torque|cmd|command|target)"
    r"|(.*[^\d._\[ ])[._\[ ]?\d+\]?"
    r"|(.+)[./][^./]+"
)
_TEXT_LABELS = ("task", "instruction", "language_instruction", "prompt", "operator", "scene")


def read_episode(folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> Contents:
    contents, own = Contents(labels=dict(ref.labels), fps=ref.fps), ref.where.get("prefix", "")
    tables = [name for name in ref.files if name.lower().endswith(TABLE_SUFFIXES)]
    for name in tables:
        part = read_table(folder / name, stack)
        _check_one_episode(name, part.topics)
        contents.labels |= part.labels
        contents.fps = part.fps or contents.fps
        prefix = f"{_topic(name, own)}/" if len(tables) > 1 else ""
        contents.topics |= {
            prefix + key: each for key, each in _timed(name, _joined(part.topics), contents.fps).items()
        }
        contents.unread |= {prefix + key: why for key, why in part.unread.items()}
    series = defaultdict(list)
    for name in ref.files:
        if name.lower().endswith(VIDEO_SUFFIXES):
            contents.topics[_topic(name, own)] = video_frames(folder / name, stack)
        elif name.lower().endswith(PICTURE_SUFFIXES):
            path = re.sub(r"[\d.]+$", "", _topic(name, own))
            series[re.sub(r"(/(frame|img|image))?[-_/]*$", "", path) or "camera"].append(folder / name)
    for topic, files in series.items():
        times = _named_times(files)
        numbers = _numbers(files) if times is None else None
        contents.topics[topic] = PictureColumn(
            len(files), file_form(topic), partial(_picture, files), times, numbers=numbers
        )
    for topic, each in contents.topics.items():
        label = topic.rpartition("/")[2].lower()
        if label in _TEXT_LABELS and isinstance(each, ArrayColumn) and each.count and each.values.dtype == object:
            contents.labels |= labels_in({label: each.values[0]})
    _find_steps(contents)
    return contents


def _check_one_episode(file: str, table: Table) -> None:
    for name in ("episode", "episode_id", "episode_index"):
        if isinstance(each := table.get(name), ArrayColumn) and (count := len(set(each.values.ravel().tolist()))) > 1:
            raise CaptureError(f"{file} has {count} values of {name!r}, but one is expected. Save a file for each.")


def _topic(name: str, own: str) -> str:
    """A file's path, less its suffix and the episode's name."""
    return str(PurePosixPath(name).with_suffix("")).removeprefix(own).lstrip("-_./") or "camera"


def _picture(files: list[AnyFile], index: int) -> bytes:
    with files[index].open("rb") as file:
        return file.read(MAX_MESSAGE)


def _joined(table: Table) -> Table:
    """Single columns such as action_0 and action_1 become one topic, whose numbers have their names."""
    groups: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, each in table.items():
        is_single = isinstance(each, ArrayColumn) and each.values.ndim == 1 and each.values.dtype.kind in "fiu"
        if (
            is_single
            and isinstance(each, ArrayColumn)
            and (found := _PART.fullmatch(name))
            and not name.startswith("next")
        ):
            groups[found[found.lastindex or 0]][name] = each.values
    joined = dict(table)
    for name, parts in groups.items():
        if len(parts) > 1 and name not in table and len({len(each) for each in parts.values()}) == 1:
            joined = {key: each for key, each in joined.items() if key not in parts}
            joined[name] = ArrayColumn(np.column_stack(list(parts.values())), list(parts))
    return joined


def _timed(file: str, table: Table, fps: float | None) -> Table:
    for name, each in table.items():
        if (found := TIME.fullmatch(name)) and isinstance(each, ArrayColumn) and each.values.dtype.kind in "fiuM":
            times = nanoseconds(file, each.values.ravel(), found[1] or "", fps)
            others = {key: other for key, other in table.items() if key != name}
            if times is None:
                return _timed(file, others, fps)
            return {key: replace(it, times_ns=times) if it.count == len(times) else it for key, it in others.items()}
    return {
        key: each for key, each in table.items() if isinstance(each, PictureColumn) or each.values.dtype.kind != "M"
    }


def _named_times(files: list[AnyFile]) -> Array | None:
    """A name like 1772010251619682157.jpeg is a time; one like 000012.png is only a number."""
    found = [re.search(r"\d{10,19}(\.\d+)?$", PurePosixPath(file.name).stem) for file in files]
    if not all(found):
        return None
    numbers = np.array([float(each[0]) if each[1] else int(each[0]) for each in found if each])
    return nanoseconds(files[0].name, numbers) if numbers.min() > 1e9 else None


def _numbers(files: list[AnyFile]) -> Array | None:
    found = [re.search(r"(?<![\d.])\d{1,9}$", PurePosixPath(file.name).stem) for file in files]
    return np.array([int(each[0]) for each in found if each]) if all(found) else None


def _find_steps(contents: Contents) -> None:
    """It is in steps if all its arrays have one row for each, and any times that they have are the same."""
    columns = {name: each for name, each in contents.topics.items() if isinstance(each, ArrayColumn)}
    pictures = {name: each for name, each in contents.topics.items() if isinstance(each, PictureColumn)}
    if not columns:
        why = next((f"{name} {why}" for name, why in contents.unread.items()), "give each a header and a row a sample.")
        raise CaptureError(f"its tables hold no numbers: {why}")
    clocks = [each.times_ns for each in columns.values() if each.times_ns is not None]
    if not clocks:
        actions = [each.count for name, each in columns.items() if "action" in name.lower()]
        contents.steps = (
            actions[0] if actions else Counter(each.count for each in columns.values()).most_common(1)[0][0]
        )
        videos = (each.shown_s for each in pictures.values() if each.shown_s is not None and each.count > 1)
        rates = (round(measured_rate(np.diff(each) * SECOND), 3) for each in videos)
        contents.fps = contents.fps or next(rates, None)
        return
    times = max(clocks, key=len)
    steps = np.diff(times)
    period_ns = float(np.median(steps)) if len(steps) else 0
    is_shared = all(np.array_equal(each, times) for each in clocks)
    if is_shared and all(_goes_with_rows(each, times, period_ns) for each in pictures.values()):
        contents.steps = len(times)
        if (steps < 0).any():
            raise CaptureError(f"its time goes back after row {np.argmax(steps < 0) + 1}. Sort it, or split it there.")
        if steps.any() and not contents.fps:
            contents.fps, contents.fps_is_measured = measured_rate(steps), True
        return
    for name, each in list(contents.topics.items()):
        if each.times_ns is not None:
            continue
        if each.count == len(times):
            contents.topics[name] = replace(each, times_ns=times)
        elif isinstance(each, PictureColumn) and each.shown_s is not None:
            each = check_length(each, (times[-1] - times[0]) / SECOND, period_ns / SECOND)
            assert each.shown_s is not None
            elapsed_ns = ((each.shown_s - each.shown_s[:1]) * SECOND).astype(int)
            contents.topics[name] = replace(each, times_ns=times[0] + elapsed_ns)
        elif isinstance(each, PictureColumn):
            raise UnfinishedError(
                f"it has {each.count} pictures of {name} for {len(times)} rows, and nothing tells their times. "
                "Give a picture for each row, or name each file by its time."
            )
        else:
            del contents.topics[name]


def _goes_with_rows(pictures: PictureColumn, times: Array, period_ns: float) -> bool:
    """Whether it was saved by the loop that wrote the rows, and not at a pace of its own."""
    extra = pictures.count - len(times)
    if pictures.shown_s is not None:
        return -2 <= extra <= 1  # an encoder often loses the last frame or two
    if pictures.numbers is not None or not 0 <= extra <= 1:
        return pictures.numbers is not None
    # Rows that count from their own start cannot be compared with a date.
    is_comparable = pictures.times_ns is not None and times[0] >= CALENDAR_NS
    return not is_comparable or bool(abs(np.asarray(pictures.times_ns)[: len(times)] - times).max() < period_ns)
