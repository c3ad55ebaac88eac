"""Opens a tree of arrays with the library for its kind."""

from collections.abc import Collection
from contextlib import ExitStack

from bagmill.readers.datasets.trees import Tree
from bagmill.readers.files import AnyFolder


def open_tree(kind: str, folder: AnyFolder, files: Collection[str], stack: ExitStack) -> Tree:
    """The first of `files` is the tree, or marks its folder. Each kind imports a large library."""
    if kind == "zarr":
        from bagmill.readers.datasets.zarr_tree import ZarrTree

        return ZarrTree(folder, list(files), stack)
    if kind == "json":
        from bagmill.readers.datasets.json_tree import JsonTree

        return JsonTree(folder, next(iter(files)))
    from bagmill.readers.datasets.hdf5 import Hdf5Tree

    return Hdf5Tree(folder, next(iter(files)), stack)
