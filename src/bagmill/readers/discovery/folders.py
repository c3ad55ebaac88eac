"""Finds the captures in a robot's folder. Only numbered files that were not seen before are opened."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.datasets.listing import FIRST_LOOK, SET_MARK, Arrays, Earlier, InSet, Note, list_arrays
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.discovery.leftovers import HIDDEN, LISTED_TWICE, NO_PLAIN_FILE, OUR_OWN, UNPACKED, leftovers
from bagmill.readers.discovery.splits import continues
from bagmill.readers.files import AnyFile, state_of
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.messages.containers.parts import RecordingPart
from bagmill.readers.names import (
    LOG_SUFFIX,
    ROSBAG2_SUFFIXES,
    SIDECAR_SUFFIXES,
    SUFFIXES,
    Split,
    folded,
    natural_order,
    part_stems,
    printable,
    split_of,
    stem,
    storage,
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
            return [self.stem, self.name]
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
        return signature.partition(SET_MARK)[0] == self.signature.partition(SET_MARK)[0]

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

    def add_arrays(self, arrays: Arrays, names: list[str]) -> None:
        """Add the episodes that are no bags. `names` are all the files under the source."""
        self.captures += [SourceEntry(*listed) for listed in arrays.episodes]
        self.unopened += [SourceEntry(*listed) for listed in arrays.unopened]
        self.errors += arrays.problems
        self.ignored |= leftovers(names, arrays.grouped) | arrays.ignored
        self.metadata |= arrays.metadata
        self.notes = arrays.notes
        # ManiSkill's JSON is a part of its HDF5 file, and no label file.
        sets = (listed.in_set for listed in arrays.episodes if listed.name.rpartition("/")[2].startswith("traj_"))
        if parts := {f"{stem(in_set.set_name)}.json" for in_set in sets if in_set and in_set.group.layout == "hdf5"}:
            self.sidecars = [entry for entry in self.sidecars if entry.name not in parts]


def list_source(
    source: Path, skip: Path | None = None, earlier: Earlier = FIRST_LOOK, wanted: Wanted = ANYTHING
) -> Listing:
    """List a folder with its subfolders, or one capture. Unchanged files are grouped as they were `earlier`."""
    listing = Listing()
    if source.is_file():
        names = with_companions(source.name, _names_in(source.parent))
        Folder(str(source.parent), "", "", lambda _: None).add_to(listing, names)
        listing.add_arrays(list_arrays(source.parent, names, (), earlier, wanted), names)
        return listing
    visited = {os.path.realpath(skip): OUR_OWN} if skip else {}
    all_files: list[str] = []

    def note(error: OSError) -> None:
        listing.errors.append(f"{error.filename or source} cannot be listed ({error.strerror or error})")

    for folder, folders, files in os.walk(source, onerror=note, followlinks=True):
        under = Path(folder).relative_to(source).as_posix()
        name, prefix = (source.absolute().name, "") if under == "." else (under, f"{under}/")
        if (real := os.path.realpath(folder)) in visited:
            listing.ignored[printable(f"{name}/")] = visited[real]
            folders.clear()
            continue
        visited[real] = LISTED_TWICE
        hidden = [f"{child}/" for child in folders if child.startswith(".")] + [
            child for child in files if child[0] == "."
        ]
        listing.ignored |= {printable(prefix + child): HIDDEN for child in hidden}
        folders[:] = sorted((name for name in folders if not name.startswith(".")), key=natural_order)
        names = sorted((name for name in files if not name.startswith(".")), key=natural_order)
        all_files += [prefix + child for child in names]
        try:
            Folder(folder, printable(name), prefix, earlier.signatures.get).add_to(listing, names)
        except OSError as error:
            note(error)
    bags = {entry.name for entry in listing.captures}
    listing.add_arrays(list_arrays(source, all_files, bags, earlier, wanted), all_files)
    return listing


def with_companions(capture: str, beside: Collection[str]) -> list[str]:
    """A source that is one file comes with its write-ahead log and its label files."""
    stems = {folded(capture), folded(stem(capture))}
    labels = (name for name in beside if name.lower().endswith(SIDECAR_SUFFIXES) and folded(stem(name)) in stems)
    return [capture, *(name for name in beside if name == capture + LOG_SUFFIX), *sorted(labels)]


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []


@dataclass(frozen=True)
class Folder:
    """Groups one folder's files into captures. A server's folder overrides `entry`, `has_metadata` and `is_wanted`."""

    path: str
    name: str
    prefix: str  # of the names of its files
    known: Callable[[str], str | None]  # a name's signature in an earlier listing

    def entry(self, file: str) -> SourceEntry | None:
        path = f"{self.path}/{file}"
        try:
            return entry_of(self.prefix + file, [path]) if os.path.isfile(path) else None  # noqa: PTH113
        except FileNotFoundError:
            return None  # renamed since the folder was listed; the next listing finds it

    @property
    def has_metadata(self) -> bool:
        return Path(self.path, rosbag2.METADATA_FILE).exists()

    def is_wanted(self, series: list[SourceEntry]) -> bool:
        return True

    def add_to(self, listing: Listing, files: list[str]) -> None:
        present = set(files)
        # While rosbag2 compresses a part, and after a user has unpacked one, it is there twice.
        bags = [file for file in files if file.lower().endswith(SUFFIXES)]
        packed = {file for file in bags if file.endswith(".zstd") and file[:-5] in present}
        listing.ignored |= {printable(self.prefix + file): UNPACKED for file in packed}
        parts = self._entries(listing, [file for file in bags if file not in packed], present)
        sidecars = self._entries(listing, [file for file in files if file.lower().endswith(SIDECAR_SUFFIXES)], set())
        if rosbag2.METADATA_FILE in sidecars and (
            bag_parts := self._rosbag2_parts(parts, sidecars[rosbag2.METADATA_FILE])
        ):
            listing.captures.append(
                _joined(self.name, [*map(parts.pop, bag_parts), sidecars.pop(rosbag2.METADATA_FILE)])
            )
        series: dict[object, list[tuple[Split | None, SourceEntry]]] = defaultdict(list)
        for file, entry in parts.items():
            split = split_of(file)
            series[(split.prefix, split.storage) if split else file].append((split, entry))
        captures: list[SourceEntry] = []
        for members in series.values():
            members.sort(key=lambda member: member[0] or ())
            if self.is_wanted(in_order := [entry for _, entry in members]):
                captures += self._recordings(in_order)
            else:
                listing.unopened += in_order
        order = {entry.paths[0]: number for number, entry in enumerate(parts.values())}
        listing.captures += sorted(captures, key=lambda entry: order[entry.paths[0]])
        listing.sidecars += sidecars.values()

    def _entries(self, listing: Listing, files: list[str], present: set[str]) -> dict[str, SourceEntry]:
        """The files that still exist, each with its write-ahead log. An empty log, as readers leave, does not count."""
        entries = {}
        for file in files:
            if entry := self.entry(file):
                log = self.entry(file + LOG_SUFFIX) if file + LOG_SUFFIX in present else None
                entries[file] = _joined(entry.name, [entry, log]) if log and log.size else entry
            else:
                listing.ignored[printable(self.prefix + file)] = NO_PLAIN_FILE
        return entries

    def _rosbag2_parts(self, files: dict[str, SourceEntry], metadata: SourceEntry) -> list[str]:
        """The files that belong to the folder's metadata.yaml, whose list of them may be wrong."""
        parts = [file for file in files if file.lower().endswith(ROSBAG2_SUFFIXES)]
        if parts and self.known(self.name) == _joined("", [*(files[part] for part in parts), metadata]).signature:
            return parts
        if not parts or (listed := _listed_parts(metadata)) is None:
            return []
        if len({_kind(part) for part in parts}) == 1:
            return parts
        # A converted or filtered copy beside the parts would double their messages.
        kinds = {_kind(name) for name in listed}
        return [part for part in parts if _kind(part) in kinds] or parts

    def _recordings(self, series: list[SourceEntry]) -> Iterator[SourceEntry]:
        """Group numbered files that share a prefix into recordings."""
        group: list[SourceEntry] = []
        position, last_was_known = 0, False
        while position < len(series):
            known = self._known_group(series, position)
            following = known or series[position : position + 1]
            if group and ((known and last_was_known) or not _continues(group[-1], following[0])):
                yield self._capture(group)
                group = []
            group += following
            position, last_was_known = position + len(following), bool(known)
        yield self._capture(group)

    def _known_group(self, series: list[SourceEntry], position: int) -> list[SourceEntry]:
        for name in (series[position].name, self.name):
            rest, end = f"{self.known(name)} ", position
            while end < len(series) and rest.startswith(f"{series[end].signature} "):
                rest, end = rest[len(series[end].signature) + 1 :], end + 1
            if not rest:
                return series[position:end]
        return []

    def _capture(self, group: list[SourceEntry]) -> SourceEntry:
        return group[0] if len(group) == 1 else _joined(self.joined_name(group[0]), group)

    def joined_name(self, first: SourceEntry) -> str:
        """The name of a split recording, which must stay the same once its metadata.yaml is there."""
        split = split_of(first.name.rpartition("/")[2])
        is_rosbag2 = split and split.number == 0 and split.is_named_for(self.name.rpartition("/")[2])
        return self.name if is_rosbag2 and not self.has_metadata else first.name


@lru_cache(maxsize=4096)
def _listed_parts(metadata: SourceEntry) -> list[str] | None:
    """The parts that a metadata.yaml lists, or None if rosbag2 did not write it."""
    return (
        rosbag2.read_metadata(*files_in(metadata.files)).parts
        if rosbag2.is_metadata(*files_in(metadata.files))
        else None
    )


def _kind(file: str) -> tuple[str, str]:
    return split.prefix if (split := split_of(file)) else stem(file), storage(file)


def _continues(before: SourceEntry, after: SourceEntry) -> bool:
    return continues(
        RecordingPart(*files_in(before.files)),
        RecordingPart(*files_in(after.files)),
        (before.signature, after.signature),
    )


def _joined(name: str, files: list[SourceEntry]) -> SourceEntry:
    paths, signature = (
        tuple(path for entry in files for path in entry.paths),
        " ".join(entry.signature for entry in files),
    )
    return SourceEntry(
        name, paths, signature, max(entry.modified_s for entry in files), sum(entry.size for entry in files)
    )


def entry_of(name: str, files: Sequence[AnyFile | str]) -> SourceEntry:
    states = [state_of(file) for file in files]
    signature, arrived_ns = " ".join(state.signature for state in states), max(state.arrived_ns for state in states)
    size = sum(state.size for state in states)
    return SourceEntry(printable(name), tuple(map(str, files)), signature, arrived_ns / 1e9, size)
