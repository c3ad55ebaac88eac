"""Which captures a path or URL on the command line means."""

from pathlib import Path

from bagmill.errors import BagmillError
from bagmill.formats.lerobot.names import INFO_PATH
from bagmill.formats.rlds.names import FEATURES
from bagmill.readers.datasets.episode_ref import holds_arrays
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.discovery.folders import list_source
from bagmill.readers.discovery.servers import list_remote
from bagmill.remote.urls import Url, checked_url, is_url


def place(text: str) -> Path | Url:
    return checked_url(text) if is_url(text) else Path(text)


def captures_on_server(url: Url, wanted: Wanted = ANYTHING) -> list[SourceEntry]:
    listing = list_remote(url, wanted=wanted)
    if listing.captures:
        return listing.captures
    why = [
        *(f"{error}." for error in listing.errors),
        *(f"{name}: {reason}" for name, reason in listing.refused.items()),
    ]
    raise BagmillError(next(iter(why), f"{url} holds no capture. Give a recording or a dataset, or a folder of them."))


def captures_at(path: Path | Url, suffixes: tuple[str, ...] = ()) -> list[SourceEntry]:
    """The captures that a path means. The list is empty for a bag's file, which is left to its reader.

    An episode of a set is named like a file in it, as in demos.hdf5/demo_3. `suffixes` are those of the files that
    reader plug-ins take.
    """
    wanted = Wanted(suffixes=suffixes)
    if isinstance(path, Url):
        return captures_on_server(path, wanted)
    if path.exists():
        is_listed = path.is_dir() or holds_arrays([path]) or path.name.lower().endswith(suffixes)
        return list_source(path, wanted=wanted).captures if is_listed else []
    holder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (holder.is_file() or (holder / INFO_PATH).exists() or (holder / FEATURES).exists()):
        return []
    name = path.absolute().relative_to(holder.parent if holder.is_file() else holder).as_posix()
    return [entry for entry in list_source(holder).captures if entry.name == name]
