"""Which episode of a set a capture is, and what the set's metadata says of it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from bagmill.plugins.plugin import Plugin
from bagmill.project.layout import Layout
from bagmill.readers.files import AnyFile, AnyFolder

# No hidden file is listed but Zarr's, so no file of a set has this name.
REF_FILE = ".episode.json"
PLUGIN_LAYOUT = "plugin"  # one file that a reader plug-in takes
ALL_TASKS = "all_tasks"  # in `where`: a LeRobot set's whole list of tasks, if that is short
TREE_KINDS = ("hdf5", "zarr", "json")  # of the files of nested arrays, which a layout's description explains
HDF5_SUFFIXES = (".h5", ".hdf5")
ZARR_ZIP = ".zarr.zip"
ZARR_ROOTS = (".zgroup", "zarr.json")
ZARR_METADATA = (*ZARR_ROOTS, ".zarray", ".zattrs")
TABLE_SUFFIXES = (".parquet", ".csv", ".npz")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi")


@dataclass(frozen=True)
class EpisodeRef:
    """An episode's place in its set.

    This is archived in place of the set's metadata, which changes as the set grows.
    """

    layout: str  # lerobot, rlds, tables, plugin or a kind of tree
    key: str  # its name within the set
    files: list[str]  # under the set's folder
    where: dict[str, Any] = field(default_factory=dict)  # how to find and read it in those files
    labels: dict[str, Any] = field(default_factory=dict)
    fps: float | None = None
    is_whole: bool = True
    problem: str | None = None

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), default=str).encode()

    def own_bytes(self) -> bytes:
        """Without what changes when other episodes join the set."""
        return replace(self, where={name: value for name, value in self.where.items() if name != ALL_TASKS}).to_bytes()


@dataclass(frozen=True)
class EpisodeFiles:
    """An episode's reference, with the folder that holds its files."""

    folder: AnyFolder
    ref: EpisodeRef
    plugin: Plugin | None = None  # the reader plug-in that takes its file
    layouts: tuple[Layout, ...] = ()  # the user's descriptions, one of which may have listed it

    @property
    def paths(self) -> list[AnyFile]:
        return [self.folder / name for name in self.ref.files]


# A capture's files, or an episode in its source, where no file holds its reference.
ReaderInput = Sequence[AnyFile] | EpisodeFiles


def tree_name(file: str) -> str:
    """A tree's file, or for the file that marks a Zarr folder, that folder with its last slash."""
    folder, slash, name = file.rpartition("/")
    return folder + slash if name in ZARR_ROOTS else file


def files_in(capture: ReaderInput) -> Sequence[AnyFile]:
    return capture.paths if isinstance(capture, EpisodeFiles) else capture


def holds_arrays(paths: ReaderInput) -> bool:
    suffixes = (REF_FILE, *HDF5_SUFFIXES, *TABLE_SUFFIXES)
    return isinstance(paths, EpisodeFiles) or (bool(paths) and paths[0].name.lower().endswith(suffixes))


def described(paths: ReaderInput) -> EpisodeFiles:
    """The episode that an archived reference describes, or that one file is by itself."""
    if isinstance(paths, EpisodeFiles):
        return paths
    first = paths[0]
    if first.name == REF_FILE:
        with first.open("rb") as file:
            return EpisodeFiles(first.parent, EpisodeRef(**json.load(file)))
    layout = "hdf5" if first.name.lower().endswith(HDF5_SUFFIXES) else "tables"
    return EpisodeFiles(first.parent, EpisodeRef(layout, "", [first.name]))
