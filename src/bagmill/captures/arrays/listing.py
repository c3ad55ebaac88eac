"""Lists each episode of a source's sets as a capture. A set whose files have not changed is not opened."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from bagmill.captures.arrays.contents import SERVER_ERRORS, translated
from bagmill.captures.arrays.excerpt import EpisodeFiles, Excerpt
from bagmill.captures.arrays.grouping import EPISODE, Group, groups_of
from bagmill.captures.names import natural_order, printable, stem
from bagmill.errors import CaptureError
from bagmill.remote.files import RemoteFolder
from bagmill.remote.server import UnreachableError

# After it, a signature tells the state of the whole set, which may change while the episode does not.
SET_MARK = "#"

Stats = dict[str, os.stat_result]


@dataclass(frozen=True)
class InSet:
    """An episode that is not one file by itself."""

    source: Path
    group: Group
    excerpt: Excerpt | None  # None if the set was not opened

    @property
    def folder(self) -> Path:
        return self.source / self.group.folder

    @property
    def set_name(self) -> str:
        return printable(self.group.name or self.source.absolute().name)

    def stems(self, name: str) -> list[str]:
        """A label file beside an HDF5 file describes all its episodes, but ManiSkill's JSON is its own."""
        is_shared = self.group.layout == "hdf5" and not name.rpartition("/")[2].startswith("traj_")
        return [stem(name), *([stem(self.set_name)] if is_shared else [])]

    def files(self, name: str) -> EpisodeFiles:
        try:
            excerpt = self.excerpt or self._by_name.get(name)
        except SERVER_ERRORS:
            excerpt = None  # so it waits for the next look
        if excerpt is None:
            raise FileNotFoundError(name)
        return EpisodeFiles(self.folder, excerpt)

    @cached_property
    def _by_name(self) -> dict[str, Excerpt]:
        return {_name(self, each): each for each in _excerpts(self)}

    def opened(self, excerpt: Excerpt) -> "InSet":
        """Without the rest of its set, which would be sent to a worker with every episode."""
        source = self.source
        if isinstance(source, RemoteFolder):
            source = source.only(self.group.folder + name for name in excerpt.files).as_path()
        return InSet(source, self.group._replace(files=[]), excerpt)

    def signature(self, excerpt: Excerpt, stats: Stats | None = None) -> str:
        own = [stats[name] if stats else (self.folder / name).stat() for name in excerpt.files]
        latest = max((each.st_mtime_ns for each in own), default=0)
        return f"{len(own)}:{latest}:{_digest(excerpt.to_bytes(), *map(_signature, own))}"


class Listed(NamedTuple):
    name: str
    paths: tuple[str, ...]
    signature: str
    modified_s: float
    size: int
    in_set: InSet | None = None


def list_arrays(
    source: Path,
    names: list[str],
    known: Mapping[str, str],
    *,
    had_bags: bool = False,
    recall: Callable[[str], str | None] = lambda _: None,
    takes: Callable[[str], bool] = lambda _: True,
    problems: list[str] | None = None,
) -> list[Listed]:
    """`names` are all the files under the source.

    The last three are for a server: signatures that are known only to one who has the name; which captures are
    wanted; and a place for what the server would not show.
    """
    sets = [InSet(source, group, None) for group in groups_of(names, source.absolute().name, had_bags=had_bags)]
    known = {each.set_name: signature for each in sets if (signature := recall(each.set_name))} | dict(known)
    by_state = defaultdict(list)
    for name, signature in known.items():
        if SET_MARK in signature:
            by_state[signature.partition(SET_MARK)[2].partition("/")[0]].append((name, signature))
    found: list[Listed] = []
    for group in (each.group for each in sets if takes(each.set_name) or not _is_one_episode(each.group)):
        stats = _stats(source / group.folder, group.files)
        group = group._replace(described_by=tuple(_stats(source, list(group.described_by))))
        if group.files[0] in stats or (stats and group.layout in ("lerobot", "rlds")):
            try:
                found += _listed(InSet(source, group._replace(files=list(stats)), None), stats, known, by_state)
            except SERVER_ERRORS as error:
                assert problems is not None
                problems.append(str(error))
                if isinstance(error, UnreachableError):
                    break
    return sorted(found, key=lambda each: natural_order(each.name))


def is_alone(signature: str) -> bool:
    """Whether it is of a capture that shares a set with no other."""
    return SET_MARK not in signature or signature.endswith("/1")


def _is_one_episode(group: Group) -> bool:
    """By its name alone. Any other must be opened, to learn the names of its episodes."""
    is_named_so = group.layout == "hdf5" and EPISODE.fullmatch(stem(group.files[0]))
    return group.layout == "tables" or bool(is_named_so)


def _listed(
    unopened: InSet, stats: Stats, known: Mapping[str, str], by_state: Mapping[str, list[tuple[str, str]]]
) -> Iterator[Listed]:
    group, folder = unopened.group, unopened.folder
    first, described = stats[group.files[0]], _stats(unopened.source, list(group.described_by))
    alone = Listed(
        unopened.set_name, (str(folder / group.files[0]),), _signature(first), _modified(first), first.st_size
    )
    if known.get(alone.name) == alone.signature and (group.layout == "hdf5" or len(stats) + len(described) == 1):
        yield alone
        return
    everything = [*stats.items(), *described.items()]
    state = _digest(alone.name, *(f"{name} {_signature(each)}" for name, each in everything))
    modified, size = max(_modified(each) for _, each in everything), sum(each.st_size for each in stats.values())
    before = by_state.get(state, [])
    if before and before[0][1].endswith(f"/{len(before)}"):
        paths: tuple[str, ...] = (str(unopened.source / group.name),)
        yield from (Listed(name, paths, each, modified, size // len(before), unopened) for name, each in before)
        return
    excerpts = _excerpts(unopened)
    for excerpt in excerpts:
        if excerpt.key or excerpt.problem:
            signature = f"{unopened.signature(excerpt, stats)}{SET_MARK}{state}/{len(excerpts)}"
            paths = tuple(str(folder / name) for name in excerpt.files) or alone.paths
            in_set = unopened.opened(excerpt)
            yield Listed(_name(unopened, excerpt), paths, signature, modified, size // len(excerpts), in_set)
        else:
            yield alone


def _name(in_set: InSet, excerpt: Excerpt) -> str:
    if in_set.group.layout == "tables" or not excerpt.key:
        return in_set.set_name
    return printable(f"{in_set.group.name}/{excerpt.key}".lstrip("/"))


def _excerpts(in_set: InSet) -> list[Excerpt]:
    group, folder = in_set.group, in_set.folder
    # As with a bag, a link to one file is that file.
    is_one_file = group.layout == "hdf5" or len(group.files) == 1
    outside = set() if is_one_file or isinstance(folder, RemoteFolder) else _outside(folder, group.files)
    metadata = (folder / name for name in group.files if name.startswith("meta/"))
    try:
        with translated(in_set.set_name.rpartition("/")[2], metadata):
            if strays := [name for name in outside if name.startswith("meta/") or name.endswith(".json")]:
                raise CaptureError(_leads_outside(min(strays)))
            if group.layout == "tables":
                if outside:
                    raise CaptureError(_leads_outside(min(outside)))
                lister = import_module("bagmill.captures.arrays.table_listing")
                excerpts = list(lister.list_episodes(in_set.source, group))
            else:
                lister = import_module(f"bagmill.captures.arrays.{group.layout}")
                excerpts = list(lister.list_episodes(folder, dict.fromkeys(group.files)))
    except SERVER_ERRORS:
        raise
    except (CaptureError, OSError) as error:
        if group.layout == "hdf5" and error.__cause__:
            return [Excerpt("hdf5", "", group.files[:1])]
        return [Excerpt(group.layout, "", [], is_whole=False, problem=str(error))]
    return [
        Excerpt(each.layout, each.key, [], problem=_leads_outside(min(stray)))
        if (stray := outside.intersection(each.files))
        else each
        for each in excerpts
    ]


def _outside(folder: Path, files: list[str]) -> set[str]:
    real = folder.resolve()
    # In Hugging Face's cache, every file of a snapshot is a link to a blob beside it.
    homes = [real, *(each.parent / "blobs" for each in real.parents if each.name == "snapshots")]
    return {name for name in files if not any(map((folder / name).resolve().is_relative_to, homes))}


def _leads_outside(name: str) -> str:
    return (
        f"its {name!r:.200} is a link that leads out of the set, which bagmill never follows. "
        "Copy the set with `cp -rL`, or download it into a folder of its own."
    )


def _stats(folder: Path, files: list[str]) -> Stats:
    """Of those that are plain files, and still there."""
    found = {}
    for name in files:
        try:
            if S_ISREG((stat := (folder / name).stat()).st_mode):
                found[name] = stat
        except OSError:
            continue
    return found


def _signature(stat: os.stat_result) -> str:
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def _modified(stat: os.stat_result) -> float:
    return min(stat.st_mtime, stat.st_ctime)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
