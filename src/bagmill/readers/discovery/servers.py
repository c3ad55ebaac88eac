"""Finds the captures in a bucket or on a robot, by the rules for a folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from bagmill.readers.datasets.episode_ref import HDF5_SUFFIXES, TABLE_SUFFIXES
from bagmill.readers.datasets.listing import FIRST_LOOK, Earlier, list_arrays
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.discovery.folders import Folder, Listing, SourceEntry, entry_of, with_companions
from bagmill.readers.discovery.leftovers import HIDDEN, LISTED_TWICE, NO_PLAIN_FILE, OUR_OWN
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.names import SUFFIXES, natural_order, printable, stem
from bagmill.remote.connections import ask
from bagmill.remote.files import RemoteFile, RemoteFolder
from bagmill.remote.server import Oddities, Server, ServerEntry, UnreachableError
from bagmill.remote.urls import Url

_UNFIT = "its name holds a control character, or is too long for a file"
_BAD_NAME = f"{_UNFIT}. Rename it, or `exclude` it."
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
    """Of a file that is new, at most its ends or its index are read, and nothing if the robot never `takes` it."""
    try:
        files, problems, oddities = ask(source, lambda server: _files(server, source))
    except OSError as error:
        return Listing(errors=[str(error)])
    listing, start = Listing(errors=problems), len((source / "").path)
    for url, kind in oddities.passed_over.items():
        listing.ignored[_shown(url.path[start:] + "/" * kind.endswith("folder"))] = _WHY_PASSED_OVER[kind]
    folders = _by_folder(files, listing, source, tuple(f"{each}/" for each in skip), takes)
    own_name = source.name or source.host
    for prefix in sorted(folders, key=lambda each: [natural_order(part) for part in each.split("/")]):
        own = folders[prefix]
        path, name = str(next(iter(own.values())).entry.url.parent), printable(prefix[:-1] or own_name)
        folder, names = _RemoteFolder(path, name, prefix, earlier.recall, own, takes), list(own)
        if not any(takes(each) for each in (name, *(printable(prefix + file) for file in own))):
            listing.unopened += filter(None, (folder.found(file) for file in own if file.lower().endswith(SUFFIXES)))
            listing.metadata.add(printable(prefix + rosbag2.METADATA_FILE))
            names = [file for file in own if not file.lower().endswith(SUFFIXES)]
        try:
            folder.add_to(listing, names)
        except OSError as error:
            listing.errors.append(str(error))
            if isinstance(error, UnreachableError):
                return listing
    entries = {prefix + file: each.entry for prefix, own in folders.items() for file, each in own.items()}
    root = RemoteFolder(source, entries, links={url.path[start:]: real for url, real in oddities.links.items()})
    bags = {each.name for each in listing.captures}
    arrays = list_arrays(root, list(entries), bags, earlier, wanted, takes)
    listing.add_arrays(arrays, list(entries))
    return listing


def _by_folder(
    files: dict[str, ServerEntry], listing: Listing, source: Url, skipped: tuple[str, ...], takes: Callable[[str], bool]
) -> dict[str, dict[str, RemoteFile]]:
    """Notes in the listing those that are passed over."""
    folders: dict[str, dict[str, RemoteFile]] = defaultdict(dict)
    for name in sorted(files, key=natural_order):
        folder, slash, file = name.rpartition("/")
        if not file:
            continue  # a bucket's mark for a folder
        if hidden := _HIDDEN.match(name):
            listing.ignored[_shown(hidden[0])] = HIDDEN
        elif ours := next((each for each in skipped if str(files[name].url).startswith(each)), None):
            listing.ignored[_shown(ours.removeprefix(f"{source}/"))] = OUR_OWN
        elif _is_fit(name):
            folders[folder + slash][file] = RemoteFile(files[name])
        elif file.lower().endswith((*SUFFIXES, *HDF5_SUFFIXES, *TABLE_SUFFIXES)) and takes(name):
            listing.refused[ascii(name)[1:-1]] = _BAD_NAME
        else:
            listing.ignored[_shown(name)] = _UNFIT
    return folders


def _shown(name: str) -> str:
    return printable(name) if _is_fit(name) else ascii(name)[1:-1]


def _files(server: Server, source: Url) -> tuple[dict[str, ServerEntry], list[str], Oddities]:
    """By path under the source."""
    problems, oddities = list[str](), Oddities()
    if stem(source.name) != source.name and server.entry(source):
        beside = {each.url.name: each for each in server.beside(source.parent, "")}
        return {name: beside[name] for name in with_companions(source.name, beside) if name in beside}, [], oddities
    start = len((source / "").path)
    entries = server.walk(source, problems, oddities) if source.scheme == "sftp" else server.walk(source, problems)
    return {each.url.path[start:]: each for each in entries}, problems, oddities


def _is_fit(name: str) -> bool:
    return not _CONTROL.search(name) and len(name.rpartition("/")[2].encode(errors="surrogateescape")) <= _LONGEST_NAME


@dataclass(frozen=True)
class _RemoteFolder(Folder):
    files: Mapping[str, RemoteFile]
    takes: Callable[[str], bool]

    def found(self, file: str) -> SourceEntry | None:
        return entry_of(self.prefix + file, [self.files[file]])

    @property
    def has_metadata(self) -> bool:
        return rosbag2.METADATA_FILE in self.files

    def is_wanted(self, series: list[SourceEntry]) -> bool:
        return any(self.takes(name) for each in series for name in (each.name, self.joined_name(each)))
