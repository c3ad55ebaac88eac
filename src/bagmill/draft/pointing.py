"""Which captures a path on the command line means."""

from pathlib import Path

from bagmill.captures.arrays.excerpt import holds_arrays
from bagmill.captures.discovery import Found, list_source


def captures_at(path: Path) -> list[Found]:
    """An episode of a set is named like a file in it, as in demos.hdf5/demo_3. A bag is left to its reader."""
    if path.exists():
        return list_source(path).captures if path.is_dir() or holds_arrays([path]) else []
    holder = next(each for each in path.absolute().parents if each.exists())
    if not (holder.is_file() or (holder / "meta/info.json").exists() or (holder / "features.json").exists()):
        return []
    name = path.absolute().relative_to(holder.parent if holder.is_file() else holder).as_posix()
    return [each for each in list_source(holder).captures if each.name == name]
