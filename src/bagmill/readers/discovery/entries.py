"""The captures and label files that the listing of a source gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bagmill.formats.hdf5.names import TRAJECTORY
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.datasets.listing import SET_MARK, ArrayListing, InSet, Note
from bagmill.readers.discovery.leftovers import leftovers
from bagmill.readers.files import AnyFile, file_state
from bagmill.readers.names import (
    file_stem,
    part_stems,
    printable,
    stem,
)
from bagmill.remote.files import RemoteFile
from bagmill.remote.urls import is_url


@dataclass(frozen=True, slots=True)
class SourceEntry:
    """A recording or a label file as it lies in a source."""

    name: str  # its path under the source: that of its folder, or of its first file
    paths: tuple[str, ...]
    signature: str  # changes when any of its files does
    modified_s: float
    size: int
    in_set: InSet | None = None

    @property
    def stem(self) -> str:
        return stem(self.name)

    @property
    def stems(self) -> list[str]:
        """The names that a capture's label files may have: the capture's, a part's, or what the parts' names share.

        A name's suffix may be left off or not, as in a.json and a.mcap.json.
        """
        if self.in_set:
            return self.in_set.stems(self.name)
        if len(self.paths) == 1:
            return [file_stem(self.name), self.name]
        parts = part_stems(self.name, (path.rpartition("/")[2] for path in self.paths))
        if parts[0] != self.stem:
            shared = [f"{self.name}/{self.name.rpartition('/')[2]}"]
        else:
            shared = [self.stem.removesuffix("_0")] if len(parts) > 1 else []
        folder = parts[0][: parts[0].rfind("/") + 1]
        files = (folder + printable(path.rpartition("/")[2]) for path in self.paths)
        return list(dict.fromkeys([self.stem, self.name, *shared, *parts, *files]))

    @property
    def is_remote(self) -> bool:
        """Whether the entry is fetched file by file. An episode of a remote set is read through its set instead."""
        return is_url(self.paths[0]) and not self.in_set

    @property
    def remote_files(self) -> list[RemoteFile]:
        return [
            RemoteFile.of(url, signature) for url, signature in zip(self.paths, self.signature.split(), strict=True)
        ]

    @property
    def files(self) -> ReaderInput:
        if self.is_remote:
            return self.remote_files
        return self.in_set.files(self.name) if self.in_set else [Path(path) for path in self.paths]

    def has(self, signature: str) -> bool:
        """Whether the entry's files match an earlier signature. Changes to the rest of its set do not count."""
        return signature == self.signature or signature.partition(SET_MARK)[0] == self.signature.partition(SET_MARK)[0]

    def is_unchanged(self) -> bool:
        if self.in_set:
            return self.has(self.in_set.signature(self.in_set.files(self.name).ref))
        return entry_of(self.name, self.paths).signature == self.signature


@dataclass
class Listing:
    captures: list[SourceEntry] = field(default_factory=list)
    sidecars: list[SourceEntry] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # by name, why a file cannot be fetched from its server
    ignored: dict[str, str] = field(default_factory=dict)  # by name, why a file is no capture or part of one
    unopened: list[SourceEntry] = field(default_factory=list)  # files on a server that the robot's patterns leave out
    metadata: set[str] = field(default_factory=set)  # the names of the label files that describe a set or tables
    notes: dict[str, Note] = field(default_factory=dict)

    def add_arrays(self, arrays: ArrayListing, names: list[str]) -> None:
        """Add the episodes that are no bags. `names` are all the files under the source."""
        self.captures += [SourceEntry(*listed) for listed in arrays.episodes]
        self.unopened += [SourceEntry(*listed) for listed in arrays.unopened]
        self.errors += arrays.problems
        self.ignored |= leftovers(names, arrays.grouped) | arrays.ignored
        self.metadata |= arrays.metadata
        self.notes = arrays.notes
        # ManiSkill's JSON is a part of its HDF5 file, and no label file.
        sets = (listed.in_set for listed in arrays.episodes if listed.name.rpartition("/")[2].startswith(TRAJECTORY))
        parts = {f"{stem(in_set.set_name)}.json" for in_set in sets if in_set and in_set.group.layout == "hdf5"}
        if parts := parts | arrays.parts:
            self.sidecars = [entry for entry in self.sidecars if entry.name not in parts]


def joined(name: str, files: list[SourceEntry]) -> SourceEntry:
    paths, signature = (
        tuple(path for entry in files for path in entry.paths),
        " ".join(entry.signature for entry in files),
    )
    return SourceEntry(
        name, paths, signature, max(entry.modified_s for entry in files), sum(entry.size for entry in files)
    )


def entry_of(name: str, files: Sequence[AnyFile | str]) -> SourceEntry:
    states = [file_state(file) for file in files]
    signature, arrived_ns = " ".join(state.signature for state in states), max(state.arrived_ns for state in states)
    size = sum(state.size for state in states)
    return SourceEntry(printable(name), tuple(map(str, files)), signature, arrived_ns / 1e9, size)
