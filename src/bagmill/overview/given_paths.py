"""Which captures a path or URL on the command line means."""

from collections import defaultdict
from pathlib import Path

from bagmill.errors import BagmillError, listed
from bagmill.formats.lerobot.names import INFO_PATH
from bagmill.formats.rlds.names import FEATURES
from bagmill.project.layout import Layout
from bagmill.readers.datasets.episode_ref import ZARR_ROOTS, ZARR_ZIP, holds_arrays
from bagmill.readers.datasets.grouping import PICKLE_SUFFIXES
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.discovery.entries import Listing, SourceEntry
from bagmill.readers.discovery.folders import list_source
from bagmill.readers.discovery.leftovers import HIDDEN, WRITTEN_BY_BAGMILL
from bagmill.readers.discovery.servers import list_remote
from bagmill.remote.urls import Url, checked_url, is_url


def place(text: str) -> Path | Url:
    return checked_url(text) if is_url(text) else Path(text)


def listing_of(source: Path | Url, wanted: Wanted, skip: Path | None = None) -> Listing:
    """What a source holds, which is at least one capture."""
    listing = (
        list_remote(source, wanted=wanted) if isinstance(source, Url) else list_source(source, skip, wanted=wanted)
    )
    if listing.captures:
        return listing
    why = [*(f"{error}." for error in listing.errors), *(f"{name}: {why}" for name, why in listing.refused.items())]
    expected = (
        f"{source} holds no capture, such as an .mcap, .bag, .db3 or .hdf5 file, a LeRobot, RLDS or Zarr set with its "
        "data files, or a table for each episode. Give one, or a folder of them."
    )
    raise BagmillError(next(iter(why), " ".join([expected, *passed_over(listing)[:5]])))


def passed_over(listing: Listing) -> list[str]:
    """A sentence for each reason why some files beside the captures are not read."""
    names = defaultdict(list)
    for name, why in listing.ignored.items():
        names[why].append(name)
    told = (why for why in names if why not in (HIDDEN, WRITTEN_BY_BAGMILL))
    return [f"Not read: {listed(names[why], 3)}: {why}." for why in told]


def captures_at(
    path: Path | Url, suffixes: tuple[str, ...] = (), layouts: tuple[Layout, ...] = ()
) -> list[SourceEntry]:
    """The captures that a path means. The list is empty for a bag's file, which is left to its reader.

    An episode of a set is named like a file in it, as in demos.hdf5/demo_3. `suffixes` are those of the files that
    reader plug-ins take.
    """
    wanted = Wanted(suffixes=suffixes, layouts=layouts)
    if isinstance(path, Url) or (path.is_file() and path.name.lower().endswith((*PICKLE_SUFFIXES, ZARR_ZIP, ".json"))):
        return listing_of(path, wanted).captures
    if path.exists():
        is_listed = path.is_dir() or holds_arrays([path]) or path.name.lower().endswith(suffixes)
        return list_source(path, wanted=wanted).captures if is_listed else []
    holder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (holder.is_file() or any((holder / mark).exists() for mark in (INFO_PATH, FEATURES, *ZARR_ROOTS))):
        return []
    name = path.absolute().relative_to(holder.parent if holder.is_file() else holder).as_posix()
    return [entry for entry in list_source(holder, wanted=wanted).captures if entry.name == name]
