"""Groups the files of one folder into bags. Only numbered files that were not seen before are opened."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from bagmill.readers.datasets.episode_ref import files_in
from bagmill.readers.discovery.entries import Listing, SourceEntry, joined
from bagmill.readers.discovery.leftovers import UNPACKED
from bagmill.readers.discovery.splits import continues
from bagmill.readers.files import file_state
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.messages.containers.parts import RecordingPart
from bagmill.readers.names import (
    LOG_SUFFIX,
    NO_PLAIN_FILE,
    ROSBAG2_SUFFIXES,
    SIDECAR_SUFFIXES,
    SUFFIXES,
    Split,
    printable,
    split_of,
    stem,
    storage,
)


@dataclass(frozen=True)
class BagFolder:
    """Groups one folder's files into captures. A server's folder overrides `entry`, `has_metadata` and `is_wanted`."""

    path: str
    name: str
    prefix: str  # of the names of its files
    known: Callable[[str], str | None]  # a name's signature in an earlier listing

    def entry(self, file: str) -> SourceEntry | None:
        try:
            state = file_state(path := f"{self.path}/{file}")
        except OSError:
            return None  # a link to nothing, or renamed since the folder was listed; the next listing finds it
        name = printable(self.prefix + file)
        return (
            SourceEntry(name, (path,), state.signature, state.arrived_ns / 1e9, state.size) if state.is_plain else None
        )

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
                joined(self.name, [*map(parts.pop, bag_parts), sidecars.pop(rosbag2.METADATA_FILE)])
            )
        series: dict[object, list[tuple[Split, SourceEntry]]] = defaultdict(list)
        captures: list[SourceEntry] = []
        for file, entry in parts.items():
            if split := split_of(file):
                series[split.prefix, split.storage].append((split, entry))
            else:
                (captures if self.is_wanted([entry]) else listing.unopened).append(entry)
        for members in series.values():
            members.sort(key=lambda member: member[0])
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
                entries[file] = joined(entry.name, [entry, log]) if log and log.size else entry
            else:
                listing.ignored[printable(self.prefix + file)] = NO_PLAIN_FILE
        return entries

    def _rosbag2_parts(self, files: dict[str, SourceEntry], metadata: SourceEntry) -> list[str]:
        """The files that belong to the folder's metadata.yaml, whose list of them may be wrong."""
        parts = [file for file in files if file.lower().endswith(ROSBAG2_SUFFIXES)]
        if parts and self.known(self.name) == joined("", [*(files[part] for part in parts), metadata]).signature:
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
        return group[0] if len(group) == 1 else joined(self.joined_name(group[0]), group)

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
