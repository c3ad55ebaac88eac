"""The store's own copy of a version's manifest and settings, under `records/versions/NAME/vN/`.

A version has one if it withholds labels, and gets one when `gc` removes it.
"""

import hashlib
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bagmill.store.files import read_sealed, sealed, write_whole
from bagmill.store.records import record_names
from bagmill.store.store import Store

_ABOUT = "about.json"


@dataclass(frozen=True)
class VersionRecord:
    folder: Path

    @classmethod
    def of(cls, store: Store, dataset: str, number: int) -> "VersionRecord":
        return cls(store.records / "versions" / dataset / f"v{number}")

    def about(self) -> dict[str, Any]:
        """The version's `settings` and `checks`, and the hash of its `manifest`."""
        return dict(read_sealed(self.folder / _ABOUT))

    @property
    def manifest(self) -> Path:
        return self.folder / f"{self.about()['manifest']}.parquet"

    @property
    def is_whole(self) -> bool:
        return (self.folder / _ABOUT).exists()

    def write(self, manifest: bytes, about: dict[str, Any]) -> None:
        """The manifest is named by its hash, and written first, so no reader meets half a record."""
        sha256 = hashlib.sha256(manifest).hexdigest()
        write_whole(self.folder / f"{sha256}.parquet", manifest)
        write_whole(self.folder / _ABOUT, sealed(about | {"manifest": sha256}))

    def tidy(self) -> None:
        """Remove the manifests that a rewrite has replaced, or that an interrupted write has left."""
        for path in set(self.folder.iterdir()) - ({self.manifest, self.folder / _ABOUT} if self.is_whole else set()):
            path.unlink()

    def delete(self, store: Store) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder.replace(store.scratch / uuid.uuid4().hex))


def version_records(store: Store, dataset: str) -> dict[int, VersionRecord]:
    """By the version's number. One whose writing was interrupted is not whole."""
    numbers = sorted(int(name[1:]) for name in record_names(store.records / "versions" / dataset))
    return {number: VersionRecord.of(store, dataset, number) for number in numbers}
