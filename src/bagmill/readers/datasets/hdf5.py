"""An HDF5 file as a tree of arrays."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import h5py

from bagmill.readers.datasets.attributes import plain
from bagmill.readers.datasets.contents import MAX_EPISODES, check_count
from bagmill.readers.datasets.hdf5_links import datasets, member
from bagmill.readers.datasets.hdf5_remote import open_remote
from bagmill.readers.datasets.trees import OneFile
from bagmill.readers.files import AnyFolder


class Hdf5Tree(OneFile):
    def __init__(self, folder: AnyFolder, name: str, stack: ExitStack) -> None:
        self.name, path = name, folder / name
        self._file = stack.enter_context(
            h5py.File(path, "r", locking=False) if isinstance(path, Path) else open_remote(path)
        )

    def node(self, path: str) -> Any:
        node = member(self._file, path)
        if isinstance(node, h5py.Group):
            return {name: plain(node.attrs[name]) for name in node.attrs}
        return node if isinstance(node, h5py.Dataset) else None

    def children(self, path: str) -> list[str]:
        if not isinstance(group := member(self._file, path), h5py.Group):
            return []
        check_count(len(group), MAX_EPISODES, "groups")
        return list(group)

    def arrays(self, path: str) -> Iterator[tuple[str, Any]]:
        return datasets(group) if isinstance(group := member(self._file, path), h5py.Group) else iter(())
