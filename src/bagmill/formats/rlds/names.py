"""The names of files and features in an RLDS set."""

import re
from collections.abc import Iterator
from typing import Any

from bagmill.formats.names import SIGNALS

VERSION = "1.0.0"  # the folder in which tensorflow-datasets looks
INFO, FEATURES = "dataset_info.json", "features.json"
SHARD = re.compile(r".*-(\w+)\.tfrecord-(\d+)(-of-\d+)?")  # with its split and its number
SPLITS = {"train": "train", "valid": "val"}  # Open X-Embodiment's loaders look for `val`

STEPS, METADATA = "steps/", "episode_metadata/"
# Features in STEPS.
OBSERVATION, INSTRUCTION = "observation/", "language_instruction"
IS_FIRST, IS_LAST, IS_TERMINAL = "is_first", "is_last", "is_terminal"
HORIZON = "horizon"  # a feature of the episode, which only the robomimic layout has
# The first part of each key in STEPS that is no annotation, in either layout.
OWN_KEYS = frozenset((*SIGNALS, "observation", "action", "discount", "states", "step", "time_ns", "source_ns")) | {
    INSTRUCTION,
    IS_FIRST,
    IS_LAST,
    IS_TERMINAL,
}


def shard_name(dataset: str, split: str, number: int, count: int) -> str:
    return f"{dataset}-{split}.tfrecord-{number:05d}-of-{count:05d}"


def step_key(column: str) -> str:
    """The key in STEPS of "state", "action", "observations.NAME" or a signal such as "reward"."""
    if column == "state" or column.startswith("observations."):
        return OBSERVATION + column.removeprefix("observations.")
    return IS_TERMINAL if column == "terminated" else column


def feature_leaves(node: dict[str, Any], key: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    """Each leaf of the tree in FEATURES, with the key that its values have in a record."""
    if "featuresDict" in node:
        for name, child in node["featuresDict"]["features"].items():
            yield from feature_leaves(child, f"{key}/{name}".lstrip("/"))
    elif "sequence" in node:
        yield from feature_leaves(node["sequence"]["feature"], key)
    else:
        yield key, node
