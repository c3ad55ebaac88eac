"""`bagmill verify`: checks every byte of the store against its hash."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from bagmill.catalog.tables import CHECKSUMS_FILE, NOT_WRITTEN, TABLES, known_checksums
from bagmill.errors import MissingExtraError, StoreError
from bagmill.formats.contract import REFUSALS
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.progress import Progress
from bagmill.project.load import Project
from bagmill.publish.upload import publisher_of, sent
from bagmill.remote.server import RemoteError
from bagmill.store import versions
from bagmill.store.damage import RAW, mark_damage, marked_damage
from bagmill.store.derived import RESULT_FILE
from bagmill.store.files import Checksum, checksums, read_sealed
from bagmill.store.inventory import kept_paths, last_inventory
from bagmill.store.records import Capture
from bagmill.store.store import Store
from bagmill.watch import forget_last_run
from bagmill.workers.contract import Workers

_RESTORE = "Restore it from a backup."
_BATCH_BYTES, _BYTES_FOR_OPENING = 16 << 20, 32 << 10
_REMADE = "The next run makes it again."


@dataclass(frozen=True)
class Fault:
    path: str
    problem: str
    remedy: str


@dataclass
class Verified:
    files: int = 0
    bytes: int = 0
    faults: list[Fault] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Expected:
    path: str
    sha256s: tuple[str, ...]
    remedy: str
    on_fault: Callable[[], object] = lambda: None


_Links = list[_Expected]  # the paths of one file


def verify_store(project: Project, store: Store, workers: Workers, progress: Progress) -> Verified:
    """Damaged derived results are thrown away, and other damage is noted, so that the next run mends what it can."""
    checker = _Checker(project, store, workers, progress)
    records = checker.records()
    checker.compare([*records, *checker.captures(), *checker.versions(), *checker.derived(), *checker.catalog()])
    checker.on_servers()
    checker.uploads()
    # Damage may have been taken for a capture's own failure.
    kinds = ("failures", REFUSALS) if checker.verified.faults else ()
    failures = [(kind, key) for kind in kinds for key in store.derived.keys(kind)]
    for kind, key in (*checker.spoiled, *failures):
        store.derived.discard(kind, key)
    mark_damage(store, checker.damage)
    if checker.verified.faults:
        forget_last_run(store)
    return checker.verified


class _Checker:
    def __init__(self, project: Project, store: Store, workers: Workers, progress: Progress) -> None:
        self._project, self._store, self._workers, self._progress = project, store, workers, progress
        self.verified = Verified()
        self.damage: dict[str, list[str]] = defaultdict(list)
        self.spoiled: set[tuple[str, str]] = set()
        self._remote: list[Capture] = []

    def _fault(self, path: Path | str, problem: str, remedy: str) -> None:
        self.verified.faults.append(Fault(str(path), problem, remedy))

    def _is_sealed(self, path: Path | str, remedy: str) -> bool:
        self.verified.files += 1
        try:
            read_sealed(path)
        except (OSError, StoreError) as error:
            self._fault(path, "is missing" if isinstance(error, FileNotFoundError) else "has changed", remedy)
            return False
        return True

    def records(self) -> list[_Expected]:
        store, present = self._store, kept_paths(self._store)
        calibrations = []
        for name in sorted(name for name in present if name.startswith("records/")):
            path, (*_, kind, file) = f"{store.root}/{name}", name.split("/")
            if kind in ("calibrations", "files") or file.endswith(".parquet"):
                calibrations.append(_Expected(path, (Path(file).stem,), _RESTORE))
                continue
            self._is_sealed(path, _RESTORE)
            if kind == "forgotten" and (store.records / "captures" / file).exists():
                self._fault(path, "tells of a `forget` that was cut short", f"Run `bagmill forget {Path(file).stem}`.")
        for cache in [*Path(store.derived.root).glob("[!.]*.json"), *store.catalog.glob("[!.]*.json")]:
            if not self._is_sealed(cache, _REMADE):
                cache.unlink()
        removed = {f"datasets/{path.parent.name}/{path.stem}" for path in store.records.glob("removed/*/*.json")}
        for name in sorted(last_inventory(store) - present - removed):
            self._fault(store.root / name, "is missing", f"{_RESTORE} If it was meant, delete catalog/inventory.json.")
        return calibrations

    @cached_property
    def _index(self) -> CaptureIndex:
        index = CaptureIndex.read(self._project, self._store)
        return index if all(capture.archive for capture in index.records.captures.values()) else index.scan_sources()

    def captures(self) -> Iterator[_Expected]:
        try:
            index = self._index
        except StoreError:
            return  # a record is damaged, which has been noted
        for capture in index.records.captures.values():
            folder = index.archive_folder(capture)
            if capture.archive or Path(folder).is_dir():
                paths = [f"{folder}/{file.name}" for file in capture.files]
                remedy = f"The next run copies it again if its robot still has it. Otherwise: {_RESTORE.lower()}"
            elif capture.id in index.successors:
                continue  # it grew in place into its successor
            elif (robot := self._project.settings.robots.get(capture.robot)) and robot.url:
                self._remote.append(capture)
                continue
            else:
                at = self._project.path(robot.source if robot else ".")
                at = at if at.is_file() else at / capture.name
                guess = [str(at / file.name) for file in capture.files] if len(capture.files) > 1 else [str(at)]
                paths, remedy = list(index.files(capture).paths) or guess, f"It is archived in place. {_RESTORE}"
            for path, file in zip(paths, capture.files, strict=True):
                yield _Expected(path, (file.sha256,), remedy, partial(self.damage[RAW].append, capture.id))

    def on_servers(self) -> None:
        """Captures that are archived in a bucket or on a robot are read through, and not kept."""
        if not self._remote:
            return
        index, remedy, tasks = self._index, f"It is archived in place. {_RESTORE}", []
        sources = {source.robot: source for source in index.scans}
        listed = {(source.robot, found.name): found for source in index.scans for found in source.listing.captures}
        for capture in self._remote:
            found = index.in_sources.get(capture.id) or listed.get((capture.robot, capture.name))
            at = f"{self._project.settings.robots[capture.robot].source}/{capture.name}"
            if found is None and (problem := sources[capture.robot].problem):
                self._fault(at, "cannot be checked", problem)
            elif found is None or len(found.paths) != len(capture.files):
                self._fault(at, "has changed" if found else "is missing", remedy)
            else:
                files = (
                    [replace(file, scratch=self._store.scratch) for file in found.remote_files]
                    if found.is_remote
                    else []
                )
                tasks += [
                    ((file, own), partial(file.download, None)) for file, own in zip(files, capture.files, strict=False)
                ]
        with self._progress("Verifying remote captures", len(tasks)) as advance:
            for (file, own), outcome in self._workers.in_order(tasks):
                advance(1)
                self.verified.files += 1
                if isinstance(outcome, Exception):
                    self._fault(str(file), "cannot be checked", f"{outcome}.")
                    continue
                self.verified.bytes += outcome[0]
                if outcome != (own.size, own.sha256):
                    self._fault(str(file), "has changed", remedy)

    def uploads(self) -> None:
        """Check uploaded versions by their listing, so that nothing is downloaded."""
        for name, dataset in self._project.settings.datasets.items():
            if not (home := dataset.home(name)):
                continue
            publisher = publisher_of(self._store, home)
            for version in sent(self._store, name, dataset):
                try:
                    lacking = publisher.lacking(version)
                except (RemoteError, MissingExtraError) as error:
                    self._fault(str(home), "cannot be checked", f"{error}.")
                    self.damage[str(home)] = marked_damage(self._store).get(str(home), [])
                    break
                except (FileNotFoundError, StoreError):
                    continue  # the version itself is damaged, which has been noted
                self.damage[str(home)] += [version.path.name] if lacking else []
                for inside in lacking:
                    self._fault(
                        f"{home}/{version.path.name}/{inside}",
                        "is missing or has changed",
                        "The next run sends it again.",
                    )

    def versions(self) -> Iterator[_Expected]:
        remedy = f"The next run puts it back if the dataset still holds the same file. Otherwise: {_RESTORE.lower()}"
        for name in versions.dataset_names(self._store):
            for version in versions.versions_of(self._store, name):
                note = self.damage[str(version)].append
                own = [versions.SETTINGS, versions.CONTENTS]
                broken = [file_name for file_name in own if not self._is_sealed(version.path / file_name, _RESTORE)]
                self.damage[str(version)] += broken
                if versions.CONTENTS in broken:
                    continue
                for inside, file in version.files().items():
                    yield _Expected(f"{version.path}/{inside}", (file.sha256,), remedy, partial(note, inside))
                for path in version.strays():
                    self._fault(path, "is not part of the version", "Move it out: a reader may take it for data.")

    def derived(self) -> Iterator[_Expected]:
        derived = self._store.derived
        for kind, key in derived.everything():
            spoil = partial(self.spoiled.add, (kind, key))
            try:
                result = derived.get(kind, key)
            except OSError:
                result = None
            if result is None:
                self._is_sealed(f"{derived.folder(kind, key)}/{RESULT_FILE}", _REMADE)  # which tells what is wrong
                spoil()
                continue
            self.verified.files += 1
            for name, file in result.files.items():
                yield _Expected(f"{result.folder}/{name}", (file.sha256,), _REMADE, spoil)

    def catalog(self) -> Iterator[_Expected]:
        known = known_checksums(self._store)
        for name in TABLES:
            if NOT_WRITTEN in known.get(name, ()) and not (self._store.catalog / name).exists():
                continue
            if name in known:
                yield _Expected(str(self._store.catalog / name), tuple(known[name]), _REMADE)
            elif (self._store.catalog / name).exists():
                self._fault(self._store.catalog / name, f"has no hash in {CHECKSUMS_FILE}", _REMADE)

    def compare(self, expected: list[_Expected]) -> None:
        # Versions and results share files through links, and each is read once.
        by_inode: dict[tuple[int, int, int], list[_Expected]] = defaultdict(list)
        for file in expected:
            try:
                stat = os.stat(file.path)  # noqa: PTH116
                by_inode[stat.st_dev, stat.st_ino, stat.st_size].append(file)
            except OSError:
                self._fault(file.path, "is missing", file.remedy)
                file.on_fault()
        with self._progress("Verifying", len(by_inode)) as advance:
            for group, found in self._hashed(_batches((size, group) for (*_, size), group in by_inode.items())):
                advance(1)
                size, sha256 = found if isinstance(found, Checksum) else (0, None)
                self.verified.files += 1
                self.verified.bytes += size
                for file in (file for file in group if sha256 not in file.sha256s):
                    self._fault(file.path, "has changed" if sha256 else f"cannot be read ({found})", file.remedy)
                    file.on_fault()

    def _hashed(self, batches: Iterable[list[_Links]]) -> Iterator[tuple[_Links, Checksum | Exception]]:
        """A batch that hangs or crashes is read again one file at a time, so that only the cause counts as faulty."""
        tasks, again = ((batch, partial(checksums, [links[0].path for links in batch])) for batch in batches), []
        for batch, found in self._workers.in_order(tasks):
            if not isinstance(found, Exception):
                yield from zip(batch, found, strict=True)
            elif len(batch) == 1:
                yield batch[0], found
            else:
                again += [[links] for links in batch]
        if again:
            yield from self._hashed(again)


def _batches(files: Iterable[tuple[int, _Links]]) -> Iterator[list[_Links]]:
    """Each file comes with its size. A task costs more than hashing a small file does."""
    batch, total = list[_Links](), 0
    for size, links in files:
        batch.append(links)
        if (total := total + size + _BYTES_FOR_OPENING) >= _BATCH_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
