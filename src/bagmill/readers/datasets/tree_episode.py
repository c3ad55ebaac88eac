"""Reads one episode of a tree of arrays, with the videos and pictures that its reference names."""

import posixpath
import re
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.formats.hdf5 import names as keys
from bagmill.formats.names import FINAL_IS_REPEATED
from bagmill.project.templates import filled, matched
from bagmill.readers.datasets.attributes import is_exported, labels_in, parsed, plain, rate_in
from bagmill.readers.datasets.contents import (
    MAX_ARRAYS,
    ArrayColumn,
    Contents,
    PictureColumn,
    check_array,
    check_count,
    file_form,
    picture_file,
    raw_form,
)
from bagmill.readers.datasets.episode_ref import VIDEO_SUFFIXES, EpisodeRef
from bagmill.readers.datasets.row_times import nanoseconds
from bagmill.readers.datasets.tree_kinds import open_tree
from bagmill.readers.datasets.trees import Tree, joined
from bagmill.readers.datasets.video_file import NoDepthError, video_frames
from bagmill.readers.files import AnyFolder

_REPEATS = re.compile(f"{keys.JPEG_LENGTHS}$|{keys.NEXT_OBS}/|{keys.FINAL_OBS}/")
_LEADS = (keys.ACTION, keys.ACTIONS, keys.STATE, "terminated", keys.REWARDS)


class _Rows:
    """Some rows of an array in which episodes lie end to end."""

    def __init__(self, array: Any, rows: range) -> None:
        self._array, self._rows = array, rows
        self.shape, self.dtype, self.attrs = (len(rows), *array.shape[1:]), array.dtype, getattr(array, "attrs", {})

    def __getitem__(self, index: int | slice) -> Any:
        rows = self._rows[index]
        return self._array[rows if isinstance(rows, int) else slice(rows.start, rows.stop)]


def read_simulator(folder: AnyFolder, ref: EpisodeRef) -> dict[str, Any]:
    with ExitStack() as stack:
        tree, group = open_tree(ref.layout, folder, ref.files, stack), ref.where.get("group", "")
        attributes = parsed(tree.node(posixpath.dirname(group))) | parsed(tree.node(group))
    simulator = {keys.MODEL_FILE: attributes.get(keys.MODEL_FILE)}
    if is_exported(attributes):  # the environment that an exported file names may only be a stand-in
        simulator |= parsed(attributes.get(keys.SIMULATOR_SETTINGS))
    else:
        simulator |= {name: parsed(attributes.get(name)) or None for name in (keys.ENV_ARGS, keys.EP_META)}
        simulator |= ref.where.get("simulator", {})
    return {name: value for name, value in simulator.items() if value is not None}


def read_episode(folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> Contents:
    tree, group = open_tree(ref.layout, folder, ref.files, stack), ref.where.get("group", "")
    members = {topic: tree.node(joined(group, path)) for topic, path in ref.where.get("members", {}).items()}
    attributes, arrays = dict(parsed(tree.node(group))), members or dict(islice(tree.arrays(group), MAX_ARRAYS + 1))
    check_count(len(arrays), MAX_ARRAYS, "arrays in one episode")
    for name in (name for name, array in arrays.items() if array.shape == ()):
        attributes.setdefault(name, plain(arrays[name][()]))
    contents = Contents(fps=(stated_fps := rate_in(attributes)) or ref.fps)
    _read_arrays(contents, tree, {name: array for name, array in arrays.items() if array.shape}, ref, attributes)
    _join_states(contents)
    _spread(contents, ref.where.get("sparse", {}))
    _add_cameras(contents, folder, ref, stack)
    if clock := ref.where.get("time"):
        _add_times(contents, clock.strip("/"))
    if "group" not in ref.where:
        _check_one_episode(contents)
    for name, column in contents.topics.items():
        if isinstance(column, PictureColumn) and (ref.where.get("channels") or is_exported(attributes)):
            stated = {"channels": ref.where["channels"]} if "channels" in ref.where and "depth" not in name else {}
            contents.topics[name] = replace(column, form=column.form | stated, assumed_channels=None)
    contents.final_is_repeated = bool(attributes.get(FINAL_IS_REPEATED))
    attributes = parsed(attributes.get(keys.EP_META)) | attributes
    masks = {name: value for name, value in ref.labels.items() if name == "masks"}
    contents.exported = attributes if is_exported(attributes) else None
    contents.labels = labels_in(attributes) | masks if is_exported(attributes) else ref.labels | labels_in(attributes)
    if known_by := ref.where.get("known_by"):
        contents.known_by = known_by[0] | labels_in(attributes), stated_fps or known_by[1]
    return contents


def _read_arrays(
    contents: Contents, tree: Tree, whole: dict[str, Any], ref: EpisodeRef, attributes: dict[str, Any]
) -> None:
    rows = {name: range(array.shape[0]) for name, array in whole.items()}
    if "rows" in ref.where:
        start, stop, total = ref.where["rows"]
        if stop > total:
            raise CaptureError(f"it ends at row {stop:,}, but its set's arrays have {total:,}. Copy the set whole.")
        others = [name for name in rows if len(rows[name]) != total]
        contents.unread |= dict.fromkeys(others, "has no row for each step of its set.")
        rows = {name: range(start, stop) for name in rows if name not in others}
    if not rows:
        raise CaptureError("it holds no array with a row for each step. Give a file that holds an episode.")
    lengths = Counter(len(taken) for taken in rows.values() if taken) or Counter([0])
    steps = contents.steps = next((len(rows[name]) for name in _LEADS if name in rows), lengths.most_common(1)[0][0])
    arrays = {name: _Rows(whole[name], taken) for name, taken in rows.items()}
    for name, array in arrays.items():
        if _REPEATS.match(name) or (name.endswith("qvel") and array.attrs.get(keys.IS_DERIVED)):
            continue
        if why := tree.lacks(whole[name], rows[name]):
            contents.unread[name] = why
            continue
        next_obs = arrays[f"next_{name}"] if len(rows.get(f"next_{name}", ())) == len(rows[name]) == steps > 0 else None
        column = tree.pictures(name, whole[name], rows[name]) or _topic(
            name, array, next_obs, is_swapped=bool(attributes.get(keys.IS_COMPRESSED))
        )
        if column:
            contents.topics[name] = column
        else:
            contents.unread[name] = f"holds {_kind(array.dtype)}, but plain numbers, text or pictures are expected."
        if isinstance(column, ArrayColumn) and next_obs is not None and not _follows(next_obs, column):
            contents.topics[f"next_{name}"] = ArrayColumn(next_obs[:])


def _kind(dtype: np.dtype[Any]) -> str:
    """A tree gives what it cannot read a dtype whose one field says what it is."""
    return dtype.names[0] if dtype.names and dtype.names[0].endswith(" data") else str(dtype)


def _spread(contents: Contents, sparse: dict[str, str]) -> None:
    """Give a row for each step to arrays that have only the rows that another lists. A value holds until the next."""
    steps = contents.steps or 0
    for template, index_template in sparse.items():
        for name, column in list(contents.topics.items()):
            variables = matched(template, name)
            index = None if variables is None else contents.topics.get(filled(index_template, variables))
            if not (isinstance(column, ArrayColumn) and isinstance(index, ArrayColumn)) or index is column:
                continue
            rows = index.values.ravel()
            if 0 < column.count == len(rows) < steps and (np.diff(rows) > 0).all() and 0 <= rows[0] <= rows[-1] < steps:
                latest = np.searchsorted(rows, np.arange(steps), "right") - 1
                # Until its first command a part rests, and that command is where it stands.
                contents.topics[name] = replace(column, values=column.values[np.maximum(latest, 0)])


def _add_cameras(contents: Contents, folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> None:
    for topic, camera in ref.where.get("cameras", {}).items():
        names = ref.files[camera["first"] : camera["first"] + camera["count"]]
        contents.unread.pop(topic, None)
        if not names[0].lower().endswith(VIDEO_SUFFIXES):
            read, numbers = partial(picture_file, [folder / name for name in names]), camera["numbers"]
            column = PictureColumn(len(names), file_form(topic), read, numbers=np.array(numbers) if numbers else None)
        elif len(names) > 1:
            raise CaptureError(f"both {names[0]} and {names[1]} fit its camera {topic!r}. Give each its own name.")
        else:
            try:
                frames = video_frames(folder / names[0], stack, is_depth="depth" in topic.lower())
            except NoDepthError as error:
                contents.unread[topic] = str(error)
                continue
            column = replace(frames, runs_on="videos_run_on" in ref.where)
        contents.topics[topic] = column


def _add_times(contents: Contents, name: str) -> None:
    """Give the steps the times in this array."""
    clock = contents.topics.get(name)
    if (
        not isinstance(clock, ArrayColumn)
        or clock.values.dtype.kind not in "fiu"
        or clock.values.size != contents.steps
    ):
        raise CaptureError(f"it has no array {name!r} with a time for each step. Correct `time` in its description.")
    unit = re.search(r"_(s|ms|us|ns)$", name)
    times = nanoseconds(repr(name), clock.values.ravel(), unit[1] if unit else "", contents.fps)
    if times is not None and (is_back := np.diff(times) < 0).any():
        raise CaptureError(f"its time goes back after row {np.argmax(is_back) + 1}. Sort it, or split it there.")
    contents.topics[name] = replace(clock, times_ns=times)


def _check_one_episode(contents: Contents) -> None:
    """Refuse a file whose episodes lie end to end, unless a description splits it."""
    for name in ("terminals", "timeouts"):
        if isinstance(ends := contents.topics.get(name), ArrayColumn) and ends.values.dtype.kind in "fiub":
            is_end = np.ravel(ends.values.any(axis=tuple(range(1, ends.values.ndim))))
            if count := np.count_nonzero(is_end[:-1] & ~is_end[1:]):
                raise CaptureError(
                    f"its {name!r} mark {count + 1:,} episodes, but one is expected. "
                    f"Give its robot a `layout` with `end_flags: {name}`."
                )


def _topic(name: str, array: _Rows, next_obs: _Rows | None, *, is_swapped: bool) -> ArrayColumn | PictureColumn | None:
    """An array as a column, or None if it cannot be one.

    `next_obs` is robomimic's twin of it, whose last row is the final observation.
    """
    rows, dtype, element = array.shape[0], array.dtype, (array.dtype.metadata or {}).get("vlen")
    count = rows + (next_obs is not None)
    check_array(name, (rows,), 1)
    check_array(name, (1, *array.shape[1:]), dtype.itemsize)

    def row(index: int) -> bytes:
        return np.asarray(next_obs[rows - 1].astype(dtype) if next_obs and index == rows else array[index]).tobytes()

    if form := raw_form(name, array.shape[1:], dtype):
        return PictureColumn(count, form, row)
    is_bytes = (dtype == np.uint8 and len(array.shape) == 2) or (element is not None and element == np.uint8)
    if rows and (is_bytes or dtype.kind == "S") and row(0).startswith((b"\xff\xd8\xff", b"\x89PNG")):
        # ALOHA hands RGB to OpenCV, which takes it for BGR.
        form = {"format": "jpeg compressed rgb8"} if is_swapped and "depth" not in name else file_form(name)
        assumed = None if "depth" in name.lower() else "bgr" if is_swapped else "rgb"
        return PictureColumn(count, form, lambda index: row(index).rstrip(b"\0"), assumed_channels=assumed)
    check_array(name, array.shape, dtype.itemsize)
    is_text = dtype.kind in "SUT" or element in (str, bytes) or (dtype.kind == "O" and not dtype.metadata)
    if is_text and len(array.shape) == 1:
        return ArrayColumn(np.array([plain(text) for text in array[:]], object))
    if dtype.kind not in "fiub":
        return None
    values = array[:] if next_obs is None else np.concatenate([array[:], next_obs[rows - 1 :]])
    names = plain(array.attrs.get(keys.NAMES))
    return ArrayColumn(values, [str(label) for label in names] if isinstance(names, list) else None)


def _follows(next_obs: Any, observed: ArrayColumn) -> bool:
    """Whether `next_obs` only repeats `obs`, as it does unless steps were left out between its rows."""
    values = observed.values
    return values.dtype.kind not in "fiub" or np.array_equal(next_obs[:], values[1:], equal_nan=True)


def _join_states(contents: Contents) -> None:
    """Join ManiSkill's tree of simulator states into one topic, in which each number is named by its path."""
    parts = {
        name.removeprefix(f"{keys.ENV_STATES}/"): column.values.reshape(len(column.values), -1)
        for name, column in contents.topics.items()
        if name.startswith(f"{keys.ENV_STATES}/") and isinstance(column, ArrayColumn) and column.values.size
    }
    if len({len(part) for part in parts.values()}) == 1:
        names = [f"{name}/{index}" for name, part in parts.items() for index in range(part.shape[1])]
        contents.topics[keys.ENV_STATES] = ArrayColumn(np.hstack(list(parts.values())), names)
