"""All episodes in one file, with a JSON list of the episodes, as ManiSkillTrajectoryDataset reads them."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from bagmill.formats.hdf5 import names
from bagmill.formats.hdf5.attributes import write_annotations, write_facts, write_named
from bagmill.formats.hdf5.pictures import compression_of, copy_pictures, create_pictures
from bagmill.formats.hdf5.simulators import shared_setting, write_simulator
from bagmill.formats.hdf5.single_file_frames import stored_frames
from bagmill.formats.names import FINAL_IS_REPEATED, SIM_STATE
from bagmill.formats.selection import Member, Selection
from bagmill.formats.steps import Steps
from bagmill.model.episode import RESET_KEYS
from bagmill.model.state_trees import as_tree
from bagmill.store.derived import Derived

FILE = "trajectory.h5"

_SIGNAL_NAMES = {"reward": names.REWARDS}
_PATHS = {"state": "agent/qpos", "observations.qvel": "agent/qvel"}


def write_set(file: h5py.File, selection: Selection, derived: Derived, folder: Path) -> dict[str, str]:
    """Returns each path to publish, with the name of its file in `folder`."""
    write = partial(_write_trajectory, selection=selection, derived=derived, unknown=_unknown(selection))
    entries = [
        {"episode_id": index} | write(file.create_group(f"{names.TRAJECTORY}{index}"), member)
        for index, member in enumerate(selection.members)
    ]
    lists = {Path(FILE).stem: entries}
    if "valid" in selection.splits:
        # The loader takes the episodes that the list beside a file names, so a split is a link with a shorter list.
        lists |= {f"splits/{name}": [entries[i] for i in indices] for name, indices in selection.splits.items()}
    fps = float(selection.schema.rate)
    environment = {"env_id": selection.name, "env_kwargs": {"sim_config": {"control_freq": fps}}}
    environment |= shared_setting(selection, names.ENV_INFO)
    published: dict[str, str] = {}
    for stem, episodes in lists.items():
        # With `success_only`, the loader crashes unless the first episode in the list succeeded.
        first = next((entry for entry in episodes if entry["success"]), episodes[0])
        ordered = [first, *(entry for entry in episodes if entry is not first)]
        listing = {names.ENV_INFO: environment, "fps": fps, "episodes": ordered}
        (path := folder / f"{Path(stem).name}.json").write_text(json.dumps(listing, indent=1))
        published |= {f"{stem}.h5": FILE, f"{stem}.json": path.name}
    return published


def _unknown(selection: Selection) -> set[str]:
    """The signals that some episodes lack. The loader needs them in all or none, and StepDataset drops the same."""
    labelled = [member.row["success"] is not None for member in selection.members]
    from_labels = {"reward": any(labelled), "success": all(labelled)}
    recorded = {feature.name for feature in selection.schema.group("signals")}
    return {name for name, is_known in from_labels.items() if not is_known} - recorded


def _write_trajectory(
    group: h5py.Group, member: Member, selection: Selection, derived: Derived, unknown: set[str]
) -> dict[str, Any]:
    steps = Steps.of(member, schema := selection.schema)
    attributes = {FINAL_IS_REPEATED: not steps.has_final}
    write_facts(group, member, attributes)
    attributes |= {name: setting for name, setting in write_simulator(group, member).items() if name in RESET_KEYS}
    write_named(group, names.ACTIONS, steps.vectors["action"], schema, "action")
    success = member.row["success"]
    signals = {"terminated": steps.is_terminal, "truncated": steps.is_last & ~steps.is_terminal}
    signals |= {"success": steps.is_last & bool(success)} | steps.signals
    for states in (feature for feature in schema.group("signals") if feature.name == SIM_STATE):
        _write_tree(
            group, names.ENV_STATES, as_tree(states.names, steps.with_final(states.signal, signals.pop(SIM_STATE)))
        )
    group.update({_SIGNAL_NAMES.get(name, name): values for name, values in signals.items() if name not in unknown})
    group.update(steps.times | steps.present_by_step)  # its loader slices every array by step
    write_annotations(group, steps.annotations)
    for signal, values in steps.observed.items():
        write_named(
            group, f"obs/{_PATHS.get(signal, signal.replace('observations.', 'extra/'))}", values, schema, signal
        )
    for camera in schema.cameras:
        path = f"obs/sensor_data/{camera.name}/{'depth' if camera.is_depth else 'rgb'}"
        with stored_frames(derived, selection, member, camera) as frames:
            copy_pictures(frames, create_pictures(group, path, camera, len(frames), compression_of(frames)))
    if success is None and "success" in steps.signals:
        success = bool(signals["success"][-1])
    return {
        names.ELAPSED_STEPS: member.steps,
        "success": success,
        "task": member.instruction,
        "split": member.split,
    } | attributes


def _write_tree(group: h5py.Group, name: str, tree: Any) -> None:
    if not isinstance(tree, dict):
        group[name] = tree
        return
    branch = group.create_group(name, track_order=True)  # the order of a flat state is the order of creation
    for key, subtree in tree.items():
        _write_tree(branch, key, subtree)
