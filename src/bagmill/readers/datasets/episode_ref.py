"""Which episode of a set a capture is, and what the set's metadata says of it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

# Hidden names are never listed, so no file of a set has this one.
EXCERPT_FILE = ".episode.json"
HDF5_SUFFIXES = (".h5", ".hdf5")
TABLE_SUFFIXES = (".parquet", ".csv", ".npz")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi")


@dataclass(frozen=True)
class EpisodeRef:
    """It is archived in place of the set's metadata, which changes whenever the set grows."""

    layout: str  # lerobot, rlds, hdf5 or tables
    key: str  # its name within the set
    files: list[str]  # under the set's folder
    where: dict[str, Any] = field(default_factory=dict)  # how to find and read it in those files
    labels: dict[str, Any] = field(default_factory=dict)
    fps: float | None = None
    is_whole: bool = True
    problem: str | None = None

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), default=str).encode()


class EpisodeFiles(list[Path]):
    """An episode's files in its source, where no file holds its excerpt."""

    def __init__(self, folder: Path, ref: EpisodeRef) -> None:
        super().__init__(folder / name for name in ref.files)
        self.folder, self.ref = folder, ref


class InPlace(tuple[str, ...]):
    """The paths of an episode that was left in its set. They carry its excerpt, since no archived file does."""

    files: EpisodeFiles

    @classmethod
    def of(cls, folder: Path, ref: dict[str, Any]) -> "InPlace":
        files = EpisodeFiles(folder, EpisodeRef(**ref))
        paths = cls(map(str, files))
        paths.files = files
        return paths


def holds_arrays(paths: Sequence[Path]) -> bool:
    suffixes = (EXCERPT_FILE, *HDF5_SUFFIXES, *TABLE_SUFFIXES)
    return isinstance(paths, EpisodeFiles) or (bool(paths) and paths[0].name.lower().endswith(suffixes))


def described(paths: Sequence[Path]) -> EpisodeFiles:
    """From an archived excerpt, or from one file that is an episode by itself."""
    if isinstance(paths, EpisodeFiles):
        return paths
    first = paths[0]
    if first.name == EXCERPT_FILE:
        return EpisodeFiles(first.parent, EpisodeRef(**json.loads(first.read_bytes())))
    layout = "hdf5" if first.name.lower().endswith(HDF5_SUFFIXES) else "tables"
    return EpisodeFiles(first.parent, EpisodeRef(layout, "", [first.name]))
