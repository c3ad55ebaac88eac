"""The readers of arrays: one for each built-in layout, and one for each of a project's reader plug-ins."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from bagmill.plugins.plugin import Plugin, Plugins
from bagmill.readers.datasets.contents import Contents
from bagmill.readers.datasets.episode_ref import PLUGIN_LAYOUT, EpisodeFiles, EpisodeRef
from bagmill.readers.files import AnyFile, AnyFolder


class DatasetReader(NamedTuple):
    read_episode: Callable[[AnyFolder, EpisodeRef, ExitStack], Contents]  # the stack closes the files that stay open
    # For LeRobot and RLDS. It gets the set's folder, and the names of its files.
    list_episodes: Callable[[AnyFolder, Collection[str]], Iterable[EpisodeRef]] = lambda *_: ()
    read_simulator: Callable[[AnyFolder, EpisodeRef], dict[str, Any]] = lambda *_: {}


# Each reader imports a large library only when it is asked for, since a project of bags needs none of them.


def _tree() -> DatasetReader:
    from bagmill.readers.datasets import tree_episode

    return DatasetReader(tree_episode.read_episode)


def _hdf5() -> DatasetReader:
    from bagmill.readers.datasets import tree_episode

    return DatasetReader(tree_episode.read_episode, read_simulator=tree_episode.read_simulator)


def _lerobot() -> DatasetReader:
    from bagmill.readers.datasets import lerobot

    return DatasetReader(lerobot.read_episode, lerobot.list_episodes)


def _rlds() -> DatasetReader:
    from bagmill.readers.datasets import rlds

    return DatasetReader(rlds.read_episode, rlds.list_episodes)


def _tables() -> DatasetReader:
    from bagmill.readers.datasets import tables

    return DatasetReader(tables.read_episode)


def _of_plugin(plugin: Plugin) -> DatasetReader:
    from bagmill.readers.datasets import plugin_files

    return DatasetReader(partial(plugin_files.read_episode, plugin))


_BUILT_IN = {"hdf5": _hdf5, "zarr": _tree, "json": _tree, "lerobot": _lerobot, "rlds": _rlds, "tables": _tables}


def reader_of(layout: str, plugin: Plugin | None = None) -> DatasetReader:
    return _of_plugin(plugin) if plugin else _BUILT_IN[layout]()


def plugins_by_suffix(plugins: Plugins) -> dict[str, Plugin]:
    """The longest suffix comes first, so that `.arm.log` wins over `.log`."""
    pairs = [(suffix, plugin) for plugin in plugins.of_kind("reader").values() for suffix in plugin.options["suffixes"]]
    return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


def plugin_for(file_name: str, by_suffix: dict[str, Plugin]) -> Plugin | None:
    return next((plugin for suffix, plugin in by_suffix.items() if file_name.lower().endswith(suffix)), None)


def read_by(plugin: Plugin, file: AnyFile) -> EpisodeFiles:
    """A file as the input of the plug-in that reads it."""
    return EpisodeFiles(file.parent, EpisodeRef(PLUGIN_LAYOUT, "", [file.name]), plugin)
