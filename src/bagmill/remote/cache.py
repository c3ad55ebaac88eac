"""Local copies of captures that stay on their server: shared by a run's tasks, bounded, and gone with the run."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from bagmill.heartbeat import keep_waiting
from bagmill.remote.files import RemoteFile

MOST_BYTES = 20 << 30
MOST_FILES = 1000
_DISK_SHARE = 4

Checksums = list[tuple[int, str]]


def room(scratch: Path) -> int:
    return min(MOST_BYTES, shutil.disk_usage(scratch).free // _DISK_SHARE)


@contextmanager
def fetched(files: Sequence[RemoteFile], scratch: Path) -> Iterator[tuple[list[Path], Checksums]]:
    """Local copies under the files' names. They are hard links, so the cache may drop its entries at any time."""
    cache, links = scratch / "fetched", scratch / uuid.uuid4().hex
    for folder in (cache, scratch / "fetching", links):
        folder.mkdir(exist_ok=True)
    try:
        yield [links / file.name for file in files], [_link(file, links / file.name, cache) for file in files]
    finally:
        shutil.rmtree(links, ignore_errors=True)


def _link(file: RemoteFile, target: Path, cache: Path) -> tuple[int, str]:
    key, scratch = hashlib.sha256(repr(file.entry).encode()).hexdigest(), cache.parent
    cached, checksum_file = cache / key, scratch / "fetching" / f"{key}.json"
    with FileLock(scratch / "fetching" / f"{key[:3]}.lock").acquire(cancel_check=keep_waiting):
        with suppress(FileNotFoundError):
            size, sha256 = json.loads(checksum_file.read_text())
            os.utime(cached)
            target.hardlink_to(cached)
            return size, sha256
        _make_room(cache, file.entry.size)
        size, sha256 = replace(file, scratch=scratch).download(target)
        cached.unlink(missing_ok=True)
        (draft := checksum_file.with_suffix(".part")).write_text(json.dumps([size, sha256]))
        draft.replace(checksum_file)
        cached.hardlink_to(target)
        return size, sha256


def _make_room(cache: Path, size: int) -> None:
    """Drop the least recently used files that no task has linked, until `size` more bytes fit."""
    cached = []
    for path in cache.iterdir():
        with suppress(FileNotFoundError):
            cached.append((path.stat(), path))
    excess, count = sum(stat.st_size for stat, _ in cached) + size - room(cache), len(cached)
    for stat, path in sorted(cached, key=lambda pair: pair[0].st_mtime_ns):
        if stat.st_nlink == 1 and (excess > 0 or count >= MOST_FILES):
            path.unlink(missing_ok=True)
            (cache.parent / "fetching" / f"{path.name}.json").unlink(missing_ok=True)
            excess, count = excess - stat.st_size, count - 1
