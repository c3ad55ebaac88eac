"""Tells which layout a tree of arrays has, and lists its episodes as the layout's description says."""

import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from bagmill.errors import CaptureError
from bagmill.project.layout import Layout, built_in_layouts, known_layout
from bagmill.project.templates import Variables, filled, matched, places_in
from bagmill.readers.datasets.attributes import is_exported, labels_in, parsed, plain, rate_in
from bagmill.readers.datasets.companions import files_like, fits_name, is_usable, variables_of
from bagmill.readers.datasets.contents import MAX_ARRAYS, MAX_EPISODES, Array, check_array, check_count, stated_rate
from bagmill.readers.datasets.episode_ref import TREE_KINDS, EpisodeFiles, EpisodeRef, tree_name
from bagmill.readers.datasets.grouping import EPISODE, Group
from bagmill.readers.datasets.omissions import LACKING
from bagmill.readers.datasets.places import JsonValue, Places, json_beside
from bagmill.readers.datasets.tree_kinds import open_tree
from bagmill.readers.datasets.trees import Tree, joined
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.files import AnyFolder
from bagmill.readers.names import SIDECAR_SUFFIXES, natural_order

_EXPORTED = ("ALOHA", "robomimic", "ManiSkill")  # the layouts that bagmill writes
_USUAL_NAMES = {"action", "actions", "observations", "obs", "qpos", "state"}
_NUMBERED = re.compile(r"(.*?)[-_./]?(\d+)([^\d]*)", re.DOTALL)  # around the last number of an array's path
_LIMB = re.compile(r"(arm|leg|hand|finger|robot|joint|motor|cam(era)?|im(g|age)|rgb|colou?r|depth)s?$", re.IGNORECASE)
_MOST_GROUPS = 20  # that are looked into, to tell a file's layout
_FEWEST_ROWS = 10  # of a file in no known layout, that no profile reads yet
_NO_EPISODE = f"it is no episode, since its arrays of numbers have fewer than {_FEWEST_ROWS} rows"
_UNUSED = "its layout's description does not say what it is"


class _Episode(NamedTuple):
    key: str
    group: str
    variables: Variables
    rows: range | None = None
    members: dict[str, str] | None = None  # of numbered arrays: the path of each topic


def list_tree(
    folder: AnyFolder, group: Group, wanted: Wanted, *, is_known: bool
) -> tuple[list[EpisodeRef], dict[str, str]]:
    """A tree's episodes, and by name under its group's folder, why each of its other parts is none.

    An episode that `is_known` stays one under any profile.
    """
    with ExitStack() as stack:
        tree, name = open_tree(group.layout, folder, group.files, stack), tree_name(group.files[0])
        layout = _recognized(tree, _path(folder, name), wanted.layouts)
        if layout is None and group.layout == "json":
            return [], dict.fromkeys(group.files[1:], _UNUSED)
        if layout is None:
            layout = _by_its_groups(tree)
            if not is_known and (why := _why_no_episode(tree, layout, wanted)):
                return [], {name or "./": why}
        lister = _Lister(tree, layout, folder, group)
        refs = list(lister.refs(is_own=layout in wanted.layouts))
        if layout.like == "robomimic" and layout not in wanted.layouts:
            # An episode's ID stays the same however much more a known layout has to say of a robomimic file.
            plain_refs = _Lister(tree, known_layout(layout.like), folder, group).refs(is_own=False)
            for ref, plain_ref in zip(refs, plain_refs, strict=True):
                if (ref.labels, ref.fps) != (plain_ref.labels, plain_ref.fps):
                    ref.where["known_by"] = plain_ref.labels, plain_ref.fps
    used = {file for ref in refs for file in ref.files}
    others = (file for file in group.files if not (name[-1:] in "/" and file.startswith(name)) and file not in used)
    unused = (file for file in others if not file.lower().endswith(SIDECAR_SUFFIXES))
    return refs, dict.fromkeys(unused, _UNUSED) | {joined(name, key): why for key, why in lister.omitted.items()}


def layout_of(files: EpisodeFiles) -> Layout | None:
    """The description that fits an episode where it lies in its source."""
    if files.ref.layout not in TREE_KINDS or files.plugin:
        return None
    with ExitStack() as stack:
        tree = open_tree(files.ref.layout, files.folder, files.ref.files, stack)
        return _recognized(tree, _path(files.folder, tree_name(files.ref.files[0])), files.layouts)


def _path(folder: AnyFolder, name: str) -> str:
    return posixpath.normpath(f"{folder.absolute()}/{name}")


def _recognized(tree: Tree, path: str, own: Sequence[Layout]) -> Layout | None:
    places = Places(tree)
    for layout in (layout for layout in (*own, *built_in_layouts()) if fits_name(layout, path)):
        first = _first_group(tree, layout) if layout.groups else _Episode("", layout.arrays, {})
        if first is None or (layout.groups and hasattr(places.node(first.group), "shape")):
            continue
        variables = variables_of(layout, path) | dict(first.variables)
        holds = partial(places.holds, group=first.group, variables=variables)
        if all(map(holds, layout.has)) and not any(map(holds, layout.lacks)):
            if layout in own or not is_exported(parsed(places.value("", first.group, {}))):
                return layout
            if layout.title in _EXPORTED:
                return layout.model_copy(update={"state": {}})  # it has one array with the whole state
    return None


def _first_group(tree: Tree, layout: Layout) -> _Episode | None:
    """A recorder may leave an empty group for a take that it broke off, which tells nothing of the layout."""
    groups = list(islice(_groups(tree, layout), _MOST_GROUPS))
    with suppress(CaptureError):  # a link out of the file fails only its own episode
        groups.sort(key=lambda episode: len(tree.children(episode.group)) < 2)
    return next(iter(groups), None)


def _groups(tree: Tree, layout: Layout) -> Iterator[_Episode]:
    """The groups that fit the template. An episode's key is its path from the first level that varies."""
    template = (layout.groups or "").strip("/")
    levels, paths = template.split("/"), [""]
    fixed = next((depth for depth, level in enumerate(levels) if {"*", "{"} & set(level)), len(levels) - 1)
    for level in levels:
        children = (joined(path, child) for path in paths for child in tree.children(path))
        paths = [child for child in children if matched(level, posixpath.basename(child)) is not None]
        check_count(len(paths), MAX_EPISODES, "groups")
    for path in sorted(paths, key=natural_order):
        yield _Episode(path.split("/", fixed)[-1], joined(path, layout.arrays), matched(template, path) or {})


def _by_its_groups(tree: Tree) -> Layout:
    """A tree in no known layout is one episode, unless it has groups such as episode_0, at its top or one below."""
    top = tree.children("")
    if _USUAL_NAMES & set(top):
        return Layout(numbered=_repeats_one_pattern(tree))
    has_arrays = any(hasattr(Places(tree).node(name), "shape") for name in top[:_MOST_GROUPS])
    for parent in ["", *(name for name in top[:_MOST_GROUPS] if not has_arrays and not {"*", "{"} & set(name))]:
        first = next(filter(EPISODE.fullmatch, tree.children(parent)), None)
        if first and tree.children(joined(parent, first)):
            word = re.sub(r"[\d_-]+$", "", first)
            return Layout(groups=joined(parent, f"{word}*{{episode}}"), fps=(f"/{parent}", "/"))
    return Layout(numbered=_repeats_one_pattern(tree))


def _repeats_one_pattern(tree: Tree) -> bool:
    """Whether all arrays with rows are numbered by episode, as states_0 and actions_0 or states/0 and actions/0 are.

    Two equally long sets may be two arms, so they stay together.
    """
    shapes, has_limbs = defaultdict[str, dict[str, tuple[int, ...]]](dict), True
    for path, array in islice(tree.arrays(""), MAX_EPISODES):
        if array.shape and array.shape[0] >= _FEWEST_ROWS:
            if not (match := _NUMBERED.fullmatch(path)):
                return False
            is_prefix = match[3] and not EPISODE.fullmatch(path[: match.end(2)])  # as in robot0_joints
            has_limbs &= bool(is_prefix or _LIMB.search(match[1]))
            shapes[match[2]][_unnumbered(match)] = array.shape
    lengths = {min(shape[0] for shape in own.values()) for own in shapes.values()}
    topics = Counter(topic for own in shapes.values() for topic in own)
    if len(shapes) < 2 or 2 * min(topics.values()) <= len(shapes):
        return False
    is_wide = all(any(math.prod(shape[1:]) > 1 for shape in own.values()) for own in shapes.values())
    return not has_limbs and (len(lengths) > 1 or (is_wide and len(shapes) > 2))


def _unnumbered(match: re.Match[str]) -> str:
    return (match[1] + match[3]).strip("-_./") or "data"


def _why_no_episode(tree: Tree, layout: Layout, wanted: Wanted) -> str | None:
    """A source may hold other trees than episodes, such as a calibration or a model's weights."""
    group = next(_groups(tree, layout)).group if layout.groups else ""
    if layout.numbered or _USUAL_NAMES & set(tree.children(group)):
        return None
    arrays = dict(islice(tree.arrays(group), MAX_ARRAYS + 1))
    if wanted.topics:
        return (
            None
            if {topic.strip("/") for topic in wanted.topics} & arrays.keys()
            else f"it is no episode, since {wanted.why_not}"
        )
    lengths = Counter(array.shape[0] for array in arrays.values() if array.shape and array.dtype.kind in "fiu")
    return None if lengths and lengths.most_common(1)[0][0] >= _FEWEST_ROWS else _NO_EPISODE


class _Lister:
    def __init__(self, tree: Tree, layout: Layout, folder: AnyFolder, group: Group) -> None:
        self._tree, self._layout, self._kind, self._places = tree, layout, group.layout, Places(tree)
        self._name, self._names = tree_name(group.files[0]), sorted(group.files[1:])
        self._variables = variables_of(layout, _path(folder, self._name))
        self._total = 0  # the rows of all episodes, where they lie end to end
        self.omitted: dict[str, str] = {}  # by key, the reason
        for name, template in layout.beside.items():
            for file, _ in islice(self._files_like(template, self._variables), 1):
                self._places.beside[name] = json_beside(folder / file)

    def refs(self, *, is_own: bool) -> Iterator[EpisodeRef]:
        layout, masks = self._layout, self._masks()
        for episode in self._episodes():
            if not (episode.key or is_own or layout.adds_to_a_file) and self._kind == "hdf5":
                yield EpisodeRef("hdf5", "", [self._name])
                continue
            variables = self._variables | dict(episode.variables)
            entry = self._entry(episode)
            self._places.beside["entry"] = JsonValue(entry)
            labels = {name: self._places.first(at, episode.group, variables) for name, at in layout.labels.items()}
            labels |= {"masks": [labels["masks"]]} if isinstance(labels.get("masks"), str) else {}
            labels = labels_in(labels | {key: value for key, value in entry.items() if key not in layout.not_labels})
            # A demonstration that the file's masks leave out must not be drawn into them again.
            labels |= {"masks": masks.get(episode.key, [])} if masks else {}
            files = self._tree.files(episode.group, episode.rows)
            where = self._where(episode, variables, files)
            # An episode that the list beside its file lacks is not whole, since the list may still be on its way.
            is_whole = bool(entry) or not (layout.entry and layout.groups)
            yield EpisodeRef(self._kind, episode.key, files, where, labels, self._fps(episode, variables), is_whole)

    def _where(self, episode: _Episode, variables: Variables, files: list[str]) -> dict[str, Any]:
        """What reading an episode needs of the description. Its cameras' files are added to `files`."""
        layout, where = self._layout, dict[str, Any](group=episode.group)
        if layout.simulator:
            values = {name: self._places.value(at, episode.group, variables) for name, at in layout.simulator.items()}
            where["simulator"] = {name: value for name, value in values.items() if value is not None}
        if episode.members:
            where["members"] = episode.members
        if episode.rows is not None:
            where["rows"] = [episode.rows.start, episode.rows.stop, self._total]
        for topic, members in self._cameras(episode, variables).items():
            frames = [frame for _, frame in members if frame is not None]
            where.setdefault("cameras", {})[topic] = {"first": len(files), "count": len(members), "numbers": frames}
            files += [file for file, _ in members]
        keys = "time", "sparse", "channels", "videos_run_on"
        return where | {key: getattr(layout, key) for key in keys if getattr(layout, key)}

    def _cameras(self, episode: _Episode, variables: Variables) -> dict[str, list[tuple[str, int | None]]]:
        """By topic, its video, or its pictures with their numbers. A file goes to the first template that fits it."""
        cameras, taken = defaultdict(list), set[str]()
        for topic, template in self._layout.cameras.items():
            stated = {place: self._places.value(place, episode.group, variables) for place in places_in(template)}
            known = {**variables, **{place: str(value) for place, value in stated.items()}}
            for file, values in self._files_like(template, known):
                if file not in taken:
                    taken.add(file)
                    cameras[filled(topic, values)].append((file, int(values["frame"]) if "frame" in values else None))
        return {
            topic: sorted(members, key=lambda member: (member[1], natural_order(member[0])))
            for topic, members in cameras.items()
        }

    def _files_like(self, template: str, variables: Variables) -> Iterator[tuple[str, dict[str, str]]]:
        is_known = is_usable(template, self._layout, variables)
        return files_like(template, self._name, variables, self._names if is_known else ())

    def _entry(self, episode: _Episode) -> dict[str, Any]:
        variables = self._variables | dict(episode.variables)
        return parsed(self._places.value(self._layout.entry, episode.group, variables)) if self._layout.entry else {}

    def _fps(self, episode: _Episode, variables: Variables) -> float | None:
        for place in self._layout.fps:
            value = self._places.value(place, episode.group, variables) if isinstance(place, str) else place
            if rate := stated_rate(value) or rate_in(parsed(value)):
                return rate
        factors = [self._places.value(place, episode.group, variables) for place in self._layout.step_s]
        is_stated = factors and all(isinstance(factor, int | float) and factor > 0 for factor in factors)
        return stated_rate(round(1 / math.prod(factors), 9)) if is_stated else None

    def _masks(self) -> dict[str, list[str]]:
        masks = defaultdict(list)
        for mask, array in self._tree.arrays(self._layout.masks) if self._layout.masks else ():
            check_array(mask, array.shape, array.dtype.itemsize)
            for key in np.ravel(array[()]):
                masks[plain(key)].append(mask)
        return masks

    def _episodes(self) -> list[_Episode]:
        layout = self._layout
        if layout.groups:
            return self._listed_groups()
        if layout.numbered:
            return self._numbered()
        ends = self._stated_ends() if layout.ends else self._flagged_ends()
        if not layout.ends and len(ends) < 2:
            return [_Episode("", layout.arrays, {})]
        check_count(len(ends), MAX_EPISODES, "episodes")
        return [
            _Episode(f"episode_{number}", layout.arrays, {"episode": str(number)}, range(*rows))
            for number, rows in enumerate(pairwise([0, *ends]))
        ]

    def _numbered(self) -> list[_Episode]:
        group, members = self._layout.arrays, defaultdict[str, dict[str, str]](dict)
        for path, array in islice(self._tree.arrays(group), MAX_EPISODES):
            if match := _NUMBERED.fullmatch(path):
                members[match[2]][_unnumbered(match)] = path
            elif array.shape:
                self.omitted[path] = "its name has no episode's number"
        return [_Episode(f"episode_{n}", group, {"episode": n}, None, members[n]) for n in sorted(members, key=int)]

    def _listed_groups(self) -> list[_Episode]:
        """Where a file beside the tree lists episodes, only those count, as in ManiSkill's loader."""
        layout, held = self._layout, list(_groups(self._tree, self._layout))
        parent, _, pattern = (layout.groups or "").strip("/").rpartition("/")
        if parent and not {"*", "{"} & set(parent):
            why = (
                "its name ends in no number, as demo_0 does" if "{episode}" in pattern else f"it is not like {pattern}"
            )
            self.omitted |= {name: why for name in self._tree.children(parent) if matched(pattern, name) is None}
        if not layout.entry:
            return held
        listed = [episode for episode in held if self._entry(episode)] or held
        unlisted = {episode.key for episode in held} - {episode.key for episode in listed}
        self.omitted |= dict.fromkeys(sorted(unlisted), "its JSON file does not list it")
        place, _, selector = layout.entry.rpartition("/")
        key, _, value = selector.partition("=")
        entries = self._places.value(place, "", self._variables) if value == "{episode}" else None
        keys = {episode.key for episode in held}
        for entry in map(parsed, entries if isinstance(entries, list) and "*" not in pattern else ()):
            if (name := filled(pattern, {"episode": str(entry.get(key))})) not in keys:
                self.omitted[name] = LACKING
        return listed

    def _stated_ends(self) -> list[int]:
        path, arrays = self._layout.ends or "", islice(self._tree.arrays(self._layout.arrays), MAX_ARRAYS)
        ends = self._values(path)
        if ends is None or ends.ndim != 1 or (ends % 1).any() or (np.diff(ends.astype(int), prepend=0) < 0).any():
            raise CaptureError(f"its {path!r} is no rising list of the rows at which episodes end. Correct it.")
        if len(ends) and not ends[-1]:
            raise CaptureError(f"its {path!r} holds only zeros, as when its chunk is missing. Copy the set whole.")
        lengths = Counter(array.shape[0] for _, array in arrays if array.shape)
        last = int(ends[-1]) if len(ends) else 0
        self._total = last if last in lengths or not lengths else lengths.most_common(1)[0][0]
        if self._total > last:
            self.omitted[f"rows from {last}"] = f"they follow the last end in {path}"
        return [int(end) for end in ends]

    def _flagged_ends(self) -> list[int]:
        """A flag may stay set for some rows, as at a maze's goal, and the episode then ends with the last of them."""
        ends = set[int]()
        for name in self._layout.end_flags:
            if (flags := self._values(joined(self._layout.arrays, name))) is not None and len(flags):
                is_end = np.ravel(flags.reshape(len(flags), -1).any(axis=1))
                self._total = len(flags)
                ends |= {len(flags), *(np.flatnonzero(is_end[:-1] & ~is_end[1:]) + 1).tolist()}
        return sorted(ends)

    def _values(self, path: str) -> Array | None:
        array = self._tree.node(path)
        if not getattr(array, "shape", None) or array.dtype.kind not in "fiub":
            return None
        check_array(path, (1, *array.shape), array.dtype.itemsize)
        return np.asarray(array[:])
