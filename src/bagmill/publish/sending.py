"""Reads a version's files for an upload, so that no damaged file is sent."""

from pathlib import Path

from bagmill.errors import StoreError
from bagmill.store.files import Checksum, checksum, read_sealed
from bagmill.store.versions import CONTENTS, SETTINGS, Version


def files_of(version: Version) -> dict[str, Checksum]:
    """All of a version's files, with the two that carry their own hashes."""
    read_sealed(version.path / SETTINGS)
    return version.files() | {name: checksum(version.path / name) for name in (SETTINGS, CONTENTS)}


def sound_path(version: Version, name: str, expected: Checksum) -> Path:
    path = version.path / name
    if not path.exists() or checksum(path) != expected:
        raise StoreError(f"{path} is damaged, and so is not sent. Run `bagmill verify`.")
    return path
