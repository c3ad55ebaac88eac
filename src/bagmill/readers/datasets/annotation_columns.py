"""Finds the columns of a set that are annotations, and so are read without a mapping."""

import re

import numpy as np

from bagmill.formats.hdf5.names import ANNOTATIONS
from bagmill.formats.lerobot import names as lerobot
from bagmill.formats.names import ANNOTATION_PREFIX, PRESENT
from bagmill.formats.rlds import names as rlds
from bagmill.model.annotations import INSTRUCTION, from_runs
from bagmill.model.language import Style
from bagmill.readers.datasets.array_names import OUTCOMES, usable
from bagmill.readers.datasets.contents import Array, ArrayColumn, Contents, check_array
from bagmill.readers.names import same_topic

INSTRUCTIONS = (rlds.INSTRUCTION, "natural_language_instruction", INSTRUCTION)  # a column's name, without its groups

_FLAG = re.compile(r"(?:annotations[./]|complementary_info\.)?(?:is_)?(intervention|idle)")
_KNOWN = re.compile(r"(observation|action|annotation\.).*|is_first|is_last|subtask_index")


def add_annotations(contents: Contents, layout: str) -> None:
    """Add to `contents.annotations` all that bagmill exported, and what other sets hold under a well-known name."""
    columns = {
        topic: column.values.ravel()[: contents.steps]
        for topic, column in contents.topics.items()
        if isinstance(column, ArrayColumn)
        and column.values.size == column.count
        and column.count - (contents.steps or 0) in (0, 1)
        and column.values.dtype.kind in "fiubOU"
    }
    is_exported = lerobot.EPISODE_ID in columns or any(topic.startswith("source_ns/") for topic in columns)
    numbers = (topic for topic, column in contents.topics.items() if isinstance(column, ArrayColumn))
    has_observations = any(topic.startswith("observation") for topic in numbers)
    for topic, values in columns.items():
        if is_exported and (name := _exported_name(topic, layout)) and name != INSTRUCTION:
            contents.annotations.setdefault(name, values if values.dtype.kind in "bOU" else values.astype(float))
        elif _is_text(values) and Style.of_annotation(style := topic.removeprefix(ANNOTATIONS)):
            contents.annotations.setdefault(style, values)
        elif not _is_text(values) and (flag := _FLAG.fullmatch(topic)):
            contents.annotations.setdefault(flag[1], np.nan_to_num(values) != 0)
        elif layout == "lerobot" and _is_plain(topic, has_observations=has_observations):
            if (name := usable(topic) or "column") not in contents.annotations:
                contents.annotations[name] = values if values.dtype.kind in "bOU" else values.astype(float)
                contents.plain_columns[name] = same_topic(topic)
        else:
            continue
        contents.annotation_topics.append(topic)
    for tasks in (contents.annotations.pop(INSTRUCTION, None), _named_tasks(columns, is_exported=is_exported)):
        # One task for all steps is the episode's label, unless an export states another label beside it.
        label = contents.labels.get(INSTRUCTION) or contents.labels.get("task")
        if tasks is not None and len(set(tasks.tolist()) | ({str(label)} if is_exported and label else set())) > 1:
            contents.annotations.setdefault(INSTRUCTION, tasks)
    contents.annotations = {name: _typed(name, values) for name, values in sorted(contents.annotations.items())}


def _exported_name(topic: str, layout: str) -> str | None:
    if layout == "lerobot":
        return None if lerobot.is_own_key(topic) or topic == "subtask_index" else topic.removeprefix(ANNOTATION_PREFIX)
    if layout == "rlds":
        return None if topic.partition("/")[0] in rlds.OWN_KEYS or topic.startswith(f"{PRESENT}/") else topic
    return topic.removeprefix(ANNOTATIONS) if topic.startswith(ANNOTATIONS) else None


def _is_plain(topic: str, *, has_observations: bool) -> bool:
    """Whether a LeRobot column has no meaning there, so that no policy gets it. openpi's sets use no prefixes."""
    is_outcome = any(topic.lower() in names for names in OUTCOMES.values())
    is_known = lerobot.is_own_key(topic) or _KNOWN.fullmatch(topic) or topic in INSTRUCTIONS or is_outcome
    return not (is_known or (not has_observations and re.search("grip|state|joint", topic)))


def _named_tasks(columns: dict[str, Array], *, is_exported: bool) -> Array | None:
    """The first column of tasks that has a text. Others' sets may state a task only at the step where it begins."""
    for topic, texts in columns.items():
        if topic.rpartition("/")[2] in INSTRUCTIONS and _is_text(texts) and len(told := np.flatnonzero(texts != "")):
            return texts if is_exported else from_runs(texts[told], np.append(0, told[1:]), len(texts))
    return None


def _is_text(values: Array) -> bool:
    return values.dtype.kind in "OU"


def _typed(name: str, values: Array) -> Array:
    if values.dtype.kind != "O":
        return values
    check_array(name, (len(values), max(map(len, values))), 4)  # every step takes the room of the longest text
    return values.astype(str)
