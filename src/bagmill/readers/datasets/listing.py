"""Lists each episode of a source's sets as a capture. A set whose files have not changed is not opened."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import NamedTuple

from bagmill.errors import CaptureError
from bagmill.readers.datasets.contents import SERVER_ERRORS, translated
from bagmill.readers.datasets.episode_ref import PLUGIN_LAYOUT, TREE_KINDS, EpisodeFiles, EpisodeRef
from bagmill.readers.datasets.grouping import EPISODE, Group, groups_of, why_unused
from bagmill.readers.datasets.omissions import LACKING, omissions
from bagmill.readers.datasets.registry import reader_of
from bagmill.readers.datasets.wanted import ANYTHING, Wanted
from bagmill.readers.files import AnyFolder, FileState, file_state, subfolder
from bagmill.readers.names import NO_PLAIN_FILE, SIDECAR_SUFFIXES, natural_order, printable, stem
from bagmill.remote.files import RemoteFolder
from bagmill.remote.server import UnreachableError

# What follows this mark in a signature is the state of the whole set, which may change while the episode does not.
SET_MARK = "#"
_NOTED = "!"  # ends the signatures of a set that has a note

Stats = dict[str, FileState]


class Note(NamedTuple):
    """What opening some files showed. It is kept under a digest of their state, so that they are not opened again."""

    episodes: int
    ignored: dict[str, str]  # by name, the reason


@dataclass(frozen=True)
class InSet:
    """An episode that is not one file by itself."""

    source: AnyFolder
    group: Group
    ref: EpisodeRef | None  # None if the set was not opened
    wanted: Wanted = ANYTHING

    @property
    def folder(self) -> AnyFolder:
        return subfolder(self.source, self.group.folder)

    @property
    def set_name(self) -> str:
        return printable(self.group.name or self.source.absolute().name)

    def stems(self, name: str) -> list[str]:
        """The stems that an episode's label files may have. One beside a tree describes all its episodes."""
        of_set = [stem(self.set_name), self.set_name] if self.group.layout in TREE_KINDS else []
        return [stem(name), name, *of_set]

    def files(self, name: str) -> EpisodeFiles:
        try:
            ref = self.ref or self._by_name.get(name)
        except SERVER_ERRORS:
            ref = None  # the episode waits for the next scan
        if ref is None:
            raise FileNotFoundError(name)
        return EpisodeFiles(self.folder, ref, layouts=self.wanted.layouts)

    @cached_property
    def _by_name(self) -> dict[str, EpisodeRef]:
        return {_name(self, ref): ref for ref in _open(self, is_known=True)[0]}

    def opened(self, ref: EpisodeRef) -> "InSet":
        """One episode without the rest of its set, which would otherwise be sent to a worker with every episode."""
        source = self.source
        if isinstance(source, RemoteFolder):
            source = source.only(self.group.folder + name for name in ref.files)
        return InSet(source, self.group._replace(files=[]), ref, Wanted(layouts=self.wanted.layouts))

    def signature(self, ref: EpisodeRef, stats: Stats | None = None) -> str:
        states = [stats[name] if stats else file_state(self.folder / name) for name in ref.files]
        latest = max((state.modified_ns for state in states), default=0)
        return f"{len(states)}:{latest}:{_digest(ref.own_bytes(), *(state.signature for state in states))}"


class Listed(NamedTuple):
    name: str
    paths: tuple[str, ...]
    signature: str
    modified_s: float
    size: int
    in_set: InSet | None = None


@dataclass(frozen=True)
class Earlier:
    """What earlier scans of a source found."""

    signatures: Mapping[str, str] = field(default_factory=dict)  # by name, or by the hash of a forgotten one
    recall: Callable[[str], str | None] = lambda _: None  # by name, for signatures that cannot be listed
    notes: Mapping[str, Note] = field(default_factory=dict)


FIRST_LOOK = Earlier()


@dataclass
class ArrayListing:
    """What a source holds besides bags."""

    episodes: list[Listed] = field(default_factory=list)
    unopened: list[Listed] = field(default_factory=list)  # left out by the robot's patterns
    grouped: set[str] = field(default_factory=set)  # the files that are accounted for here
    metadata: set[str] = field(default_factory=set)
    parts: set[str] = field(default_factory=set)  # JSON files that belong to episodes, and are no label files
    ignored: dict[str, str] = field(default_factory=dict)  # by name, the reason
    notes: dict[str, Note] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # what a server would not show


def list_arrays(
    source: AnyFolder,
    names: list[str],
    bags: Collection[str],
    earlier: Earlier,
    wanted: Wanted,
    takes: Callable[[str], bool] = lambda _: True,
) -> ArrayListing:
    """List what a source holds besides bags. `names` are all its files, and `bags` its captures so far.

    An episode that the robot does not take, as `takes` says, is not opened.
    """
    lister = _Lister(source, earlier, replace(wanted, has_bags=wanted.has_bags or bool(bags)), takes)
    groups, described = list(groups_of(names, source.absolute(), bags, wanted)), defaultdict(list)
    for group in groups:
        lister.listing.grouped.update(group.folder + name for name in group.data)
        for name in (name for name in group.described_by if name.rpartition("/")[0] != group.name):
            described[name].append(group.name)
    steps = [partial(lister.add, group) for group in groups]
    steps += [partial(lister.add_lacking, *pair) for pair in described.items() if not lister.wanted.only_bags]
    for step in steps:
        try:
            step()
        except SERVER_ERRORS as error:
            lister.listing.problems.append(str(error))
            if isinstance(error, UnreachableError):
                break
    lister.listing.episodes.sort(key=lambda episode: natural_order(episode.name))
    return lister.listing


class _Lister:
    def __init__(self, source: AnyFolder, earlier: Earlier, wanted: Wanted, takes: Callable[[str], bool]) -> None:
        self._source, self._earlier, self.wanted, self._takes = source, earlier, wanted, takes
        self.listing = ArrayListing()
        self._by_state = defaultdict(list)
        for name, signature in earlier.signatures.items():
            if SET_MARK in signature:
                self._by_state[_state_in(signature)].append((name, signature))

    def add(self, group: Group) -> None:
        name = InSet(self._source, group, None).set_name
        known = self._earlier.signatures.get(name) or self._earlier.recall(name)
        if self.wanted.only_bags and group.layout in ("tables", *TREE_KINDS) and not known:
            unread = (file for file in group.files if not file.lower().endswith(SIDECAR_SUFFIXES))
            self.listing.ignored |= {printable(group.folder + file): self.wanted.why_not for file in unread}
            return
        stats, described = (
            _stats(subfolder(self._source, group.folder), group.files),
            _stats(self._source, group.described_by),
        )
        if len(stats) < len(group.files):
            odd = (printable(group.folder + file) for file in group.files if file not in stats)
            self.listing.ignored |= dict.fromkeys(odd, NO_PLAIN_FILE)
        if group.files[0] not in stats and not (stats and group.layout in ("lerobot", "rlds")):
            self.listing.grouped -= {group.folder + file for file in stats}
            return
        group, first = group._replace(files=list(stats), described_by=tuple(described)), next(iter(stats.values()))
        path = str(self._source / (group.folder + group.files[0]))
        alone = Listed(name, (path,), first.signature, first.arrived_ns / 1e9, first.size)
        if _is_one_episode(group) and not self._takes(name):
            self.listing.unopened += (episodes := [alone])
        elif group.layout == PLUGIN_LAYOUT or (
            known == alone.signature
            and (not self.wanted.layouts if group.layout == "hdf5" else len(stats) + len(described) == 1)
        ):
            self.listing.episodes += (episodes := [alone])
        else:
            episodes = self._listed(InSet(self._source, group, None, self.wanted), alone, stats, described, known)
            self.listing.episodes += episodes
        self.listing.metadata.update(map(printable, group.metadata if episodes else ()))
        self.listing.parts.update(map(printable, group.parts if episodes else ()))

    def add_lacking(self, metadata: str, episodes: list[str]) -> None:
        """Note the episodes that a metadata file above some tables lists, but that are not there."""
        for stat in _stats(self._source, [metadata]).values():
            state = _digest(metadata, stat.signature, episodes)
            if not (note := self._earlier.notes.get(state)):
                from bagmill.readers.datasets import table_listing

                ids = []
                with suppress(CaptureError, PermissionError):  # its episodes then fail, and say so
                    ids = table_listing.lacking_episodes(self._source / metadata, episodes)
                note = Note(0, {printable(f"{metadata}/{episode}"): LACKING for episode in ids})
            self._keep(state, note)

    def _listed(
        self, unopened: InSet, alone: Listed, stats: Stats, described: Stats, known: str | None
    ) -> list[Listed]:
        group, everything = unopened.group, [*stats.items(), *described.items()]
        own = self.wanted.layouts if group.layout in TREE_KINDS else ()
        judged_by = self.wanted if group.layout == "tables" else [layout.model_dump() for layout in own] or None
        state = _digest(alone.name, judged_by, *(f"{name} {file.signature}" for name, file in everything))
        modified, size = max(file.arrived_ns for _, file in everything) / 1e9, sum(file.size for file in stats.values())
        note, before = self._earlier.notes.get(state), self._by_state.get(state, [])
        if not before and known and _state_in(known) == state:
            before = [(alone.name, known)]
        # Whether a tree in no known layout is an episode depends on what the profile reads.
        if_none = _digest(state, self.wanted) if group.layout in TREE_KINDS else state
        if none := self._earlier.notes.get(if_none) if if_none != state else None:
            self._keep(if_none, none)
            return []
        if note and ((not note.episodes and if_none == state) or known == alone.signature):
            self._keep(state, note)
            return [alone] * note.episodes
        if before and before[0][1].endswith(f"/{len(before)}{_NOTED * bool(note)}"):
            if note:
                self._keep(state, note)
            paths: tuple[str, ...] = (str(subfolder(self._source, group.name)),)
            return [Listed(name, paths, earlier, modified, size // len(before), unopened) for name, earlier in before]
        refs, ignored = _open(unopened, is_known=bool(known))
        episodes, of_set = [], f"{SET_MARK}{state}/{len(refs)}{_NOTED * bool(ignored)}"
        for ref in refs:
            if ref.key or ref.problem or (ref.where and group.layout in TREE_KINDS):
                signature, in_set = unopened.signature(ref, stats) + of_set, unopened.opened(ref)
                paths = tuple(str(unopened.folder / name) for name in ref.files) or alone.paths
                episodes.append(Listed(_name(unopened, ref), paths, signature, modified, size // len(refs), in_set))
            else:
                episodes.append(alone)
        if ignored or ((described or own) and episodes == [alone]) or (not refs and if_none != state):
            self._keep(state if refs else if_none, Note(len(refs), ignored))
        return episodes

    def _keep(self, state: str, note: Note) -> None:
        self.listing.notes[state] = note
        self.listing.ignored |= note.ignored


def _state_in(signature: str) -> str:
    return signature.partition(SET_MARK)[2].partition("/")[0]


def _is_one_episode(group: Group) -> bool:
    """Whether a group is one episode by its name alone.

    Any other must be opened, to learn the names of its episodes.
    """
    is_named_so = group.layout == "hdf5" and EPISODE.fullmatch(stem(group.files[0]))
    return group.layout in ("tables", PLUGIN_LAYOUT) or bool(is_named_so)


def _name(in_set: InSet, ref: EpisodeRef) -> str:
    if in_set.group.layout == "tables" or not ref.key:
        return in_set.set_name
    return printable(f"{in_set.group.name}/{ref.key}".lstrip("/"))


def _open(in_set: InSet, *, is_known: bool) -> tuple[list[EpisodeRef], dict[str, str]]:
    """A set's episodes, and by name under the source, why each of its other files is no episode."""
    group, folder = in_set.group, in_set.folder
    # As with a bag, a link to one file is that file. So is a link to the JSON beside an HDF5 file.
    linked = [name for name in group.files[1:] if not name.endswith(".json")] if group.layout == "hdf5" else group.files
    outside = _outside(folder, linked) if len(group.files) > 1 else set()
    described = group.files[:1] if group.layout in TREE_KINDS else [f for f in group.files if f.startswith("meta/")]
    metadata, ignored = (folder / name for name in described), dict[str, str]()
    try:
        with translated(in_set.set_name.rpartition("/")[2], metadata):
            if strays := [name for name in outside if name.startswith("meta/") or name.endswith(".json")]:
                raise CaptureError(_leads_outside(min(strays)))
            if group.layout == "tables":
                # The module loads large libraries, and a project of bags needs none of them.
                from bagmill.readers.datasets import table_listing

                if outside:
                    raise CaptureError(_leads_outside(min(outside)))
                tables, ignored = table_listing.sort_tables(folder, group, in_set.wanted, is_known=is_known)
                refs = list(table_listing.list_episodes(in_set.source, group, tables))
                ignored |= {name: why_unused(name) for name in group.files if not tables and name not in ignored}
            elif group.layout in TREE_KINDS:
                from bagmill.readers.datasets.tree_listing import list_tree

                refs, ignored = list_tree(folder, group, in_set.wanted, is_known=is_known)
            else:
                refs = list(reader_of(group.layout).list_episodes(folder, dict.fromkeys(group.files)))
                ignored = omissions(folder, group, refs)
    except SERVER_ERRORS:
        raise
    except (CaptureError, OSError) as error:
        if group.layout == "hdf5" and error.__cause__:
            return [EpisodeRef("hdf5", "", group.files[:1])], {}
        if group.layout == "json" and len(group.files) == 1 and not is_known:
            return [], {}  # it may be anything, such as a label file
        return [EpisodeRef(group.layout, "", [], is_whole=False, problem=str(error))], {}
    refs = [
        EpisodeRef(ref.layout, ref.key, [], problem=_leads_outside(min(stray)))
        if (stray := outside.intersection(ref.files))
        else ref
        for ref in refs
    ]
    return refs, {printable(group.folder + name): why for name, why in ignored.items()}


def _outside(folder: AnyFolder, files: list[str]) -> set[str]:
    def real(name: str) -> PurePath:
        return folder.real(name) if isinstance(folder, RemoteFolder) else (folder / name).resolve()

    # In Hugging Face's cache, every file of a snapshot is a link to a blob beside it.
    homes = [real(""), *(parent.parent / "blobs" for parent in real("").parents if parent.name == "snapshots")]
    return {name for name in files if not any(map(real(name).is_relative_to, homes))}


def _leads_outside(name: str) -> str:
    return (
        f"its {name!r:.200} is a link that leads out of the set, which bagmill never follows. "
        "Copy the set with `cp -rL`, or download it into a folder of its own."
    )


def _stats(folder: AnyFolder, files: Iterable[str]) -> Stats:
    """The states of the files that are plain files, and still there."""
    states = {}
    for name in files:
        try:
            if (stat := file_state(folder / name)).is_plain:
                states[name] = stat
        except OSError:
            continue
    return states


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
