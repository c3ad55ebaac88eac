"""The settings of the simulator that episodes came from, which every HDF5 layout carries on."""

import json
from typing import Any

import h5py

from bagmill.formats.hdf5.names import MODEL_FILE, SIMULATOR_SETTINGS
from bagmill.formats.selection import Member, Selection


def write_simulator(group: h5py.Group, member: Member) -> dict[str, Any]:
    """Returns the settings, for a layout with places of its own for them. The large model is written only once."""
    simulator = member.content.simulator()
    if MODEL_FILE in simulator:
        group.attrs[MODEL_FILE] = simulator[MODEL_FILE]
    if others := {name: setting for name, setting in simulator.items() if name != MODEL_FILE}:
        group.attrs[SIMULATOR_SETTINGS] = json.dumps(others)
    return simulator


def shared_setting(selection: Selection, name: str) -> dict[str, Any]:
    """A file names one environment, so the setting is empty unless all episodes agree on it."""
    settings = (member.content.simulator().get(name) for member in selection.members)
    first = next(settings)
    return first if first and all(setting == first for setting in settings) else {}
