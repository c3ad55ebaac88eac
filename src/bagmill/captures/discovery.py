"""Finds the captures in a robot's folder, without opening any."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from bagmill.captures import rosbag2

SUFFIXES = (".mcap", ".bag", ".bag.active")
SIDECAR_SUFFIXES = (".json", ".yaml", ".yml")
_UNREADABLE_SUFFIXES = (".db3", ".db3.zstd", ".mcap.zstd")
_SUFFIX = re.compile(r"\.(mcap|bag|bag\.active|json|ya?ml)$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Found:
    """A recording or a label file as it lies in a source."""

    name: str  # its path under the source
    paths: tuple[str, ...]
    signature: str  # changes when any of its files does
    modified_s: float
    size: int

    @property
    def stem(self) -> str:
        return stem(self.name)

    @property
    def stems(self) -> list[str]:
        """What its label files may be called: for a folder, beside it, or inside it after it or a part."""
        if len(self.paths) == 1:
            return [self.stem]
        inside = [self.name.rpartition("/")[2], *(stem(Path(path).name) for path in self.paths[:-1])]
        return [self.stem, *(f"{self.name}/{each}" for each in inside)]

    @property
    def files(self) -> list[Path]:
        return [Path(path) for path in self.paths]

    def is_unchanged(self) -> bool:
        return _found(self.name, list(self.paths)).signature == self.signature


@dataclass
class Listing:
    captures: list[Found] = field(default_factory=list)
    sidecars: list[Found] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def stem(name: str) -> str:
    return _SUFFIX.sub("", name)


def natural_order(name: str) -> list[str | int]:
    """A sort key under which part_2 comes before part_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def list_source(source: Path, skip: Path | None = None) -> Listing:
    """List a folder and those below it, or one capture. Hidden names are the temporary files of copying tools."""
    listing = Listing()
    if source.is_file():
        beside = [f"{stem(source.name)}{suffix}" for suffix in SIDECAR_SUFFIXES]
        _add_files(listing, str(source.parent), "", [source.name, *beside])
        return listing
    visited = {os.path.realpath(skip)} if skip else set()

    def note(error: OSError) -> None:
        listing.errors.append(f"{error.filename} cannot be listed ({error.strerror})")

    for folder, folders, files in os.walk(source, onerror=note, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted((name for name in folders if not name.startswith(".")), key=natural_order)
        under = Path(folder).relative_to(source).as_posix()
        names = sorted((name for name in files if not name.startswith(".")), key=natural_order)
        try:
            names = _take_rosbag2(listing, folder, source.name if under == "." else under, names)
        except OSError as error:
            note(error)
            continue
        _add_files(listing, folder, "" if under == "." else f"{under}/", names)
    return listing


def _take_rosbag2(listing: Listing, folder: str, name: str, files: list[str]) -> list[str]:
    """A rosbag2 folder is one capture, however many parts it has. Returns the files that are not part of it."""
    parts = [file for file in files if file.lower().endswith(".mcap")]
    if not parts or rosbag2.METADATA_FILE not in files or not rosbag2.is_metadata(Path(folder, rosbag2.METADATA_FILE)):
        return files
    taken = [*parts, rosbag2.METADATA_FILE]
    listing.captures.append(_found(name, [f"{folder}/{file}" for file in taken]))
    return [file for file in files if file not in taken]


def _add_files(listing: Listing, folder: str, prefix: str, files: list[str]) -> None:
    for file in files:
        lower = file.lower()
        if lower.endswith(_UNREADABLE_SUFFIXES):
            listing.unsupported.append(_printable(prefix + file))
        elif lower.endswith(SUFFIXES + SIDECAR_SUFFIXES) and os.path.isfile(path := f"{folder}/{file}"):  # noqa: PTH113
            kind = listing.captures if lower.endswith(SUFFIXES) else listing.sidecars
            try:
                kind.append(_found(prefix + file, [path]))
            except FileNotFoundError:
                continue  # renamed since the folder was listed; the next look finds it


def _found(name: str, paths: list[str]) -> Found:
    stats = [os.stat(path) for path in paths]  # noqa: PTH116
    signature = " ".join(f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}" for stat in stats)
    # A robot whose clock runs ahead dates its files in the future; they arrived no later than their ctime.
    modified = max(min(stat.st_mtime, stat.st_ctime) for stat in stats)
    return Found(_printable(name), tuple(paths), signature, modified, sum(stat.st_size for stat in stats))


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
