"""Published dataset versions: folders of links that appear with one rename and never change."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bagmill.errors import BagmillError, StoreError, listed
from bagmill.store.derived import StoredFile
from bagmill.store.files import (
    Checksum,
    beside,
    checksum,
    finish,
    move_into_place,
    read_sealed,
    sealed,
    sync,
    write_sealed,
    write_whole,
)
from bagmill.store.records import now, record_names
from bagmill.store.store import Store
from bagmill.store.version_records import VersionRecord, version_records

MANIFEST, SETTINGS, CONTENTS, CHECKS = "manifest.parquet", "settings.json", "contents.json", "checks.json"
HELD_OUT = "valid"  # the folder of the held-out episodes, for the formats that cannot mark them
# What trainers cache beside the data: GR00T, and OpenVLA and Octo. No reader takes these for data.
_TRAINERS_CACHE = re.compile(
    rf"({HELD_OUT}/)?lerobot/meta/relative_stats\.json|rlds/[^/]+/[^/]+/dataset_statistics_[0-9a-f]{{64}}\.json"
)


@dataclass(frozen=True)
class Version:
    dataset: str
    number: int
    path: Path
    record: VersionRecord | None = field(default=None, compare=False)
    is_removed: bool = False  # only its record is left

    def __str__(self) -> str:
        return f"{self.dataset}/v{self.number}"

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict(self.record.about()["settings"] if self.record else read_sealed(self.path / SETTINGS))

    @property
    def manifest(self) -> Path:
        """The manifest with all labels, even those that the version's own file withholds."""
        return self.record.manifest if self.record else self.path / MANIFEST

    def checks(self) -> list[dict[str, Any]]:
        """The dataset's own checks: each one's `check`, `passed` and `detail`."""
        if self.record:
            return list(self.record.about()["checks"])
        try:
            return list(json.loads((self.path / CHECKS).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise StoreError(f"{self.path / CHECKS} is damaged. `bagmill verify` says what can be remade.") from error

    @property
    def has_held_out_folder(self) -> bool:
        return (self.path / HELD_OUT).is_dir()

    def folders(self, formats: Iterable[str]) -> list[str]:
        """The version's folders for these formats, with the folders of held-out episodes last."""
        names = [*formats]
        return [
            folder for folder in (*names, *(f"{HELD_OUT}/{name}" for name in names)) if (self.path / folder).is_dir()
        ]

    def files(self) -> dict[str, Checksum]:
        return {name: Checksum(*entry) for name, entry in read_sealed(self.path / CONTENTS)["files"].items()}

    def strays(self) -> list[Path]:
        """The files that were put into the version after it was published, other than trainers' caches."""
        known = {*self.files(), SETTINGS, CONTENTS}
        start = len(str(self.path)) + 1
        names = (
            f"{folder}/{name}"[start:] for folder, _, files in os.walk(self.path) for name in files if name[0] != "."
        )
        return [self.path / name for name in names if name not in known and not _TRAINERS_CACHE.fullmatch(name)]

    def results(self) -> set[tuple[str, str]]:
        """The kind and key of each derived result that went into the version."""
        return {(kind, key) for kind, key in read_sealed(self.path / CONTENTS)["results"]}


def dataset_names(store: Store) -> list[str]:
    return [name for name in record_names(store.datasets) if (store.datasets / name).is_dir()]


def versions_of(store: Store, dataset: str) -> list[Version]:
    """A dataset's versions, oldest first."""
    folder = store.datasets / dataset
    numbers = sorted(int(name[1:]) for name in record_names(folder) if re.fullmatch(r"v[1-9][0-9]*", name))
    records = {number: record for number, record in version_records(store, dataset).items() if record.is_whole}
    return [Version(dataset, number, folder / f"v{number}", records.get(number)) for number in numbers]


def known_versions(store: Store, dataset: str) -> list[Version]:
    """A dataset's versions with those that `gc` has removed, oldest first."""
    known, removed = (
        {version.number: version for version in versions_of(store, dataset)},
        removed_numbers(store, dataset),
    )
    for number, record in version_records(store, dataset).items():
        if number in removed and number not in known and record.is_whole:
            known[number] = Version(dataset, number, store.datasets / dataset / f"v{number}", record, is_removed=True)
    return [known[number] for number in sorted(known)]


def latest_version(store: Store, dataset: str) -> Version | None:
    return next(reversed(versions_of(store, dataset)), None)


def removed_numbers(store: Store, dataset: str) -> set[int]:
    return {int(Path(name).stem[1:]) for name in record_names(store.records / "removed" / dataset)}


def removal_note(store: Store, dataset: str, number: int) -> dict[str, Any]:
    return dict(read_sealed(store.records / "removed" / dataset / f"v{number}.json"))


def publish(
    store: Store,
    dataset: str,
    files: dict[str, StoredFile],
    results: set[tuple[str, str]],
    manifest: bytes,
    checks: Sequence[Mapping[str, Any]],
    settings: dict[str, Any],
    once_published: Iterable[int],
    complete: tuple[bytes, dict[str, Any]] | None = None,
) -> Version:
    """If `manifest` and `settings` withhold labels, `complete` is the whole of each, which only the store keeps."""
    # A number is never given twice, or "v3" in a paper could mean two things.
    present = [version.number for version in versions_of(store, dataset)]
    number = max([0, *once_published, *removed_numbers(store, dataset), *version_records(store, dataset), *present]) + 1
    stamp, record = {"version": number, "published_at": now()}, None
    draft = store.scratch / uuid.uuid4().hex
    folders = {
        draft / parent for folder in {name.rpartition("/")[0] for name in files} for parent in _with_parents(folder)
    }
    for folder in sorted(folders | {draft}):
        folder.mkdir()
    for name, file in files.items():
        os.link(file.path, f"{draft}/{name}")
    (draft / MANIFEST).write_bytes(manifest)
    (draft / CHECKS).write_text(json.dumps(checks, indent=1))
    (draft / SETTINGS).write_bytes(sealed(settings | stamp))
    checksums = {name: Checksum(file.size, file.sha256) for name, file in files.items()}
    checksums |= {name: checksum(draft / name) for name in (MANIFEST, CHECKS)}
    write_sealed(draft / CONTENTS, {"files": checksums, "results": sorted(results)})
    for name in (MANIFEST, CHECKS, SETTINGS, CONTENTS):
        finish(draft / name)
    for folder in folders | {draft}:
        sync(folder)
    if complete:
        record = VersionRecord.of(store, dataset, number)
        record.write(complete[0], {"settings": complete[1] | stamp, "checks": checks})
    version = Version(dataset, number, store.datasets / dataset / f"v{number}", record)
    move_into_place(draft, version.path)
    point_at_latest(store, dataset)
    return version


def _with_parents(folder: str) -> list[Path]:
    return [Path(folder), *Path(folder).parents]


def point_at_latest(store: Store, dataset: str) -> None:
    link, latest = store.datasets / dataset / "latest", latest_version(store, dataset)
    if latest is None:
        link.unlink(missing_ok=True)
    elif not link.is_symlink() or link.readlink() != Path(latest.path.name):
        if link.is_dir() and not link.is_symlink():
            shutil.rmtree(link.replace(store.scratch / uuid.uuid4().hex))  # a copy of the store that followed links
        draft = beside(link)
        draft.symlink_to(latest.path.name)
        move_into_place(draft, link)


def keep_record(store: Store, version: Version) -> None:
    """Copy a version's manifest and settings to where they outlast it. A damaged version leaves no record."""
    if not (record := VersionRecord.of(store, version.dataset, version.number)).is_whole:
        with suppress(FileNotFoundError, StoreError):
            if checksum(version.manifest) == version.files()[MANIFEST]:
                checks = version.checks() if CHECKS in version.files() else []
                record.write(version.manifest.read_bytes(), {"settings": version.settings, "checks": checks})


def remove_version(store: Store, version: Version, note: dict[str, Any]) -> None:
    _note_removal(store, version, note)
    gone = version.path.replace(store.scratch / uuid.uuid4().hex)
    point_at_latest(store, version.dataset)
    shutil.rmtree(gone)


def remove_in_place(store: Store, version: Version, note: dict[str, Any]) -> None:
    """Remove a version, but never the newest, on a full disk. Deleting its files makes room for the records."""
    for path in [*version.path.glob("*/")]:
        shutil.rmtree(path)
    keep_record(store, version)
    for path in [*version.path.iterdir()]:
        path.unlink()
    _note_removal(store, version, note)
    version.path.rmdir()


def _note_removal(store: Store, version: Version, note: dict[str, Any]) -> None:
    write_whole(store.records / "removed" / version.dataset / f"v{version.number}.json", sealed({"at": now(), **note}))


def find_version(store: Store, text: str, *, or_removed: bool = False) -> Version | None:
    """The version named by `pick`, `pick/latest`, `pick/v2` or `pick@2`. None if no dataset has that name."""
    name, which = re.fullmatch(r"([^/@:]*)[/@:]?(.*?)/?", text, re.DOTALL).groups()  # type: ignore[union-attr]
    if name not in dataset_names(store) or not re.fullmatch(r"|latest|v?[0-9]{1,18}", which):
        return None
    versions = versions_of(store, name)
    number = None if which in ("", "latest") else int(which.lstrip("v"))
    chosen = (
        [version for version in known_versions(store, name) if version.number == number]
        if number is not None
        else versions
    )
    if chosen and chosen[-1].is_removed and not or_removed:
        raise BagmillError(
            f"`bagmill gc` has removed {chosen[-1]}, though `lineage` and `diff` still describe it. "
            f"The versions that are left are: {listed(f'v{v.number}' for v in versions)}."
        )
    if not chosen:
        raise BagmillError(
            f"{name} has no version {which}. Its versions are: {listed(f'v{v.number}' for v in versions)}."
        )
    return chosen[-1]
