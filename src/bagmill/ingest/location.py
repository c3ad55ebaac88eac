"""Where a capture's files are: in the archive, in a robot's folder, inside a set, or on a server."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from bagmill.ingest.copying import ChangedError
from bagmill.plugins.plugin import Plugin
from bagmill.readers.datasets.episode_ref import EpisodeFiles, EpisodeRef, ReaderInput
from bagmill.readers.datasets.registry import read_by
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.files import AnyFile
from bagmill.readers.messages.joined import JoinedBags
from bagmill.remote.cache import Checksums, fetched
from bagmill.remote.files import RemoteFile
from bagmill.store.records import Capture


class Download(NamedTuple):
    """What a task needs to fetch a capture from its server, and to check it."""

    files: list[RemoteFile]
    checksums: Checksums
    scratch: Path


@dataclass(frozen=True, slots=True)
class CaptureLocation:
    """False if the capture is neither in the archive nor in its source."""

    paths: tuple[str, ...] = ()  # or URLs; as text, since a run holds these for every capture
    in_set: EpisodeFiles | None = None  # for an episode that was left in its set
    download: Download | None = None  # for a capture that was left on its server
    plugin: Plugin | None = None  # for a file that a reader plug-in takes
    bag_sizes: tuple[int, ...] = ()  # for bags that are joined, how many of the paths each has

    @classmethod
    def of_joined(cls, bags: Sequence["CaptureLocation"]) -> "CaptureLocation":
        if not all(bag and not bag.download for bag in bags):
            return NOWHERE
        return cls(tuple(path for bag in bags for path in bag.paths), bag_sizes=tuple(len(bag.paths) for bag in bags))

    @classmethod
    def in_source(cls, capture: Capture, entry: SourceEntry, scratch: Path, plugin: Plugin | None) -> "CaptureLocation":
        if entry.in_set:
            if not (ref := (capture.arrays or {}).get("excerpt")):
                return NOWHERE
            episode = EpisodeFiles(entry.in_set.folder, EpisodeRef(**ref))
            return cls(tuple(map(str, episode.paths)), in_set=episode)
        if entry.is_remote:
            return cls(
                entry.paths,
                download=Download(entry.remote_files, [file[1:] for file in capture.files], scratch),
                plugin=plugin,
            )
        return cls(entry.paths, plugin=plugin)

    def __bool__(self) -> bool:
        return bool(self.paths)

    def unfetched(self) -> ReaderInput:
        """The files where they lie. A reader asks a server only for the bytes that it reads."""
        return self.in_set or self._as_input(self.download.files if self.download else list(map(Path, self.paths)))

    def _as_input(self, files: Sequence[AnyFile]) -> ReaderInput:
        if self.bag_sizes:
            return JoinedBags([files[start:end] for start, end in pairwise([0, *accumulate(self.bag_sizes)])])
        return read_by(self.plugin, files[0]) if self.plugin else files

    @contextmanager
    def on_disk(self) -> Iterator[ReaderInput]:
        """The files on this machine. Those on a server are first fetched whole, and checked."""
        remedy = "Restore it, or `bagmill forget` it."
        if not self:
            raise ChangedError(f"its file has changed or is gone, or its source is away, and it has no copy. {remedy}")
        if not self.download:
            yield self.unfetched()
            return
        with fetched(self.download.files, self.download.scratch) as (paths, checksums):
            if checksums != self.download.checksums:
                raise ChangedError(f"{self.paths[0]} no longer matches its recorded hash. {remedy}")
            yield self._as_input(paths)


NOWHERE = CaptureLocation()
