"""The list of records and versions that have existed. A file's own hash cannot show that it was deleted."""

import os
from pathlib import Path

from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_whole
from bagmill.store.store import Store
from bagmill.store.versions import dataset_names, versions_of


def _path(store: Store) -> Path:
    return store.catalog / "inventory.json"


def kept_paths(store: Store) -> set[str]:
    """The paths of all records and versions, relative to the store."""
    records = {
        f"{folder[len(str(store.root)) + 1 :]}/{name}"
        for folder, _, names in os.walk(store.records)
        for name in names
        if not name.startswith(".")
    }
    return records | {f"datasets/{version}" for name in dataset_names(store) for version in versions_of(store, name)}


def last_inventory(store: Store) -> set[str]:
    """The paths that were last listed. Raises DamagedRecordError if the inventory is damaged."""
    return set(read_sealed(_path(store))) if _path(store).exists() else set()


def once_published(store: Store, dataset: str) -> list[int]:
    """The numbers of a dataset's versions, including versions that were deleted by hand."""
    try:
        return [
            int(path.rpartition("/v")[2]) for path in last_inventory(store) if path.startswith(f"datasets/{dataset}/v")
        ]
    except DamagedRecordError:
        return []


def missing_under(store: Store, prefix: str) -> set[str]:
    """The listed paths with this beginning that are gone."""
    try:
        return {path for path in last_inventory(store) if path.startswith(prefix) and not (store.root / path).exists()}
    except DamagedRecordError:
        return set()


def take_inventory(store: Store, erased: frozenset[str] = frozenset()) -> None:
    """Add the present paths to the inventory. A missing path stays listed, unless it was `erased` on purpose."""
    try:
        before = last_inventory(store)
    except DamagedRecordError:
        before = None
    if (now := kept_paths(store) | (before or set()) - erased) != before:
        write_whole(_path(store), sealed(sorted(now)))
