"""The parts into which GR00T's meta/modality.json divides a LeRobot set's state and action."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from bagmill.formats.lerobot import names as keys
from bagmill.model.language import CAMERA_PREFIX
from bagmill.readers.datasets.attributes import parsed
from bagmill.readers.names import same_topic
from bagmill.readers.stepping import NamedPart

PATH = keys.META + keys.MODALITY


def named_parts(modality: dict[str, Any], features: dict[str, Any]) -> Iterator[NamedPart]:
    """Each value of a vector is in one part, in the vector's order. What the file leaves unnamed gets a part too."""
    for group in ("state", "action"):
        ranges: dict[str, list[tuple[int, int, str]]] = defaultdict(list)
        stated: dict[tuple[str, int, int], tuple[str, str]] = {}
        for name, part in parsed(modality.get(group)).items():
            if parsed(part).get(keys.IS_OBSERVATION):
                continue
            key = str(parsed(part).get("original_key") or keys.column_key(group))
            start, end = (parsed(part).get(bound) for bound in ("start", "end"))
            if isinstance(start, int) and isinstance(end, int) and 0 <= start < end <= _width(features.get(key)):
                ranges[key].append((start, end, _usable(name)))
                is_delta = group == "action" and parsed(part).get("absolute") is False
                stated[key, start, end] = "delta" * is_delta, str(parsed(part).get("rotation_type") or "")
        for key, named in ranges.items():
            for start, end, name in _covering(named, _width(features[key])):
                kind, rotation = stated.get((key, start, end), ("", ""))
                yield NamedPart(group, name, same_topic(key), f"data[{start}:{end}]", kind, rotation)
    for name, camera in parsed(modality.get("video")).items():
        key = str(parsed(camera).get("original_key") or CAMERA_PREFIX + name)
        yield NamedPart("cameras", _usable(name), same_topic(key), "")


def _covering(named: list[tuple[int, int, str]], width: int) -> Iterator[tuple[int, int, str]]:
    """Of parts that overlap, the shorter is taken, since the longer only joins others."""
    reached = 0
    for start, end, name in [*sorted(named), (width, width, "")]:
        if start > reached:
            yield reached, start, f"values_{reached}"
        if reached <= start < end:
            yield start, end, name
            reached = end


def _width(feature: Any) -> int:
    return int(math.prod(parsed(feature).get("shape") or [0]))


def _usable(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_-")[:56] or "part"
