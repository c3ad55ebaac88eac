"""Finds and reads the setup in a published set's folder. It is data, and nothing in it is ever run."""

import json
from pathlib import Path

from pydantic import ValidationError

from bagmill.errors import AdapterError, did_you_mean, listed
from bagmill.formats.names import SETUPS_FILE
from bagmill.publish.setup import SETUP_FORMAT, Setup, Setups

# From a format's folder, then from a version's. HDF5 comes first, as it does for StepDataset.
_PLACES = ("", "meta/", "1.0.0/", "*/1.0.0/", "hdf5/", "lerobot/meta/", "rlds/*/1.0.0/", "*/")


def read_setup(path: Path, robot: str | None) -> Setup:
    file = path if path.is_file() else _file_in(path)
    try:
        content = json.loads(file.read_bytes())
        if content["format"] > SETUP_FORMAT:
            raise AdapterError(f"{file} was written by a later release. Upgrade bagmill.")
        setups = Setups.model_validate(content)
    except (ValueError, KeyError, TypeError, ValidationError) as error:
        raise AdapterError(f"{file} is damaged, or is no {SETUPS_FILE}. Copy it from the dataset again.") from error
    if robot is None and len(setups.setups) == 1:
        return setups.setups[0]
    if robot not in setups.robots:
        problem = f"has no robot {robot!r}.{did_you_mean(robot, setups.robots)}" if robot else "holds several robots."
        raise AdapterError(f"{path} {problem} Choose with `robot=` from {listed(setups.robots, 20)}.")
    return setups.setups[setups.robots[robot]]


def _file_in(folder: Path) -> Path:
    if not folder.is_dir():
        raise AdapterError(f"{folder} does not exist. Give the folder of a version, or of one of its formats.")
    for place in _PLACES:
        if files := sorted(folder.glob(place + SETUPS_FILE)):
            return files[0]
    raise AdapterError(
        f"{folder} holds no {SETUPS_FILE}. Give a version's folder, such as store/datasets/NAME/latest, or that of one "
        "of its formats. A version of release 0.1.0 has none: `bagmill run` publishes one that has."
    )
