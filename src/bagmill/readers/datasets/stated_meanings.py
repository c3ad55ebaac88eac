"""What a set states about its own values: GR00T's `absolute`, and the conventions and masks that bagmill exports."""

import re
from collections.abc import Iterator

import numpy as np

from bagmill.formats.names import PRESENT
from bagmill.model.meanings import PADDING, Meaning
from bagmill.readers.datasets.attributes import parsed
from bagmill.readers.datasets.contents import ArrayColumn, Contents, PictureColumn
from bagmill.readers.datasets.topics import ArrayTopic

_VECTORS = {"state": "state", "qpos": "state", "action": "action", "actions": "action"}
_MASK = re.compile(rf"{PRESENT}[./](?:(?:observations|cameras|(depth))[./])?(.+)")


def stated_by_column(contents: Contents, topic: ArrayTopic) -> dict[int, Meaning]:
    """The meanings have no signal and no name yet. A camera has the one column 0."""
    stated: dict[int, Meaning] = {}
    for part in (part for part in contents.parts if part.topic == topic.name and (part.kind or part.rotation)):
        start, end = map(int, re.findall(r"\d+", part.field))
        stated |= dict.fromkeys(range(start, end), Meaning("", "", part.kind, part.rotation))
    if contents.exported is not None:
        for column, kind in (*_conventions(contents, topic), *_padding(contents, topic)):
            stated[column] = stated.get(column, Meaning("", ""))._replace(kind=kind)
    return stated


def _key(topic: ArrayTopic) -> str:
    """The name under which the topic was exported, in whichever layout."""
    words = re.split("[./]", topic.name)
    if isinstance(topic.column, PictureColumn) and words[-1] in ("rgb", "depth"):
        words.pop()
    return words[-1] if isinstance(topic.column, PictureColumn) else _VECTORS.get(words[-1], words[-1])


def _conventions(contents: Contents, topic: ArrayTopic) -> Iterator[tuple[int, str]]:
    if isinstance(topic.column, ArrayColumn) and _key(topic) == "action":
        for part, convention in parsed((contents.exported or {}).get("action_convention")).items():
            kinds = parsed(parsed(convention).get("kinds"))
            yield from ((int(column), str(kind)) for column, kind in kinds.items() if column.isdecimal())
            if parsed(convention).get("frame") == "tool" and not kinds:
                names = enumerate(topic.column.names or ())
                yield from ((n, "tool_delta") for n, name in names if name.startswith(("delta_", f"{part}.delta_")))


def _padding(contents: Contents, topic: ArrayTopic) -> Iterator[tuple[int, str]]:
    key = _key(topic)
    if is_depth := isinstance(topic.column, PictureColumn) and "depth" in topic.name:
        key = key.removesuffix("_depth")
    width = 1 if topic.numbers is None else topic.numbers.shape[1]
    # HDF5 has a camera's mask as one value, which is read as an attribute.
    masks = {name: column.values for name, column in contents.topics.items() if isinstance(column, ArrayColumn)}
    for name, mask in (masks | (contents.exported or {})).items():
        if (match := _MASK.fullmatch(name)) and (bool(match[1]), match[2]) == (is_depth, key):
            yield from ((column, PADDING) for column, is_real in enumerate(np.ravel(mask)[:width]) if not is_real)
