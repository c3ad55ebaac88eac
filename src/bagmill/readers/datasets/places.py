"""Looks up what a layout's description points at: in a file's groups, attributes and JSON, or in a file beside it."""

import json
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from bagmill.errors import CaptureError
from bagmill.project.templates import Variables, filled, variables_in
from bagmill.readers.datasets.attributes import metadata_text, plain
from bagmill.readers.datasets.contents import check_array
from bagmill.readers.datasets.trees import Tree, joined
from bagmill.readers.files import AnyFile, FileState, file_state


class JsonValue:
    """A value that may hold JSON text at any depth. Its lists are indexed once, since each episode looks in them."""

    def __init__(self, value: Any) -> None:
        self._value, self._indexes = value, dict[tuple[str, ...], dict[str, Any]]()

    def at(self, steps: list[str]) -> Any:
        """A step is a key, a list's index, or `key=value` for the item of a list that has this value."""
        value = self._value
        for depth, step in enumerate(steps):
            value = _unpacked(value)
            if isinstance(value, list) and "=" in step:
                key, _, wanted = step.partition("=")
                if (path := (*steps[:depth], key)) not in self._indexes:
                    self._indexes[path] = {str(item.get(key)): item for item in value if isinstance(item, dict)}
                value = self._indexes[path].get(wanted)
            elif isinstance(value, list):
                value = value[int(step)] if step.isdecimal() and int(step) < len(value) else None
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value


def _unpacked(value: Any) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(value) if isinstance(value, str) else value
    return None


def json_beside(path: AnyFile) -> JsonValue:
    return _json_file(path, file_state(path))


@lru_cache(maxsize=4)
def _json_file(path: AnyFile, _state: FileState) -> JsonValue:
    """One file may describe thousands of episodes that are each a file. One that is cut short says nothing yet."""
    return JsonValue(_unpacked(metadata_text(path)))


class Places:
    """The places of one tree. `group` is an episode's group, and `variables` are those of its path."""

    def __init__(self, tree: Tree) -> None:
        self._tree, self.beside = tree, dict[str, JsonValue]()
        self._in_tree = lru_cache(maxsize=64)(self._looked_up)

    def node(self, path: str) -> Any:
        return self._in_tree(path)

    def first(self, places: Iterable[str], group: str, variables: Variables) -> Any:
        values = (self.value(place, group, variables) for place in places)
        return next((value for value in values if value not in (None, "")), None)

    def value(self, place: str, group: str, variables: Variables) -> Any:
        """An array gives its first row, and a group its attributes."""
        return _first_row(self._find(place, group, variables))

    def holds(self, condition: str, group: str, variables: Variables) -> bool:
        """Whether a place exists, or with `place=pattern`, has such a value. `or` joins such conditions."""
        if " or " in condition:
            return any(self.holds(choice, group, variables) for choice in condition.split(" or "))
        place, is_compared, pattern = condition.partition("=")
        if (node := self._find(place, group, variables)) is None or not is_compared:
            return node is not None
        return fnmatchcase(str(_first_row(node)).lower(), pattern.lower())

    def _find(self, place: str, group: str, variables: Variables) -> Any:
        if not variables_in(place) <= variables.keys():
            return None
        if place.startswith("{"):
            return filled(place, variables)
        name, is_beside, path = place.partition(":")
        if is_beside and name.isidentifier():
            return self.beside[name].at(_steps(filled(path, variables))) if name in self.beside else None
        return self._in_tree(joined(group, filled(place, variables)))

    def _looked_up(self, path: str) -> Any:
        steps = _steps(path)
        for depth in range(len(steps), -1, -1):
            with suppress(CaptureError):  # a link out of the file fails only the episode that has it
                if (node := self._tree.node("/".join(steps[:depth]))) is not None:
                    return JsonValue(_first_row(node)).at(steps[depth:]) if steps[depth:] else node
        return None


def _steps(path: str) -> list[str]:
    return [step for step in path.split("/") if step]


def _first_row(node: Any) -> Any:
    if not hasattr(node, "shape"):
        return node
    if node.shape is None or 0 in node.shape:
        return None
    check_array("a label", (1, *node.shape[1:]), node.dtype.itemsize)
    return plain(node[0] if node.shape else node[()])
