"""Copies each new capture into the archive once, and writes its record."""

import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path

from bagmill.errors import explain
from bagmill.ingest.capture_index import CaptureIndex, grouped
from bagmill.ingest.copying import (
    CopyResult,
    copy_capture,
    download_capture,
    hash_remote_capture,
    known_by_bytes,
    with_splits,
)
from bagmill.ingest.copying_arrays import copy_set_episode
from bagmill.ingest.probes import keep_probes
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan
from bagmill.ingest.supersede import Superseder
from bagmill.progress import Progress
from bagmill.project.load import Project
from bagmill.project.settings import Cluster
from bagmill.readers.datasets.registry import plugin_for
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.files import file_state
from bagmill.remote.server import UnreachableError
from bagmill.store.damage import RAW, mark_damage, marked_damage
from bagmill.store.files import Checksum, move_into_place
from bagmill.store.records import ID_LENGTH, Capture, CaptureFile, now
from bagmill.store.store import Store
from bagmill.workers.contract import Task, Workers

_STARTED_EARLY = 16


@dataclass(frozen=True)
class Archived:
    index: CaptureIndex  # with the new records, and scans in which the archived entries are `known`
    count: int  # of new captures
    just_hashed: frozenset[str]
    failures: Mapping[str, str]
    unreachable: Mapping[str, str]
    try_again: bool


class Ingester:
    """Scans the sources when it is made. `archive_new_captures` then takes what the scan found, once."""

    def __init__(self, project: Project, store: Store, workers: Workers) -> None:
        self._project, self._store, self._workers = project, store, workers
        self.scan_cache = ScanCache.read(store)
        index = CaptureIndex.read(project, store).scan_sources(self.scan_cache)
        # It grows with each capture, so that the next one can be compared with those before it.
        captures = index.records.captures
        self._in_sources = {captures[key].id if key in captures else key: at for key, at in index.in_sources.items()}
        self._index, self._records = replace(index, scans=(), in_sources=self._in_sources), index.records
        self._superseder = Superseder(self._index)
        self._damaged = set(marked_damage(store).get(RAW, ()))
        self._arrival = max((capture.arrival for capture in self._records.captures.values()), default=0) + 1
        self._earlier = list(self._records.captures.values())
        self._scans = [self._checked_against_records(scan) for scan in index.scans]
        self._started: dict[tuple[str, str], Task] = {}  # by robot and name
        self._just_hashed = set[str]()

    @cached_property
    def _by_name(self) -> dict[str, list[Capture]]:
        return grouped(self._earlier, lambda capture: [capture.name])

    @cached_property
    def _by_size(self) -> dict[int, list[Capture]]:
        return grouped(self._earlier, lambda capture: [capture.size])

    def start_copying(self) -> None:
        """Set the workers going on the first captures, while the caller does something else."""
        new = [(scan.robot, entry) for scan in self._scans for entry in scan.new]
        if new:
            first = list(islice(((robot, entry) for robot, entry in new if not entry.in_set), _STARTED_EARLY))
            tasks = self._workers.begin([self._copy_task(robot, entry) for robot, entry in first])
            self._started = {(robot, entry.name): task for (robot, entry), task in zip(first, tasks, strict=True)}

    def archive_new_captures(self, progress: Progress) -> Archived:
        new = [(scan.robot, entry) for scan in self._scans for entry in scan.new]
        known = {scan.robot: list(scan.known) for scan in self._scans}
        changing, failures, unreachable = defaultdict[str, list[SourceEntry]](list), {}, {}
        with progress("Archiving", len(new)) as advance:
            for (robot, entry), copied in self._workers.in_order((pair, self._copy_task(*pair)) for pair in new):
                try:
                    if capture_id := self._receive(robot, entry, copied):
                        known[robot].append((entry, capture_id))
                    else:
                        changing[robot].append(entry)
                except UnreachableError as error:
                    unreachable[robot] = explain(error)
                except Exception as error:
                    failures[f"{robot}/{entry.name}"] = f"it cannot be archived: {explain(error)}"
                if isinstance(copied, CopyResult) and copied.copy:
                    shutil.rmtree(copied.copy, ignore_errors=True)
                advance(1)
        scans = [_after_archiving(scan, known[scan.robot], changing.get(scan.robot, [])) for scan in self._scans]
        self._in_sources.update({capture_id: entry for scan in scans for entry, capture_id in scan.known})
        count, try_again = len(self._records.captures) - len(self._earlier), bool(changing or failures or unreachable)
        index = replace(self._index, scans=scans)
        return Archived(index, count, frozenset(self._just_hashed), failures, unreachable, try_again)

    def _checked_against_records(self, scan: SourceScan) -> SourceScan:
        """A killed run saved no scan cache, but left records. And a known capture may lack a sound copy."""
        known, new, records = [], [], self._records
        # One listing vouches for most copies, and any other is looked for singly.
        listed = _folders_in(self._store.raw, scan.robot) - {f"{scan.robot}/{damaged}" for damaged in self._damaged}
        for entry, capture_id in chain(
            scan.known, ((entry, self._recorded_id(scan.robot, entry)) for entry in scan.new)
        ):
            capture = records.captures.get(capture_id)
            if capture and (capture.archive in listed or not self._lacks_copy(capture, scan.robot)):
                known.append((entry, capture.id))
            elif capture_id in records.forgotten:
                known.append((entry, capture_id))
            else:
                new.append(entry)
        # A set's known episodes go first, so that a new episode with the same rows is not mistaken for one of them.
        new.sort(key=lambda entry: not (entry.in_set and entry.name in self._by_name))
        return replace(scan, known=known, new=new)

    def _recorded_id(self, robot: str, entry: SourceEntry) -> str:
        namesakes = reversed(self._by_name.get(entry.name, []))
        return next((old.id for old in namesakes if (old.robot, old.signature) == (robot, entry.signature)), "")

    def _copies(self, robot: str) -> bool:
        return self._project.settings.robots[robot].archive == "copy"

    def _lacks_copy(self, capture: Capture, robot: str) -> bool:
        return self._copies(robot) and not self._has_copy(capture)

    def _has_copy(self, capture: Capture) -> bool:
        return capture.id not in self._damaged and os.path.isdir(self._index.archive_folder(capture))  # noqa: PTH112

    def _copy_task(self, robot: str, entry: SourceEntry) -> Task:
        """The task that hashes an entry, and copies it into the scratch folder unless it is archived in place."""
        if started := self._started.pop((robot, entry.name), None):
            return started
        scratch, copies = self._store.scratch, self._copies(robot)
        if entry.is_remote and copies:
            return partial(download_capture, entry, scratch, self._archived_parts(robot, entry))
        if entry.is_remote:
            return partial(hash_remote_capture, entry, scratch)
        if entry.in_set:
            known = frozenset(old.sha256 for old in self._by_name.get(entry.name, ()) if self._has_copy(old))
            with suppress(FileNotFoundError):  # the worker finds the same, and the episode waits
                entry = replace(entry, in_set=entry.in_set.opened(entry.in_set.files(entry.name).ref))
            return partial(copy_set_episode, entry, scratch, known, copies=copies)
        # Hashing first spares the copy where a file was only renamed or touched.
        same_size = self._by_size.get(entry.size, [])[-100:]
        lookalikes = frozenset(old.sha256 for old in same_size if not self._lacks_copy(old, robot))
        return partial(copy_capture, entry, scratch if copies else None, lookalikes)

    def _archived_parts(self, robot: str, entry: SourceEntry) -> dict[str, tuple[Path, Checksum]]:
        """The entry's files that an earlier form of it had already, and that need no second download."""
        listed = {file.name: file for file in entry.remote_files}
        names = entry.name, f"{entry.name}/{next(iter(listed))}"
        return {
            file.name: (Path(self._index.archive_folder(old), file.name), Checksum(file.size, file.sha256))
            for name in names
            for old in self._by_name.get(name, ())
            if old.robot == robot and len(signatures := old.signature.split()) == len(old.files)
            for file, signature in zip(old.files, signatures, strict=True)
            if file.name in listed and file_state(listed[file.name]).signature == signature
        }

    def _receive(self, robot: str, entry: SourceEntry, copied: CopyResult | Exception | None) -> str | None:
        """The capture's ID, or None if its files are still changing."""
        if isinstance(copied, FileNotFoundError):
            if isinstance(self._project.settings.workers, Cluster) and all(map(os.path.exists, entry.paths)):
                remedy = "Mount the robot's source on the workers, at the same path"
                raise OSError(f"its worker cannot see {entry.paths[0]}. {remedy}")
            return None
        if isinstance(copied, Exception):
            raise copied
        return self._record(robot, entry, copied) if copied else None

    def _record(self, robot: str, entry: SourceEntry, copied: CopyResult) -> str:
        if len(copied.files) == 1 and not entry.in_set and plugin_for(entry.name, self._index.readers):
            copied = known_by_bytes(copied, entry)
        has_splits = copied.copy and not copied.arrays and len(copied.files) > 1
        if has_splits and (removed := self._superseder.removed_splits(self._new_capture(robot, entry, copied))):
            copied = with_splits(copied, removed)
        known = self._records.captures.get(copied.sha256[:ID_LENGTH])
        capture = known or self._new_capture(robot, entry, copied)
        if not known:
            paths = [copied.copy / file.name for file in copied.files] if copied.copy else entry.files
            if forgotten_id := self._superseder.forgotten_as(capture, paths):
                return forgotten_id
            capture = self._superseder.with_relatives(capture, paths)
        if copied.copy and not (known and self._has_copy(known)):
            self._move_into_archive(capture, copied.copy, copied.files)
        self._in_sources[capture.id] = entry
        if not known:
            if copied.probes:
                keep_probes(self._store, capture.id, copied.probes)
            self._records.add_capture(capture)
            self._superseder.add(capture)
        return capture.id

    def _move_into_archive(self, capture: Capture, copy: Path, files: tuple[CaptureFile, ...]) -> None:
        if [file.sha256 for file in capture.files] == [file.sha256 for file in files]:
            for recorded, copied in zip(capture.files, files, strict=True):
                (copy / copied.name).replace(copy / recorded.name)
        else:
            # An episode of a set is known by its rows, and the file that it shares may have grown since.
            # The record goes first: after a kill in between, the next run finds no sound copy, and takes it again.
            self._records.amend(capture, files=files)
        folder = Path(self._index.archive_folder(capture))
        if folder.exists():  # damaged, or left without a record by a killed run
            folder.replace(self._store.scratch / uuid.uuid4().hex)
        move_into_place(copy, folder)
        if capture.id in self._damaged:
            self._damaged.remove(capture.id)
            mark_damage(self._store, marked_damage(self._store) | {RAW: sorted(self._damaged)})
        self._just_hashed.add(capture.id)

    def _new_capture(self, robot: str, entry: SourceEntry, copied: CopyResult) -> Capture:
        return Capture(
            sha256=copied.sha256,
            robot=robot,
            name=entry.name,
            files=copied.files,
            archive=f"{robot}/{copied.sha256[:ID_LENGTH]}" if copied.copy else None,
            arrival=self._arrival,
            archived_at=now(),
            signature=entry.signature,
            start_ns=copied.start_ns,
            closed=copied.closed,
            beginning=asdict(copied.prefix_digest) if copied.prefix_digest else None,
            arrays=copied.arrays,
        )


def _folders_in(raw: Path, robot: str) -> set[str]:
    with suppress(OSError), os.scandir(raw / robot) as entries:
        return {f"{robot}/{entry.name}" for entry in entries if entry.is_dir()}
    return set()


def _after_archiving(scan: SourceScan, known: list[tuple[SourceEntry, str]], changing: list[SourceEntry]) -> SourceScan:
    archived = {entry.name for entry, _ in known[len(scan.known) :]}
    new = [entry for entry in scan.new if entry.name not in archived]
    return replace(scan, known=known, new=new, waiting=[*scan.waiting, *changing])
