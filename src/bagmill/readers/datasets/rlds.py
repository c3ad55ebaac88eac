"""RLDS, as tensorflow-datasets writes it."""

import json
import math
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.formats.names import DESCRIPTION_FILE, FINAL_IS_REPEATED
from bagmill.formats.rlds import names as keys
from bagmill.readers.datasets.annotation_columns import INSTRUCTIONS
from bagmill.readers.datasets.attributes import is_exported, labels_in, metadata_text, parsed, plain, rate_in
from bagmill.readers.datasets.contents import (
    MAX_ARRAY_BYTES,
    Array,
    ArrayColumn,
    Contents,
    PictureColumn,
    check_array,
    file_form,
    raw_form,
    stated_rate,
)
from bagmill.readers.datasets.episode_ref import EpisodeRef
from bagmill.readers.datasets.tfrecord import read_example, record_offsets
from bagmill.readers.files import AnyFolder
from bagmill.readers.names import natural_order


def list_episodes(folder: AnyFolder, files: Collection[str]) -> Iterator[EpisodeRef]:
    info, exported = (
        parsed(metadata_text(folder / name)) if name in files else {} for name in (keys.INFO, DESCRIPTION_FILE)
    )
    said = re.search(r"at (\d+\.?\d*) steps a second", str(info.get("description")))
    fps = rate_in(exported) or (stated_rate(float(said[1])) if said else None)
    shards = [shard for name in sorted(files, key=natural_order) if (shard := keys.SHARD.fullmatch(name))]
    # Every set has a `train` split, which says nothing unless there is another.
    is_split = any(shard[1] != "train" for shard in shards)
    for shard in shards:
        # The number of shards is left out of the name, since it changes as the set grows.
        name, key = shard[0], f"{shard[1]}/{shard[2]}"
        masks = ["valid" if shard[1] in (keys.SPLITS["valid"], "validation") else shard[1]] if is_split else []
        offsets, is_whole = record_offsets(folder / name)
        for number, offset in enumerate(offsets):
            yield EpisodeRef(
                "rlds", f"{key}/{number}", [name, keys.FEATURES], {"offset": offset, "masks": masks}, {}, fps
            )
        if not is_whole:
            problem = f"{name} is cut short or damaged after {len(offsets)} episodes. Copy it again."
            yield EpisodeRef("rlds", f"{key}/{len(offsets)}", [name], is_whole=False, problem=problem)


def read_episode(folder: AnyFolder, ref: EpisodeRef, _: ExitStack) -> Contents:
    example = read_example(folder / ref.files[0], ref.where["offset"])
    contents, attributes = Contents(fps=ref.fps), {}
    for key, leaf in keys.feature_leaves(json.loads(metadata_text(folder / keys.FEATURES))):
        column = _topic(key, leaf, example[key]) if key in example else None
        if column and key.startswith(keys.STEPS):
            contents.topics[key.removeprefix(keys.STEPS)] = column
        elif isinstance(column, ArrayColumn) and column.values.size == 1:
            attributes[key.removeprefix(keys.METADATA)] = plain(column.values.flat[0])
        elif key.startswith(keys.STEPS):
            contents.unread[key.removeprefix(keys.STEPS)] = "is ragged, or of a kind that bagmill does not read."
    columns = {name: topic.values for name, topic in contents.topics.items() if isinstance(topic, ArrayColumn)}
    if not columns:
        raise CaptureError("its record has no `steps`, so it is not RLDS. Give a set of episodes.")
    contents.steps = len(columns.get(keys.IS_FIRST, next(iter(columns.values()))))
    masks = ref.where["masks"]
    if is_robomimic := {keys.HORIZON, "train", "valid"} <= attributes.keys():
        named = [name for name, value in attributes.items() if name in example and isinstance(value, bool)]
        masks = [name for name in named if attributes.pop(name)]
    if contents.steps > 1 and is_robomimic:
        _take_off_last_step(contents)
    contents.exported = attributes if is_exported(attributes) else None
    contents.labels = labels_in(attributes) | ({"masks": masks} if is_robomimic else {})
    contents.final_is_repeated = bool(attributes.get(FINAL_IS_REPEATED))
    if not is_exported(attributes):
        texts = (values for name, values in columns.items() if name.rpartition("/")[2] in INSTRUCTIONS)
        if said := next((text for values in texts for text in values.flat if isinstance(text, str) and text), None):
            contents.labels = {"task": said, "instruction": said} | contents.labels
    contents.labels = ({"masks": masks} if masks else {}) | contents.labels
    contents.fps = contents.fps or rate_in(attributes)
    return contents


def _take_off_last_step(contents: Contents) -> None:
    """Drop the last step of a robomimic set, which holds only the final observation and whether that is terminal."""
    assert contents.steps
    contents.steps -= 1
    for name, column in contents.topics.items():
        if isinstance(column, ArrayColumn) and not name.startswith("observation"):
            values = column.values[1:] if name in (keys.IS_TERMINAL, keys.IS_LAST) else column.values[:-1]
            contents.topics[name] = ArrayColumn(values, column.names)


def _topic(key: str, leaf: dict[str, Any], stored: list[memoryview] | Array) -> ArrayColumn | PictureColumn | None:
    tensor = leaf.get("tensor") or leaf.get("image") or {}
    shape = [int(length) for length in tensor.get("shape", {}).get("dimensions", ())]
    if "image" in leaf and tensor.get("dtype") != "float32":
        return PictureColumn(len(stored), file_form(key), lambda index: bytes(stored[index]))
    if "text" in leaf or (tensor.get("dtype") == "string" and not shape):
        return ArrayColumn(np.array([bytes(text).decode(errors="replace") for text in stored], object))
    if "classLabel" in leaf:
        return ArrayColumn(np.asarray(stored))
    if "tensor" not in leaf or tensor["dtype"] in ("string", "bfloat16") or min(shape, default=1) < 1:
        return None
    dtype, size = np.dtype(tensor["dtype"]), math.prod(shape)
    check_array(key, (1, size), dtype.itemsize)
    if isinstance(stored, list):

        def row(index: int) -> bytes:
            if tensor.get("encoding") == "zlib":
                return zlib.decompressobj().decompress(stored[index], min(size * dtype.itemsize, MAX_ARRAY_BYTES))
            return bytes(stored[index])

        if form := raw_form(key, shape, dtype):
            return PictureColumn(len(stored), form, row)
        check_array(key, (len(stored), size), dtype.itemsize)
        values = np.frombuffer(b"".join(map(row, range(len(stored)))), dtype).reshape(-1, size)
    else:
        values = stored.astype(dtype).reshape(-1, size)
        if form := raw_form(key, shape, dtype):
            return PictureColumn(len(values), form, lambda index: values[index].tobytes())
    names = str(leaf.get("description", "")).split(", ")
    return ArrayColumn(values, names if all(re.fullmatch(r"\S+", name) for name in names) else None)
