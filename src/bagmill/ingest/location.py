"""Where a capture's files are: in the archive, in a robot's folder, inside a set, or on a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bagmill.ingest.copying import ChangedError
from bagmill.readers.datasets.episode_ref import EpisodeFiles, EpisodeRef, ReaderInput
from bagmill.readers.discovery.entries import SourceEntry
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

    @classmethod
    def in_source(cls, capture: Capture, entry: SourceEntry, scratch: Path) -> "CaptureLocation":
        if entry.in_set:
            if not (ref := (capture.arrays or {}).get("excerpt")):
                return NOWHERE
            episode = EpisodeFiles(entry.in_set.folder, EpisodeRef(**ref))
            return cls(tuple(map(str, episode.paths)), in_set=episode)
        if entry.is_remote:
            return cls(
                entry.paths, download=Download(entry.remote_files, [file[1:] for file in capture.files], scratch)
            )
        return cls(entry.paths)

    def __bool__(self) -> bool:
        return bool(self.paths)

    def unfetched(self) -> ReaderInput:
        """The files where they lie. A reader asks a server only for the bytes that it reads."""
        return self.download.files if self.download else self.in_set or [Path(path) for path in self.paths]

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
            yield paths


NOWHERE = CaptureLocation()
