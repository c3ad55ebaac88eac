"""The note that `verify` leaves for the next run: which kept files are damaged."""

from pathlib import Path

from bagmill.store.files import DamagedRecordError, read_sealed, sealed, write_whole
from bagmill.store.store import Store
from bagmill.store.versions import Version

RAW = "raw"


def _path(store: Store) -> Path:
    return Path(store.derived.root, "damage.json")


def marked_damage(store: Store) -> dict[str, list[str]]:
    """The damaged paths of each version, such as `pick/v3`, and under RAW the IDs of damaged captures."""
    try:
        return dict(read_sealed(_path(store)))
    except (FileNotFoundError, DamagedRecordError):
        return {}


def mark_damage(store: Store, damage: dict[str, list[str]]) -> None:
    if any(damage.values()):
        write_whole(_path(store), sealed({version: paths for version, paths in damage.items() if paths}))
    else:
        _path(store).unlink(missing_ok=True)


def is_marked_damaged(store: Store, version: Version) -> bool:
    return str(version) in marked_damage(store)
