"""A JSON file as a tree of arrays: each key of a list of records, one for each step, is an array."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.datasets.attributes import metadata_text
from bagmill.readers.datasets.contents import MAX_ARRAYS, Array, check_array, check_count
from bagmill.readers.datasets.trees import OneFile
from bagmill.readers.files import AnyFolder
from bagmill.readers.limits import MAX_DEPTH


class JsonTree(OneFile):
    def __init__(self, folder: AnyFolder, name: str) -> None:
        self.name, self._document = name, json.loads(metadata_text(folder / name))

    def node(self, path: str) -> Any:
        """Only the top is a node, so that what a file says of all its steps is not taken for labels."""
        return None if path.strip("/") or not isinstance(self._document, dict) else self._document

    def children(self, path: str) -> list[str]:
        return []

    def arrays(self, path: str) -> Iterator[tuple[str, Any]]:
        records = self._document
        for key in filter(None, path.split("/")):
            records = records.get(key) if isinstance(records, dict) else None
        if not isinstance(records, list):
            raise CaptureError(f"its {path or 'top level'} is no list with a record for each step. Correct `arrays`.")
        columns = defaultdict[str, dict[int, Any]](dict)
        for row, record in enumerate(records):
            for name, value in _leaves(record, ""):
                columns[name][row] = value
            check_count(len(columns), MAX_ARRAYS, "arrays in one episode")
        return ((name, _array(name, values, len(records))) for name, values in columns.items() if name)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and path.count("/") < MAX_DEPTH:
        for key, item in value.items():
            yield from _leaves(item, f"{path}/{key}")
    elif value is not None and value != []:
        yield path[1:], value


def _array(name: str, by_row: dict[int, Any], count: int) -> Array:
    """A row that lacks the key has no value. Rows that differ in kind or length give an array of no usable dtype."""
    unusable = np.zeros(count, [("uneven data", "u1")])
    if all(isinstance(value, str) for value in by_row.values()):
        return np.array([by_row.get(row, "") for row in range(count)], object)
    try:
        values = np.array(list(by_row.values()))
        values = values.astype(float) if values.dtype == object else values  # a null among numbers
    except (ValueError, TypeError, OverflowError):
        return unusable
    if values.dtype.kind not in "fiub":
        return unusable
    if len(values) == count:
        return values
    check_array(name, (count, *values.shape[1:]), 8)
    whole = np.full((count, *values.shape[1:]), np.nan)
    whole[list(by_row)] = values
    return whole
