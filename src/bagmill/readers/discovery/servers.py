"""Finds the captures in a bucket or on a robot, by the rules for a folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from bagmill.readers.datasets.episode_ref import HDF5_SUFFIXES, TABLE_SUFFIXES, ZARR_METADATA, ZARR_ZIP
from bagmill.readers.datasets.listing import FIRST_LOOK, Earlier, list_arrays
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.discovery.bags import BagFolder
from bagmill.readers.discovery.entries import Listing, SourceEntry, entry_of
from bagmill.readers.discovery.folders import with_companions
from bagmill.readers.discovery.leftovers import HIDDEN, LISTED_TWICE, WRITTEN_BY_BAGMILL
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.names import NO_PLAIN_FILE, SUFFIXES, natural_order, printable, stem
from bagmill.remote.connections import ask
from bagmill.remote.files import RemoteFile, RemoteFolder
from bagmill.remote.server import Server, ServerEntry, SpecialPaths, UnreachableError
from bagmill.remote.urls import Url

_INVALID_NAME = "its name holds a control character, or is too long for a file"
_REFUSAL = f"{_INVALID_NAME}. Rename it, or `exclude` it."
_HIDDEN = re.compile(r"(?:[^/]*/)*?\.[^/]*/?")
_WHY_PASSED_OVER = {
    "hidden": HIDDEN,
    "hidden folder": HIDDEN,
    "special": NO_PLAIN_FILE,
    "repeated folder": LISTED_TWICE,
}
_LONGEST_NAME = 255
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def list_remote(
    source: Url,
    earlier: Earlier = FIRST_LOOK,
    wanted: Wanted = ANYTHING,
    *,
    skip: Iterable[Url] = (),
    takes: Callable[[str], bool] = lambda _: True,
) -> Listing:
    """List a remote source. Of a new file, at most its ends or index are read, and only if the robot `takes` it."""
    try:
        files, problems, special = ask(source, lambda server: _files(server, source, wanted.suffixes))
    except OSError as error:
        return Listing(errors=[str(error)])
    listing, start = Listing(errors=problems), len((source / "").path)
    for url, kind in special.passed_over.items():
        listing.ignored[_shown(url.path[start:] + "/" * kind.endswith("folder"))] = _WHY_PASSED_OVER[kind]
    folders = _by_folder(files, listing, source, tuple(f"{url}/" for url in skip), takes)
    top_name = source.name or source.host
    for prefix in sorted(folders, key=lambda prefix: [natural_order(part) for part in prefix.split("/")]):
        members = folders[prefix]
        path, name = str(next(iter(members.values())).entry.url.parent), printable(prefix[:-1] or top_name)
        folder, names = _RemoteBagFolder(path, name, prefix, earlier.recall, members, takes), list(members)
        if not any(map(takes, (name, *(printable(prefix + file) for file in members)))):
            listing.unopened += filter(
                None, (folder.entry(file) for file in members if file.lower().endswith(SUFFIXES))
            )
            listing.metadata.add(printable(prefix + rosbag2.METADATA_FILE))
            names = [file for file in members if not file.lower().endswith(SUFFIXES)]
        try:
            folder.add_to(listing, names)
        except OSError as error:
            listing.errors.append(str(error))
            if isinstance(error, UnreachableError):
                return listing
    entries = {prefix + name: file.entry for prefix, members in folders.items() for name, file in members.items()}
    root = RemoteFolder(source, entries, links={url.path[start:]: real for url, real in special.links.items()})
    bags = {entry.name for entry in listing.captures}
    arrays = list_arrays(root, list(entries), bags, earlier, wanted, takes)
    listing.add_arrays(arrays, list(entries))
    return listing


def _by_folder(
    files: dict[str, ServerEntry], listing: Listing, source: Url, skipped: tuple[str, ...], takes: Callable[[str], bool]
) -> dict[str, dict[str, RemoteFile]]:
    """Group the files by folder, and note the ignored and refused ones in the listing."""
    folders: dict[str, dict[str, RemoteFile]] = defaultdict(dict)
    for name in sorted(files, key=natural_order):
        folder, slash, file = name.rpartition("/")
        if not file:
            continue  # a bucket's mark for a folder
        if hidden := _HIDDEN.match(folder + slash if file in ZARR_METADATA else name):
            listing.ignored[_shown(hidden[0])] = HIDDEN
        elif published := next((prefix for prefix in skipped if str(files[name].url).startswith(prefix)), None):
            listing.ignored[_shown(published.removeprefix(f"{source}/"))] = WRITTEN_BY_BAGMILL
        elif _is_valid_name(name):
            folders[folder + slash][file] = RemoteFile(files[name])
        elif file.lower().endswith((*SUFFIXES, *HDF5_SUFFIXES, *TABLE_SUFFIXES)) and takes(name):
            listing.refused[ascii(name)[1:-1]] = _REFUSAL
        else:
            listing.ignored[_shown(name)] = _INVALID_NAME
    return folders


def _shown(name: str) -> str:
    return printable(name) if _is_valid_name(name) else ascii(name)[1:-1]


def _files(
    server: Server, source: Url, suffixes: tuple[str, ...]
) -> tuple[dict[str, ServerEntry], list[str], SpecialPaths]:
    """The server's files by path under the source, the listing's errors, and what it passed over."""
    problems, special = list[str](), SpecialPaths()
    is_named_as_file = stem(source.name) != source.name or source.name.lower().endswith((*suffixes, ZARR_ZIP))
    if is_named_as_file and server.entry(source):
        beside = {entry.url.name: entry for entry in server.beside(source.parent, "")}
        return {name: beside[name] for name in with_companions(source.name, beside) if name in beside}, [], special
    start = len((source / "").path)
    entries = server.walk(source, problems, special) if source.scheme == "sftp" else server.walk(source, problems)
    return {entry.url.path[start:]: entry for entry in entries}, problems, special


def _is_valid_name(name: str) -> bool:
    return not _CONTROL.search(name) and len(name.rpartition("/")[2].encode(errors="surrogateescape")) <= _LONGEST_NAME


@dataclass(frozen=True)
class _RemoteBagFolder(BagFolder):
    files: Mapping[str, RemoteFile]
    takes: Callable[[str], bool]

    def entry(self, file: str) -> SourceEntry | None:
        return entry_of(self.prefix + file, [self.files[file]])

    @property
    def has_metadata(self) -> bool:
        return rosbag2.METADATA_FILE in self.files

    def is_wanted(self, series: list[SourceEntry]) -> bool:
        return any(self.takes(name) for entry in series for name in (entry.name, self.joined_name(entry)))
