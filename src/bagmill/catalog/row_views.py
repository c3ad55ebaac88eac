"""A table's rows as mappings that hold no values of their own, since a fleet's rows as dicts would fill the memory."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import polars as pl

_BLOCK = 250


class RowViews:
    """Quick where rows are read in order: each column is turned into Python's values a block at a time."""

    def __init__(self, table: pl.DataFrame, as_json: Collection[str] = ()) -> None:
        self.columns, self._as_json = table.to_dict(), as_json
        # By column, the last that was loaded: its first row, and its values.
        self.blocks: dict[str, tuple[int, list[Any]]] = dict.fromkeys(self.columns, (-_BLOCK, []))

    def __getitem__(self, number: int) -> "RowView":
        return RowView(self, number)

    def load(self, name: str, number: int) -> tuple[int, list[Any]]:
        """The block that holds this row."""
        first = number - number % _BLOCK
        values = self.columns[name].slice(first, _BLOCK).to_list()
        self.blocks[name] = block = first, list(map(json.dumps, values)) if name in self._as_json else values
        return block


class RowView(Mapping[str, Any]):
    __slots__ = ("_number", "_rows")

    def __init__(self, rows: RowViews, number: int) -> None:
        self._rows, self._number = rows, number

    def __getitem__(self, name: str) -> Any:
        first, values = self._rows.blocks[name]
        if not 0 <= self._number - first < _BLOCK:
            first, values = self._rows.load(name, self._number)
        return values[self._number - first]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows.columns)

    def __len__(self) -> int:
        return len(self._rows.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the values, and not the table."""
        return dict, (dict(self),)
