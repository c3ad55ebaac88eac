"""Finds the captures in a robot's folder."""

import os
from collections.abc import Collection
from pathlib import Path

from bagmill.readers.datasets.episode_ref import ZARR_METADATA
from bagmill.readers.datasets.listing import FIRST_LOOK, Earlier, list_arrays
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.discovery.bags import BagFolder
from bagmill.readers.discovery.entries import Listing
from bagmill.readers.discovery.leftovers import HIDDEN, LISTED_TWICE, WRITTEN_BY_BAGMILL
from bagmill.readers.names import (
    LOG_SUFFIX,
    SIDECAR_SUFFIXES,
    file_stem,
    folded,
    natural_order,
    printable,
    stem,
)


def list_source(
    source: Path, skip: Path | None = None, earlier: Earlier = FIRST_LOOK, wanted: Wanted = ANYTHING
) -> Listing:
    """List a folder with its subfolders, or one capture. Unchanged files are grouped as they were `earlier`."""
    listing = Listing()
    if source.is_file():
        names = with_companions(source.name, _names_in(source.parent))
        BagFolder(str(source.parent), "", "", lambda _: None).add_to(listing, names)
        listing.add_arrays(list_arrays(source.parent, names, (), earlier, wanted), names)
        return listing
    visited = {os.path.realpath(skip): WRITTEN_BY_BAGMILL} if skip else {}
    all_files: list[str] = []

    def note(error: OSError) -> None:
        listing.errors.append(f"{error.filename or source} cannot be listed ({error.strerror or error})")

    for folder, folders, files in os.walk(source, onerror=note, followlinks=True):
        under = Path(folder).relative_to(source).as_posix()
        name, prefix = (source.absolute().name, "") if under == "." else (under, f"{under}/")
        if (real := os.path.realpath(folder)) in visited:
            listing.ignored[printable(f"{name}/")] = visited[real]
            folders.clear()
            continue
        visited[real] = LISTED_TWICE
        hidden = [*(f"{child}/" for child in folders if child.startswith(".")), *filter(_is_hidden, files)]
        listing.ignored |= {printable(prefix + child): HIDDEN for child in hidden}
        folders[:] = sorted((name for name in folders if not name.startswith(".")), key=natural_order)
        names = sorted((name for name in files if not _is_hidden(name)), key=natural_order)
        all_files += [prefix + child for child in names]
        try:
            BagFolder(folder, printable(name), prefix, earlier.signatures.get).add_to(listing, names)
        except OSError as error:
            note(error)
    bags = {entry.name for entry in listing.captures}
    listing.add_arrays(list_arrays(source, all_files, bags, earlier, wanted), all_files)
    return listing


def _is_hidden(file: str) -> bool:
    return file.startswith(".") and file not in ZARR_METADATA


def with_companions(capture: str, beside: Collection[str]) -> list[str]:
    """A source that is one file comes with its write-ahead log and its label files."""
    stems = {folded(capture), folded(file_stem(capture))}
    labels = (name for name in beside if name.lower().endswith(SIDECAR_SUFFIXES) and folded(stem(name)) in stems)
    return [capture, *(name for name in beside if name == capture + LOG_SUFFIX), *sorted(set(labels) - {capture})]


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []
