"""HDF5 in the ALOHA, robomimic and ManiSkill layouts."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bagmill.errors import CaptureError
from bagmill.formats.hdf5 import names as keys
from bagmill.formats.names import FINAL_IS_REPEATED
from bagmill.model.episode import RESET_KEYS
from bagmill.readers.datasets.attributes import is_exported, labels_in, metadata_text, parsed, plain, rate_in
from bagmill.readers.datasets.contents import (
    MAX_ARRAYS,
    MAX_EPISODES,
    ArrayColumn,
    Contents,
    PictureColumn,
    check_array,
    check_count,
    file_form,
    raw_form,
)
from bagmill.readers.datasets.episode_ref import EpisodeRef
from bagmill.readers.datasets.hdf5_links import datasets, member
from bagmill.readers.files import AnyFile, AnyFolder
from bagmill.readers.names import natural_order

_TRAJECTORY = re.compile(rf"{keys.TRAJECTORY}(\d+)")
_REPEATS = re.compile(f"{keys.JPEG_LENGTHS}$|{keys.NEXT_OBS}/|{keys.FINAL_OBS}/")
_LEADS = (keys.ACTION, keys.ACTIONS, keys.STATE)


def list_episodes(folder: AnyFolder, files: Collection[str]) -> Iterator[EpisodeRef]:
    """The episodes of an HDF5 file, which `files` name before ManiSkill's JSON.

    A file that is one episode has no key.
    """
    name, *beside = files
    with _opened(folder / name) as file:
        check_count(len(file), MAX_EPISODES, "groups")
        data = member(file, keys.DEMOS) if keys.DEMOS in list(file) else None
        if trajectories := sorted(filter(_TRAJECTORY.fullmatch, file), key=natural_order):
            described = parsed(metadata_text(folder / beside[0])) if beside else {}
            yield from _maniskill(name, trajectories, described)
        elif isinstance(data, h5py.Group) and (demos := [key for key in data if re.search(r"\d$", key)]):
            yield from _robomimic(name, file, sorted(demos, key=natural_order))
        elif {"action", "actions", "observations", "obs", "qpos", "state"} & set(file):
            yield EpisodeRef("hdf5", "", [name])


def _robomimic(name: str, file: Any, demos: list[str]) -> Iterator[EpisodeRef]:
    attributes, masks = _attributes(file) | _attributes(member(file, keys.DEMOS)), defaultdict(list)
    environment = parsed(attributes.get(keys.ENV_ARGS))
    for mask, dataset in datasets(group) if isinstance(group := member(file, keys.MASKS), h5py.Group) else ():
        check_array(mask, dataset.shape, dataset.dtype.itemsize)
        for demo in np.ravel(dataset[()]):
            masks[plain(demo)].append(mask)
    fps = rate_in(attributes) or rate_in(parsed(environment.get("env_kwargs")))
    for demo in demos:
        labels = labels_in({"task": environment.get("env_name")})
        # A demonstration that the file's masks leave out must not be drawn into them again.
        labels |= {"masks": masks.get(demo, [])} if masks else {}
        yield EpisodeRef("hdf5", demo, [name], {"group": f"{keys.DEMOS}/{demo}"}, labels, fps)


def _maniskill(name: str, trajectories: list[str], described: dict[str, Any]) -> Iterator[EpisodeRef]:
    environment = parsed(described.get(keys.ENV_INFO))
    settings = parsed(environment.get("env_kwargs"))
    fps = rate_in(described) or rate_in(settings) or rate_in(parsed(settings.get("sim_config")))
    rows = {f"{keys.TRAJECTORY}{row.get('episode_id')}": row for row in map(parsed, described.get("episodes") or ())}
    # As in ManiSkill's loader, only the trajectories that the JSON lists count.
    for key in [listed for listed in trajectories if listed in rows] or trajectories:
        row = rows.get(key, {})
        attributes = {label: value for label, value in row.items() if label not in ("episode_id", keys.ELAPSED_STEPS)}
        labels = labels_in({"task": environment.get("env_id")} | attributes)
        simulator = {keys.ENV_INFO: environment} if environment else {}
        where = {"group": key, "simulator": simulator | {name: row[name] for name in RESET_KEYS if name in row}}
        # A trajectory that the JSON lacks is not whole, since the JSON may still be on its way.
        yield EpisodeRef("hdf5", key, [name], where, labels, fps, is_whole=bool(row))


def read_simulator(folder: AnyFolder, ref: EpisodeRef) -> dict[str, Any]:
    with _opened(folder / ref.files[0]) as file:
        group = member(file, ref.where.get("group", "/"))
        attributes = _attributes(group.parent) | _attributes(group)
    simulator = {keys.MODEL_FILE: attributes.get(keys.MODEL_FILE)}
    if is_exported(attributes):  # the environment that an exported file names may only be a stand-in
        simulator |= parsed(attributes.get(keys.SIMULATOR_SETTINGS))
    else:
        simulator |= {name: parsed(attributes.get(name)) or None for name in (keys.ENV_ARGS, keys.EP_META)}
        simulator |= ref.where.get("simulator", {})
    return {name: value for name, value in simulator.items() if value is not None}


def read_episode(folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> Contents:
    file = stack.enter_context(_opened(folder / ref.files[0]))
    group = member(file, ref.where.get("group", "/"))
    attributes, arrays = _attributes(group), dict(islice(datasets(group), MAX_ARRAYS + 1))
    check_count(len(arrays), MAX_ARRAYS, "arrays in one episode")
    lengths = {name: dataset.shape[0] for name, dataset in arrays.items() if dataset.shape}
    if not lengths:
        raise CaptureError("it holds no array with a row for each step. Give an ALOHA, robomimic or ManiSkill file.")
    leads = [lengths[name] for name in (*_LEADS, "terminated", keys.REWARDS) if name in lengths]
    steps = leads[0] if leads else Counter(lengths.values()).most_common(1)[0][0]
    contents = Contents(steps=steps, fps=rate_in(attributes) or ref.fps)
    for name, dataset in arrays.items():
        if dataset.shape == ():
            attributes.setdefault(name, plain(dataset[()]))
        elif (
            name in lengths
            and not _REPEATS.match(name)
            and not (name.endswith("qvel") and dataset.attrs.get(keys.IS_DERIVED))
        ):
            next_obs = arrays.get(f"next_{name}") if lengths.get(f"next_{name}") == lengths[name] == steps else None
            if column := _topic(name, dataset, next_obs, is_swapped=bool(attributes.get(keys.IS_COMPRESSED))):
                if isinstance(column, PictureColumn) and is_exported(attributes):
                    column = replace(column, assumed_channels=None)
                contents.topics[name] = column
            else:
                contents.unread[name] = f"holds {dataset.dtype}, but plain numbers, text or pictures are expected."
            if isinstance(column, ArrayColumn) and next_obs is not None and not _follows(next_obs, column):
                contents.topics[f"next_{name}"] = ArrayColumn(next_obs[()])
    _join_states(contents)
    if "group" not in ref.where:
        _check_one_episode(contents)
    contents.final_is_repeated = bool(attributes.get(FINAL_IS_REPEATED))
    attributes = parsed(attributes.get(keys.EP_META)) | attributes
    masks = {name: value for name, value in ref.labels.items() if name == "masks"}
    contents.labels = labels_in(attributes) | masks if is_exported(attributes) else ref.labels | labels_in(attributes)
    return contents


def _check_one_episode(contents: Contents) -> None:
    """Refuse a file of several episodes. D4RL lays them end to end, and marks the last row of each."""
    for name in ("terminals", "timeouts"):
        if isinstance(ends := contents.topics.get(name), ArrayColumn) and ends.values.dtype.kind in "fiub":
            is_end = np.ravel(ends.values.any(axis=tuple(range(1, ends.values.ndim))))
            if count := np.count_nonzero(is_end[:-1] & ~is_end[1:]):
                raise CaptureError(
                    f"its {name!r} mark {count + 1:,} episodes, but one is expected. Save a file for each, "
                    "or a group for each under `data`."
                )


def _opened(path: AnyFile) -> Any:
    return h5py.File(path, "r", locking=False) if isinstance(path, Path) else h5py.File(path.open("rb"))


def _attributes(holder: Any) -> dict[str, Any]:
    return {name: plain(holder.attrs[name]) for name in holder.attrs}


def _topic(name: str, dataset: Any, next_obs: Any, *, is_swapped: bool) -> ArrayColumn | PictureColumn | None:
    """A dataset as a column, or None if it cannot be one.

    `next_obs` is robomimic's twin of it, whose last row is the final observation.
    """
    rows, dtype = len(dataset), dataset.dtype
    count = rows + (next_obs is not None and rows > 0)
    check_array(name, (rows,), 1)
    check_array(name, (1, *dataset.shape[1:]), dtype.itemsize)

    def row(index: int) -> bytes:
        return bytes(np.asarray(dataset[index] if index < rows else next_obs[rows - 1].astype(dtype)).tobytes())

    if form := raw_form(name, dataset.shape[1:], dtype):
        return PictureColumn(count, form, row)
    is_bytes = (dtype == np.uint8 and dataset.ndim == 2) or h5py.check_vlen_dtype(dtype) == np.uint8
    if rows and (is_bytes or dtype.kind == "S") and row(0).startswith((b"\xff\xd8\xff", b"\x89PNG")):
        # ALOHA hands RGB to OpenCV, which takes it for BGR.
        form = {"format": "jpeg compressed rgb8"} if is_swapped and "depth" not in name else file_form(name)
        assumed = None if "depth" in name.lower() else "bgr" if is_swapped else "rgb"
        return PictureColumn(count, form, lambda index: row(index).rstrip(b"\0"), assumed_channels=assumed)
    check_array(name, dataset.shape, dtype.itemsize)
    if h5py.check_string_dtype(dtype) and dataset.ndim == 1:
        return ArrayColumn(np.array([plain(text) for text in dataset[()]], object))
    if dtype.kind not in "fiub":
        return None
    values = np.concatenate([dataset[()], next_obs[rows - 1 :]]) if count > rows else dataset[()]
    names = plain(dataset.attrs.get(keys.NAMES))
    return ArrayColumn(values, [str(label) for label in names] if isinstance(names, list) else None)


def _follows(next_obs: Any, observed: ArrayColumn) -> bool:
    """Whether `next_obs` only repeats `obs`, as it does unless steps were left out between its rows."""
    values = observed.values
    return values.dtype.kind not in "fiub" or np.array_equal(next_obs[()], values[1:], equal_nan=True)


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
