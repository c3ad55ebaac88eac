"""Tells from their names alone which files of a source belong together."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterator
from pathlib import PurePath
from typing import NamedTuple

from bagmill.formats.lerobot.names import INFO_PATH
from bagmill.formats.rlds.names import FEATURES
from bagmill.project.layout import built_in_layouts
from bagmill.readers.datasets.companions import companions, fits_name
from bagmill.readers.datasets.episode_ref import (
    HDF5_SUFFIXES,
    PICTURE_SUFFIXES,
    PLUGIN_LAYOUT,
    TABLE_SUFFIXES,
    TREE_KINDS,
    VIDEO_SUFFIXES,
    ZARR_ROOTS,
    ZARR_ZIP,
    tree_name,
)
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.names import SIDECAR_SUFFIXES, stem

METADATA_NAMES = tuple(f"{name}{suffix}" for name in ("metadata", "meta", "labels") for suffix in SIDECAR_SUFFIXES)
PICKLE_SUFFIXES = (".pkl", ".pickle", ".pkl.gz", ".pt", ".pth", ".joblib")

_WORD = r"(?:episode|ep|demo|traj|trajectory|run|trial|take|rollout)"
EPISODE = re.compile(rf"(?:.*[-_ ])?{_WORD}[-_ ]?\d[\d_-]*|\d[\d_-]*", re.IGNORECASE)
_OF_A_SET = re.compile(r"(.*/)?((data|videos)/(.*/)?chunk-\d+|meta)/.*")
_DESCRIBES_A_SET = re.compile(r"meta/.*|(dataset_info|features|bagmill)\.json")
_MARKS = (*HDF5_SUFFIXES, *TABLE_SUFFIXES, FEATURES, ZARR_ZIP, *ZARR_ROOTS)
_OUR_SPLIT = re.compile(r"(.*/|)splits/(train|valid)\.h5")
_PICTURES = (*PICTURE_SUFFIXES, *VIDEO_SUFFIXES)


class Group(NamedTuple):
    layout: str
    name: str  # under the source; empty for the source itself
    folder: str  # under the source, with its last slash
    files: list[str]  # under that folder
    described_by: tuple[str, ...] = ()  # metadata files under the source, the nearest last

    @property
    def data(self) -> list[str]:
        """The names of the data files, under the group's folder. A set's folder may hold other files too."""
        return [name for name in self.files if self.layout not in ("lerobot", "rlds") or _is_set(self.layout, name)]

    @property
    def parts(self) -> list[str]:
        """The names under the source of a tree's JSON files, which are no label files. One of its own name may be."""
        own = f"{stem(self.files[0])}.json" if self.layout == "hdf5" else None
        is_tree = self.layout in TREE_KINDS
        return [self.folder + name for name in self.files if is_tree and name.endswith(".json") and name != own]

    @property
    def metadata(self) -> list[str]:
        """The names under the source of the files that describe the group, and could be taken for label files."""
        describing = (
            name for name in self.files if self.layout in ("lerobot", "rlds") and _DESCRIBES_A_SET.fullmatch(name)
        )
        return [*self.described_by, *(self.folder + name for name in describing)]


def groups_of(names: list[str], source: PurePath, bags: Collection[str], wanted: Wanted) -> Iterator[Group]:
    """Group a source's files into sets and episodes. `bags` are the names of its other captures, some of them folders.

    A file with one of the wanted suffixes goes to a reader plug-in, unless it is a part of a LeRobot or RLDS set.
    """
    # Among bags, JSON files are label files, and no description need be loaded for them.
    suffixes, is_plain = wanted.suffixes, bags and not wanted.layouts
    marks = (*_MARKS, *suffixes, *(PICTURE_SUFFIXES if is_plain else (".json", ".zip")))
    if not any(name.lower().endswith(marks) for name in names):
        return
    present, sets, loose, for_plugins = set(names), {}, list[str](), list[str]()
    for name in names:
        if f"/{name}".endswith(f"/{INFO_PATH}"):
            sets[name.removesuffix(INFO_PATH)] = "lerobot"
        elif posixpath.basename(name) == FEATURES:
            sets[_folder(name)] = "rlds"
    members = defaultdict(list)
    for name in names:
        if (folder := next((above for above in _above(name) if above in sets), None)) is not None:
            members[folder].append(name.removeprefix(folder))
        if folder is None or not _is_set(sets[folder], members[folder][-1]):
            (for_plugins if name.lower().endswith(suffixes) else loose).append(name)
    yield from (Group(PLUGIN_LAYOUT, name, _folder(name), [posixpath.basename(name)]) for name in for_plugins)
    for folder, files in members.items():
        if any(".tfrecord" in file if sets[folder] == "rlds" else file.startswith("data/") for file in files):
            yield Group(sets[folder], folder.rstrip("/"), folder, files)
    in_trees = set[str]()
    for tree in _trees(loose, present, source, wanted):
        in_trees.update(tree.folder + name for name in tree.files)
        yield tree
    others = [name for name in loose if name not in in_trees and not _OF_A_SET.fullmatch(name)]
    yield from _tables(others, present, source.name, bags)


def _trees(names: list[str], present: set[str], source: PurePath, wanted: Wanted) -> Iterator[Group]:
    """Each HDF5, Zarr or described JSON file, with the files that some layout keeps beside it."""
    roots = {tree_name(name): name for name in names if posixpath.basename(name) in ZARR_ROOTS}
    roots = {root: mark for root, mark in roots.items() if not any(above in roots for above in _above(root))}
    members, trees = defaultdict[str, list[str]](list), [("zarr", mark) for mark in roots.values()]
    for name in names:
        if roots and (root := next((above for above in _above(name) if above in roots), None)) is not None:
            members[root] += [name] * (name != roots[root])
        elif name.lower().endswith(HDF5_SUFFIXES) and not _is_our_split(name, present):
            trees.append(("hdf5", name))
        elif name.lower().endswith(ZARR_ZIP):
            trees.append(("zarr", name))
        elif name.lower().endswith((".json", ".zip")):
            naming = (layout for layout in (*wanted.layouts, *built_in_layouts()) if layout.file)
            if any(fits_name(layout, name) for layout in naming):
                trees.append(("json" if name.lower().endswith(".json") else "zarr", name))
    in_order, layouts = sorted(names) if trees else [], (*wanted.layouts, *built_in_layouts()) if trees else ()
    for kind, first in trees:
        tree = tree_name(first)
        beside = companions(tree, posixpath.normpath(f"{source}/{tree}"), layouts, in_order)
        folder = next(above for above in _above(first) if all(name.startswith(above) for name in beside))
        files = dict.fromkeys([first, *members[tree], *beside])
        yield Group(kind, tree.rstrip("/"), folder, [name.removeprefix(folder) for name in files])


def why_ungrouped(name: str, present: Container[str]) -> str:
    if _is_our_split(name, present):
        return "it only links to episodes of the file that has them all"
    if ".tfrecord" in name:
        return "it is a shard of an RLDS set, but no features.json lies beside it"
    if not name.lower().endswith((*TABLE_SUFFIXES, *HDF5_SUFFIXES, *_PICTURES)):
        return why_unused(name)
    sets = (folder for folder in _above(name) if f"{folder}{INFO_PATH}" in present)
    if _OF_A_SET.fullmatch(name) or any(_is_set("lerobot", name.removeprefix(folder)) for folder in sets):
        return "it lies where a LeRobot set's files do, but the set's meta/info.json or its data is missing"
    if name.lower().endswith(TABLE_SUFFIXES):
        return "the same table lies beside it in another format, and is read instead"
    return why_unused(name)


def why_unused(name: str) -> str:
    if name.lower().endswith(PICKLE_SUFFIXES):
        return (
            "it is a pickle, which can run any code as it is loaded, so bagmill never opens one. "
            "Save its arrays as HDF5 or NPZ"
        )
    if name.lower().endswith(_PICTURES):
        return "it is a picture or video that belongs to no episode"
    return "bagmill reads no file with its suffix"


def _is_our_split(name: str, present: Container[str]) -> bool:
    return bool((split := _OUR_SPLIT.fullmatch(name)) and f"{split[1]}bagmill.json" in present)


def _is_set(layout: str, name: str) -> bool:
    return name.startswith(("data/", "meta/", "videos/", "images/")) if layout == "lerobot" else ".tfrecord" in name


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _above(name: str) -> Iterator[str]:
    """The folders that hold a file, the nearest first."""
    while name:
        name = _folder(name.rstrip("/"))
        yield name


def _tables(names: list[str], present: set[str], source_name: str, bags: Container[str]) -> Iterator[Group]:
    tables = [name for name in names if name.lower().endswith(TABLE_SUFFIXES)]
    pictures = [name for name in names if name.lower().endswith(_PICTURES)] if tables else []
    series = Counter(re.sub(r"\d+$", "", stem(name)) for name in tables)
    beneath = Counter(folder for name in tables for folder in _above(name))
    with_pictures = {folder for name in pictures for folder in _above(name)}
    named_after = {start for name in pictures for start in _beginnings(name)}

    def owner(table: str) -> str:
        """The folder that is a table's episode, or else the table's stem."""
        if EPISODE.fullmatch(posixpath.basename(stem(table))):
            return stem(table)
        for folder in _above(table):
            if (folder.rstrip("/") or source_name) in bags:
                return stem(table)
            folder_name = posixpath.basename(folder.rstrip("/")) or source_name
            # A day's folder is a number too, and holds numbered episodes.
            if EPISODE.fullmatch(folder_name) and (
                not folder_name[0].isdigit() or series[re.sub(r"\d+$", "", stem(table))] == 1
            ):
                return folder
        is_alone = beneath[_folder(table)] == 1 and _folder(table) in with_pictures and stem(table) not in named_after
        return _folder(table) if is_alone else stem(table)

    episodes = defaultdict(list)
    for name in tables:
        episodes[owner(name)].append(name)
    for name in pictures:
        if (
            key := next((start for start in (*_beginnings(name), *_above(name)) if start in episodes), None)
        ) is not None:
            episodes[key].append(name)
    for key, files in episodes.items():
        folder = _folder(key)
        if key != folder:
            # One table saved in two ways is one episode, and text is the less exact.
            kept = min((file for file in files if not file.lower().endswith(_PICTURES)), key=_exactness)
            files = [kept, *(file for file in files if file.lower().endswith(_PICTURES))]
        beside = [above + name for above in [*_above(files[0])][::-1] for name in METADATA_NAMES]
        yield Group(
            "tables",
            key.rstrip("/") if key == folder else files[0],
            folder,
            [file.removeprefix(folder) for file in files],
            tuple(file for file in beside if file in present),
        )


def _exactness(name: str) -> tuple[bool, str]:
    return name.lower().endswith(".csv"), name


def _beginnings(name: str) -> list[str]:
    """What a picture may be named after: episode_1 for episode_1_top.mp4 or episode_1/top/0.png."""
    return [name[: match.start()] for match in re.finditer(r"(?<=[^/])[-_./]", name)][::-1]
