"""ManiSkill's tree of simulator states, which an episode holds as one vector with names such as `actors/cube/0`."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

_NAME = re.compile(r"((?:[^/]+/)*[^/]+)/\d+")


def as_tree(names: Sequence[str], values: Any) -> Any:
    """Nested dictionaries of slices of the last axis, or `values` itself if the names spell no tree."""
    matches = [match for name in names if (match := _NAME.fullmatch(name))]
    leaves = [(path, len(list(run))) for path, run in groupby(match[1] for match in matches)]
    if not names or len(matches) != len(names) or not _are_apart([path for path, _ in leaves]):
        return values
    tree: dict[str, Any] = {}
    start = 0
    for path, size in leaves:
        *branches, leaf = path.split("/")
        node = tree
        for branch in branches:
            node = node.setdefault(branch, {})
        node[leaf], start = values[..., start : start + size], start + size
    return tree


def _are_apart(paths: list[str]) -> bool:
    ordered = sorted(f"{path}/" for path in paths)
    return not any(later.startswith(path) for path, later in pairwise(ordered))
