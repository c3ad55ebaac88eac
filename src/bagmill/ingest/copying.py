"""Hashes a capture, and copies it towards the archive."""

import hashlib
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from bagmill.ingest.probes import Probes
from bagmill.model.dates import is_date
from bagmill.model.units import SECOND
from bagmill.readers.captures import open_capture
from bagmill.readers.datasets.episode_ref import ReaderInput, files_in, holds_arrays
from bagmill.readers.datasets.identity import Identity, identity_of
from bagmill.readers.datasets.takes import probes_of, read_series
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.files import AnyFile, FileState, file_state
from bagmill.readers.messages.containers.rosbag2 import METADATA_FILE
from bagmill.readers.messages.prefix_digest import PrefixDigest, first_log_time, prefix_digest_of
from bagmill.readers.names import natural_order
from bagmill.remote.cache import fetched
from bagmill.store.files import Checksum, checksum, copy_with_checksum, finish, sync
from bagmill.store.records import Capture, CaptureFile


class ChangedError(OSError):
    """A file is not what its hash or its listing said."""


@dataclass(frozen=True)
class CopyResult:
    sha256: str
    files: tuple[CaptureFile, ...]
    copy: Path | None = None  # a folder in the scratch space
    start_ns: int | None = None
    closed: bool = False
    prefix_digest: PrefixDigest | None = None
    arrays: dict[str, Any] | None = None
    probes: Probes | None = None  # of an episode that is left in place


def copy_capture(entry: SourceEntry, scratch: Path | None, lookalikes: frozenset[str]) -> CopyResult | None:
    """Hash a capture, and copy it into `scratch` unless its hash is among `lookalikes`. None if it is changing."""
    paths = [Path(path) for path in entry.paths]
    files = None
    if lookalikes or scratch is None:
        files = tuple(CaptureFile(path.name, *checksum(path)) for path in paths)
        if _hash_of(files) in lookalikes:
            return CopyResult(_hash_of(files), files) if entry.is_unchanged() else None
    copy = None
    if scratch:
        copy = scratch / uuid.uuid4().hex
        copy.mkdir()
        files = tuple(CaptureFile(path.name, *copy_with_checksum(path, copy / path.name)) for path in paths)
        paths = [copy / file.name for file in files]
        for path in paths:
            finish(path)
        sync(copy)
    assert files is not None
    result = _with_row_identity(_describe(files, paths, copy), entry, paths)
    return result if entry.is_unchanged() else None


def download_capture(entry: SourceEntry, scratch: Path, archived: dict[str, tuple[Path, Checksum]]) -> CopyResult:
    """Download a capture into `scratch`. Files that are `archived` already, such as earlier splits, are copied."""
    copy, files = scratch / uuid.uuid4().hex, []
    copy.mkdir()
    try:
        for file in entry.remote_files:
            target, (earlier, expected) = copy / file.name, archived.get(file.name, (None, None))
            if not (earlier and earlier.exists() and (received := copy_with_checksum(earlier, target)) == expected):
                received = Checksum(*replace(file, scratch=scratch).download(target))
            finish(target)
            files.append(CaptureFile(file.name, *received))
    except OSError:
        shutil.rmtree(copy)
        raise
    sync(copy)
    paths = [copy / file.name for file in files]
    return _with_row_identity(_describe(tuple(files), paths, copy), entry, paths)


def hash_remote_capture(entry: SourceEntry, scratch: Path) -> CopyResult:
    """Hash a capture that stays on its server. The download stays in the run's cache, for the conversion."""
    with fetched(entry.remote_files, scratch) as (paths, checksums):
        files = tuple(CaptureFile(path.name, *sums) for path, sums in zip(paths, checksums, strict=True))
        return _with_row_identity(_describe(files, paths, None), entry, paths)


def _with_row_identity(result: CopyResult, entry: SourceEntry, paths: ReaderInput) -> CopyResult:
    """A file that is one episode has no prefix digest, so its other forms are recognized by its numbers."""
    if not holds_arrays(paths):
        return result
    result = replace(result, prefix_digest=None, probes=None if result.copy else probes_to_keep(paths))
    return with_identity(result, entry, entry.name, identity_of(paths, pictures=False))


def known_by_bytes(result: CopyResult, entry: SourceEntry) -> CopyResult:
    """A reader plug-in's file is archived without the plug-in, so that its record outlasts the plug-in's faults."""
    arrays = {"set": entry.name, "numbers": result.sha256, "cameras": 0}
    return replace(result, start_ns=round(entry.modified_s * SECOND), prefix_digest=None, probes=None, arrays=arrays)


def is_known_by_bytes(capture: Capture) -> bool:
    return (capture.arrays or {}).get("numbers") == capture.sha256


def needs_reader_plugin(capture: Capture) -> bool:
    """Whether a capture was archived for a reader plug-in, and no built-in reader takes its suffix."""
    return is_known_by_bytes(capture) and not holds_arrays([Path(capture.files[0].name)])


def probes_to_keep(paths: ReaderInput) -> Probes | None:
    """A few kilobytes of an episode's numbers, by which a corrected form of it is recognized."""
    series = read_series(paths)
    return (probes_of(series, most_series=12, most_values=40), list(series)) if series else None


def with_identity(result: CopyResult, entry: SourceEntry, set_name: str, identity: Identity | None) -> CopyResult:
    arrays = (result.arrays or {}) | {"set": set_name, "numbers": None, "cameras": 0}
    if identity is None:
        return replace(result, start_ns=None, arrays=arrays)
    arrays |= {
        "numbers": identity.numbers,
        "cameras": identity.cameras,
        "date": [identity.start_ns, identity.recorded_at],
    }
    if is_date(identity.start_ns):
        return replace(result, start_ns=identity.start_ns, arrays=arrays)
    # The file's time only stands in for a date in the catalog. It chooses no profile or calibration.
    return replace(result, start_ns=file_state(files_in(entry.files)[0]).arrived_ns, arrays=arrays)


def with_splits(result: CopyResult, others: dict[CaptureFile, str]) -> CopyResult:
    """Add splits from the archive that the source no longer has, by linking them into the copy."""
    assert result.copy is not None
    names = {file.name for file in result.files}
    added = {file.name: file for file in others if file.name not in names}
    for file in added.values():
        (result.copy / file.name).hardlink_to(others[file])
    sync(result.copy)
    files = sorted(
        [*result.files, *added.values()], key=lambda file: (file.name == METADATA_FILE, natural_order(file.name))
    )
    return _describe(tuple(files), [result.copy / file.name for file in files], result.copy)


def _describe(files: tuple[CaptureFile, ...], paths: ReaderInput, copy: Path | None) -> CopyResult:
    with open_capture(paths) as recording:
        closed = recording.was_closed()
    return CopyResult(
        _hash_of(files), files, copy, first_log_time(paths), closed, None if closed else prefix_digest_of(paths)
    )


def _hash_of(files: Sequence[CaptureFile]) -> str:
    """A capture's hash. File names are left out, so that a renamed capture is the same one."""
    return files[0].sha256 if len(files) == 1 else hashlib.sha256("".join(f.sha256 for f in files).encode()).hexdigest()


def shared_checksum(path: AnyFile) -> Checksum:
    """A file that holds many episodes is linked into each one's folder, and need be hashed only once."""
    if not (known := _checksum_slot(file_state(path))):
        known.append(checksum(path))
    return known[0]


@lru_cache(maxsize=256)
def _checksum_slot(_state: FileState) -> list[Checksum]:
    return []


def check_files(capture: Capture, paths: ReaderInput) -> None:
    for file, path in zip(capture.files, files_in(paths), strict=True):
        if (shared_checksum(path) if capture.arrays else checksum(path)) != (file.size, file.sha256):
            raise ChangedError(f"{path} no longer matches its recorded hash. Restore it, or `bagmill forget` it.")
