"""Files that appear whole: written aside, synced, then renamed into place."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterable
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from bagmill.errors import StoreError
from bagmill.heartbeat import beat
from bagmill.remote.files import RemoteFile

READ_ONLY = 0o444
UNFINISHED = ".unfinished-"

_SEAL = b'{"sha256":"%s","content":%s}\n'
_CONTENT = slice(87, -2)
_COMPACT = (",", ":")
_BLOCK = 1 << 20

_decode = json.JSONDecoder().raw_decode


class Checksum(NamedTuple):
    size: int
    sha256: str


class DamagedRecordError(StoreError):
    """A sealed file no longer matches the hash that it carries."""


def is_disk_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def checksum(path: Path | str | RemoteFile) -> Checksum:
    digest = hashlib.sha256()
    with path.open("rb") if isinstance(path, RemoteFile) else FileIO(path) as file:
        while block := file.read(_BLOCK // 4):
            digest.update(block)
            beat()
        return Checksum(file.tell(), digest.hexdigest())


def checksums(paths: Iterable[str]) -> list[Checksum | OSError]:
    found: list[Checksum | OSError] = []
    for path in paths:
        try:
            found.append(checksum(path))
        except OSError as error:
            found.append(error)
    return found


def copy_with_checksum(source: Path, target: Path) -> Checksum:
    digest = hashlib.sha256()
    with source.open("rb") as reader, target.open("wb") as writer:
        while block := reader.read(_BLOCK):
            digest.update(block)
            writer.write(block)
            beat()
        return Checksum(writer.tell(), digest.hexdigest())


def sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def finish(path: Path) -> None:
    """Make a written file durable and read-only, since links will share it."""
    path.chmod(READ_ONLY)
    sync(path)


def make_folder(path: Path) -> None:
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        sync(path.parent)


def move_into_place(draft: Path, target: Path) -> None:
    make_folder(target.parent)
    draft.replace(target)
    sync(target.parent)


def beside(target: Path) -> Path:
    """A temporary name beside the target, to write under until the file is whole."""
    make_folder(target.parent)
    return target.with_name(f"{UNFINISHED}{uuid.uuid4().hex}")


def write_whole(target: Path, content: bytes) -> None:
    draft = beside(target)
    try:
        draft.write_bytes(content)
        finish(draft)
        move_into_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_if_changed(target: Path, content: bytes) -> None:
    if not target.exists() or target.read_bytes() != content:
        write_whole(target, content)


def sealed(value: object) -> bytes:
    """JSON that carries its own hash, so that a changed byte is noticed."""
    content = json.dumps(value, separators=_COMPACT).encode()
    return _SEAL % (hashlib.sha256(content).hexdigest().encode(), content)


def write_sealed(path: Path, value: object) -> None:
    """Write what `sealed` would give, in blocks, for a value whose JSON is too long to hold in memory."""
    head, tail = _SEAL.rsplit(b"%s", 1)
    parts, digest = json.JSONEncoder(separators=_COMPACT).iterencode(value), hashlib.sha256()
    with path.open("wb") as file:
        file.seek(_CONTENT.start)
        while block := "".join(islice(parts, 1000)).encode():
            digest.update(block)
            file.write(block)
        file.write(tail)
        file.seek(0)
        file.write(head % digest.hexdigest().encode())


def read_sealed(path: Path | str) -> Any:
    with FileIO(path) as file:
        whole = file.read()
    content = whole[_CONTENT]
    if whole != _SEAL % (hashlib.sha256(content).hexdigest().encode(), content):
        raise DamagedRecordError(f"{path} does not match its own hash. Restore it from a backup of the store.")
    return _decode(content.decode())[0]
