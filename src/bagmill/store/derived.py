"""Derived results, by kind and key. Each is a folder that is either whole or absent."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from bagmill.converters import RELEASE
from bagmill.store.files import (
    Checksum,
    DamagedRecordError,
    checksum,
    finish,
    move_into_place,
    read_sealed,
    sealed,
    sync,
)
from bagmill.store.keys import family_prefix

RESULT_FILE = "result.json"


class StoredFile(NamedTuple):
    path: str
    size: int
    sha256: str


@dataclass(frozen=True, slots=True)
class Result:
    folder: str
    files: dict[str, Checksum]
    data: Any

    def path(self, name: str) -> Path:
        return Path(self.folder, name)

    def file(self, name: str) -> StoredFile:
        return StoredFile(f"{self.folder}/{name}", *self.files[name])


@dataclass
class Draft:
    """A result that is being made. Write files into `folder`, and put small JSON values in `data`."""

    folder: Path
    data: dict[str, Any] = field(default_factory=dict)


@cache
def library_versions() -> dict[str, str]:
    """The libraries' versions, which are recorded with every result but are part of no key."""
    libraries = ("av", "h5py", "mcap", "numpy", "pillow", "pyarrow", "rosbags")
    return {"bagmill": RELEASE, **{name: metadata.version(name) for name in libraries}}


@dataclass(frozen=True)
class Derived:
    root: str
    scratch: Path

    def folder(self, kind: str, key: str) -> str:
        return f"{self.root}/{kind}/{key[:2]}/{key}"

    def has(self, kind: str, key: str) -> bool:
        return os.access(f"{self.folder(kind, key)}/{RESULT_FILE}", os.F_OK)

    def written_ns(self, kind: str, key: str) -> int | None:
        """When the result was written, or None if it is absent."""
        try:
            return os.stat(f"{self.folder(kind, key)}/{RESULT_FILE}").st_mtime_ns  # noqa: PTH116
        except FileNotFoundError:
            return None

    def get(self, kind: str, key: str) -> Result | None:
        """The result, or None if it must be made: it is absent, or its result.json is damaged."""
        folder = self.folder(kind, key)
        try:
            record = read_sealed(f"{folder}/{RESULT_FILE}")
        except (FileNotFoundError, DamagedRecordError):
            return None
        return Result(folder, {name: Checksum(*entry) for name, entry in record["files"].items()}, record["data"])

    def relative(self, kind: str, family: str) -> Result | None:
        """An undamaged result whose key was made by `key_in_family` from this family."""
        prefix = family_prefix(family)
        for folder in sorted(Path(self.folder(kind, prefix)).parent.glob(f"{prefix}*")):
            # Copying from a damaged file would give the damage a fresh, matching hash.
            with suppress(FileNotFoundError):
                result = self.get(kind, folder.name)
                if result and all(checksum(result.path(name)) == expected for name, expected in result.files.items()):
                    return result
        return None

    @contextmanager
    def making(self, kind: str, key: str) -> Iterator[Draft]:
        draft = Draft(self.scratch / uuid.uuid4().hex)
        draft.folder.mkdir()
        try:
            yield draft
            files = {path.name: checksum(path) for path in sorted(draft.folder.iterdir())}
            record = {"files": files, "data": draft.data, "libraries": library_versions()}
            (draft.folder / RESULT_FILE).write_bytes(sealed(record))
            for name in (*files, RESULT_FILE):
                finish(draft.folder / name)
            sync(draft.folder)
            self.discard(kind, key)
            try:
                move_into_place(draft.folder, Path(self.folder(kind, key)))
            except OSError as error:
                # Another task has just made the same result, such as a worker that was thought lost.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
        finally:
            shutil.rmtree(draft.folder, ignore_errors=True)

    def discard(self, kind: str, key: str) -> None:
        if (folder := Path(self.folder(kind, key))).exists():
            try:
                shutil.rmtree(folder.replace(self.scratch / uuid.uuid4().hex))
            except FileNotFoundError:
                if not self.scratch.exists():  # otherwise another task discarded it first
                    raise

    def delete(self, kind: str, key: str) -> None:
        """Delete a result in place, which works on a full disk. Only call this while no task might be making it."""
        folder = Path(self.folder(kind, key))
        if folder.is_dir():
            (folder / RESULT_FILE).unlink(missing_ok=True)  # first, so that the result counts as absent
            shutil.rmtree(folder)
        else:
            folder.unlink(missing_ok=True)

    def keys(self, kind: str) -> list[str]:
        folder = f"{self.root}/{kind}"
        return [key for start in _names_in(folder) if len(start) == 2 for key in _names_in(f"{folder}/{start}")]

    def everything(self) -> Iterator[tuple[str, str]]:
        """The kind and key of every result."""
        return ((kind, key) for kind in _names_in(self.root) for key in self.keys(kind))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []
