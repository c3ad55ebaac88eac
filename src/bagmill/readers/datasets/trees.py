"""A file of nested arrays, whether it is HDF5, Zarr or JSON."""

import posixpath
from collections.abc import Iterator
from typing import Any, Protocol

from bagmill.readers.datasets.contents import PictureColumn


class Tree(Protocol):
    """An array is anything with a `shape` and a `dtype` that can be sliced."""

    def node(self, path: str) -> Any:
        """The array at a path, or a dict of the attributes of the group there, or None."""

    def children(self, path: str) -> list[str]:
        """The names in a group. There are none where the path leads to no group."""

    def arrays(self, path: str) -> Iterator[tuple[str, Any]]:
        """All the arrays under a group, by their paths from there."""

    def files(self, path: str, rows: range | None) -> list[str]:
        """The files that hold these rows of the arrays under a group. The first is the tree's own."""

    def lacks(self, array: Any, rows: range) -> str | None:
        """Why these rows of an array cannot be trusted, if so."""

    def pictures(self, name: str, array: Any, rows: range) -> PictureColumn | None:
        """These rows as pictures, if the tree has a way of its own to read them."""


class OneFile:
    """What the trees that are one file share."""

    name: str

    def files(self, path: str, rows: range | None) -> list[str]:
        return [self.name]

    def lacks(self, array: Any, rows: range) -> str | None:
        return None

    def pictures(self, name: str, array: Any, rows: range) -> PictureColumn | None:
        return None


def joined(*paths: str) -> str:
    return posixpath.join(*paths).strip("/")
