"""All episodes in one file, as robomimic's SequenceDataset reads it."""

import json
from pathlib import Path

import h5py
import numpy as np

from bagmill.formats.hdf5 import names
from bagmill.formats.hdf5.attributes import write_annotations, write_facts, write_named
from bagmill.formats.hdf5.pictures import compression_of, copy_pictures, create_pictures
from bagmill.formats.hdf5.simulators import shared_setting, write_simulator
from bagmill.formats.hdf5.single_file_frames import stored_frames
from bagmill.formats.masks import mask_names
from bagmill.formats.names import FINAL_IS_REPEATED, SIM_STATE, flat_name
from bagmill.formats.selection import Member, Selection
from bagmill.formats.steps import Steps
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.model.poses import has_matrix_rows
from bagmill.store.derived import Derived

FILE = "dataset.hdf5"

_GYM = 2  # robomimic's EnvType
_SIGNAL_NAMES = {"reward": names.REWARDS, SIM_STATE: "states"}


def write_set(file: h5py.File, selection: Selection, derived: Derived, folder: Path) -> dict[str, str]:
    """Returns each path to publish, with the name of its file in `folder`."""
    data = file.create_group(names.DEMOS)
    environment = {
        "env_name": selection.name,
        "type": _GYM,
        "env_kwargs": {"control_freq": float(selection.schema.rate)},
    } | shared_setting(selection, names.ENV_ARGS)
    data.attrs.update(
        {"total": sum(member.steps for member in selection.members), names.ENV_ARGS: json.dumps(environment)}
    )
    masks: dict[str, list[str]] = {name: [] for name in mask_names(selection)}
    for index, member in enumerate(selection.members):
        _write_demo(data.create_group(f"demo_{index}"), member, selection, derived)
        for name in member.masks:
            masks[name].append(f"demo_{index}")
    file.update({f"{names.MASKS}/{name}": np.array(demos, "S") for name, demos in masks.items()})
    return {FILE: FILE}


def _write_demo(demo: h5py.Group, member: Member, selection: Selection, derived: Derived) -> None:
    schema = selection.schema
    steps = Steps.of(member, schema)
    simulator = write_simulator(demo, member)
    about = simulator.get(names.EP_META, {}) | {"lang": member.instruction}
    write_facts(
        demo, member, {"num_samples": member.steps, names.EP_META: about, FINAL_IS_REPEATED: not steps.has_final}
    )
    write_named(demo, names.ACTIONS, steps.vectors["action"], schema, "action")
    demo.update({f"action_dict/{key}": steps.vectors["action"][:, part] for key, part in _action_keys(schema).items()})
    demo.update({_SIGNAL_NAMES.get(name, name): values for name, values in steps.signals.items()})
    demo.update(steps.times | steps.present, dones=steps.is_done.astype(np.int64))
    write_annotations(demo, steps.annotations)
    for signal, values in steps.observed.items():
        key = signal.removeprefix("observations.")
        write_named(demo, f"obs/{key}", values[:-1], schema, signal)
        demo[f"{names.NEXT_OBS}/{key}"] = values[1:]
    if names.ENV_ARGS in simulator and len(parts := schema.parts("state")) > 1:
        # In a rollout the simulator gives each part under its own name, and no `state`.
        taken, state = {*demo["obs"], *map(flat_name, schema.cameras)}, steps.observed["state"]
        for name, (start, end) in ((name, ends) for name, ends in parts.items() if name not in taken):
            demo[f"obs/{name}"], demo[f"{names.NEXT_OBS}/{name}"] = state[:-1, start:end], state[1:, start:end]
    for camera in schema.cameras:
        with stored_frames(derived, selection, member, camera) as frames:
            _write_camera(demo, camera, frames)


def _action_keys(schema: EpisodeSchema) -> dict[str, slice]:
    """robomimic's format `rot_6d` needs the rotation as a key of its own, so an action with one is also split up."""
    keys, parts = dict[str, slice](), schema.parts("action")
    rotated = {feature.name for feature in schema.group("action") if has_matrix_rows(feature.names)}
    for name, (start, end) in parts.items() if rotated else ():
        split = {f"{name}_pos": slice(start, start + 3), f"{name}_rot_6d": slice(start + 3, end)}
        keys |= split if name in rotated else {name: slice(start, end)}
    return keys


def _write_camera(demo: h5py.Group, camera: CameraSpec, frames: h5py.Dataset) -> None:
    """A camera's `next_obs` is a virtual dataset over `obs` and the final picture, and so takes no space."""
    key, count = flat_name(camera), len(frames) - 1
    shown = create_pictures(demo, f"obs/{key}", camera, count, compression_of(frames))
    final = create_pictures(demo, f"{names.FINAL_OBS}/{key}", camera, 1, compression_of(frames))
    copy_pictures(frames, shown)
    copy_pictures(frames, final, count)
    following = h5py.VirtualLayout(shown.shape, shown.dtype)
    if count > 1:
        following[:-1] = h5py.VirtualSource(".", shown.name, shown.shape, shown.dtype)[1:]
    following[-1:] = h5py.VirtualSource(".", final.name, final.shape, final.dtype)
    demo.create_virtual_dataset(f"{names.NEXT_OBS}/{key}", following)
