"""Finds the captures in a bucket or on a robot, by the rules for a folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from bagmill.captures import rosbag2
from bagmill.captures.arrays.excerpt import HDF5_SUFFIXES, TABLE_SUFFIXES
from bagmill.captures.arrays.listing import list_arrays
from bagmill.captures.discovery import Folder, Found, Listing
from bagmill.captures.names import LOG_SUFFIX, SIDECAR_SUFFIXES, SUFFIXES, natural_order, printable, stem
from bagmill.remote.connections import ask
from bagmill.remote.files import RemoteFile, RemoteFolder
from bagmill.remote.server import Entry, Server, UnreachableError
from bagmill.remote.urls import Url

_BAD_NAME = "its name holds a control character, or is too long for a file. Rename it, or `exclude` it."
_LONGEST_NAME = 255
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def list_remote(
    source: Url,
    known: Callable[[str], str | None] = lambda _: None,
    *,
    skip: Iterable[Url] = (),
    takes: Callable[[str], bool] = lambda _: True,
    had_bags: bool = False,
    sighted: Mapping[str, str] | None = None,
) -> Listing:
    """Of a file that is not `known`, at most its ends or its index are read, and nothing if the robot never `takes` it.

    `sighted` has the signatures of the last listing by name, which spare reading the index of an unchanged set.
    """
    try:
        files, problems = ask(source, lambda server: _files(server, source))
    except OSError as error:
        return Listing(errors=[str(error)])
    listing, skipped = Listing(errors=problems), tuple(f"{each}/" for each in skip)
    folders: dict[str, dict[str, RemoteFile]] = defaultdict(dict)
    for name in sorted(files, key=natural_order):
        folder, slash, file = name.rpartition("/")
        if not file or "/." in f"/{name}" or str(files[name].url).startswith(skipped):
            continue
        if _is_fit(name):
            folders[folder + slash][file] = RemoteFile(files[name])
        elif file.lower().endswith((*SUFFIXES, *HDF5_SUFFIXES, *TABLE_SUFFIXES)) and takes(name):
            listing.refused[ascii(name)[1:-1]] = _BAD_NAME
    own_name = source.name or source.host
    for prefix in sorted(folders, key=lambda each: [natural_order(part) for part in each.split("/")]):
        own = folders[prefix]
        path, name = str(next(iter(own.values())).entry.url.parent), printable(prefix[:-1] or own_name)
        if not any(takes(each) for each in (name, *(printable(prefix + file) for file in own))):
            own = {file: each for file, each in own.items() if not file.lower().endswith(SUFFIXES)}
        try:
            _RemoteFolder(path, name, prefix, known, own, takes).add_to(listing, list(own))
        except OSError as error:
            listing.errors.append(str(error))
            if isinstance(error, UnreachableError):
                return listing
    entries = {prefix + file: each.entry for prefix, own in folders.items() for file, each in own.items()}
    root = RemoteFolder(source, entries).as_path()
    arrays = list_arrays(
        root, list(entries), sighted or {}, had_bags=had_bags, recall=known, takes=takes, problems=listing.errors
    )
    listing.captures += [(_InRemoteSet if each.in_set else Found)(*each) for each in arrays]
    return listing


class _InRemoteSet(Found):
    """It shares its files with other episodes, so it is read and archived through its set, as one in a folder is."""

    __slots__ = ()

    @property
    def is_remote(self) -> bool:
        return False


def _files(server: Server, source: Url) -> tuple[dict[str, Entry], list[str]]:
    """By path under the source. One capture comes with the files that share its stem."""
    problems: list[str] = []
    if stem(source.name) != source.name and server.entry(source):
        own = {source.name, source.name + LOG_SUFFIX, *(stem(source.name) + each for each in SIDECAR_SUFFIXES)}
        beside = server.beside(source.parent, stem(source.name))
        return {each.url.name: each for each in beside if each.url.name in own}, problems
    start = len((source / "").path)
    return {each.url.path[start:]: each for each in server.walk(source, problems)}, problems


def _is_fit(name: str) -> bool:
    return not _CONTROL.search(name) and len(name.rpartition("/")[2].encode(errors="surrogateescape")) <= _LONGEST_NAME


@dataclass(frozen=True)
class _RemoteFolder(Folder):
    files: Mapping[str, RemoteFile]
    takes: Callable[[str], bool]

    def found(self, file: str) -> Found | None:
        listed = self.files[file]
        name, entry = printable(self.prefix + file), listed.entry
        return Found(name, (str(listed),), listed.signature, entry.modified_s, entry.size)

    @property
    def has_metadata(self) -> bool:
        return rosbag2.METADATA_FILE in self.files

    def is_wanted(self, series: list[Found]) -> bool:
        return any(self.takes(name) for each in series for name in (each.name, self.joined_name(each)))
