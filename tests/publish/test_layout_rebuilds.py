"""A changed option of a dataset makes again all that it touches, and nothing else."""

import copy
import hashlib
import shutil

import h5py
import pytest

from lab import Lab
from simulated import simulated_lab
from training_sets import published

pytestmark = pytest.mark.slow

LEROBOT = {"lerobot-data", "lerobot-episodes"}
ROWS = {"hdf5", "rlds", "rlds-shard"} | LEROBOT
# Each change comes on top of those before, with the kinds of result that it may make besides descriptions.
CHANGES = [
    ("lerobot", {"pack": True}, {"lerobot-video", "lerobot-episodes"}),
    ("lerobot", {"video": {"gop": 5}}, {"video", "lerobot-video"}),
    ("hdf5", {"compression": "lzf"}, {"hdf5"}),
    ("lerobot", {"dtypes": "float32"}, LEROBOT),
    ("lerobot", {"depth": True}, LEROBOT),
    ("lerobot", {"version": "v2.1", "pack": False, "depth": False}, LEROBOT),
    ("hdf5", {"images": "jpeg"}, {"hdf5"}),
    ("hdf5", {"depth": False}, {"hdf5"}),
    ("rlds", {"dtypes": "float32"}, {"rlds", "rlds-shard"}),
    ("rlds", {"layout": "robomimic", "dtypes": "source"}, {"rlds", "rlds-shard"}),
    ("rlds", {"horizon": 50}, {"rlds", "rlds-shard"}),
    (None, {"valid": 0.9}, ROWS),
    (None, {"actions": {"robot": {"threshold": 0}}}, ROWS),
    (None, {"actions": {"robot": {"threshold": 0.5}}}, ROWS),
    (None, {"actions": {"robot": {"delta": "tcp_pose", "frame": "tool"}}}, ROWS),
    (None, {"cameras": ["hand"]}, ROWS),
    (None, {"size": [12, 8]}, ROWS - {"lerobot-data"} | {"resized"}),
    ("hdf5", {"layout": "robomimic", "images": "raw"}, {"hdf5-frames", "hdf5-set"}),
    ("hdf5", {"layout": "maniskill"}, {"hdf5-set"}),
]


def contents(version):
    files = (path for path in version.glob("*/**/*") if path.is_file())
    return {str(path.relative_to(version)): digest(path) for path in files}


def digest(path):
    """Of an HDF5 file's values, since its bytes depend on whether pictures were copied."""
    if path.suffix not in (".h5", ".hdf5"):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    found = hashlib.sha256()
    with h5py.File(path) as file:
        names = ["/"]
        file.visit(names.append)
        for each in (file[name] for name in names):
            found.update(repr([each.name, dict(each.attrs)]).encode())
            found.update(each[()].tobytes() if isinstance(each, h5py.Dataset) else b"")
    return found.hexdigest()


def results(lab):
    return set(lab.store.glob("derived/*/*/*"))


def test_each_option_is_in_the_keys_of_just_what_it_touches(tmp_path):
    lab = simulated_lab(tmp_path / "changed")
    lab.dataset["formats"] = {name: {} for name in lab.dataset["formats"]}
    published(lab)
    for number, (name, change, allowed) in enumerate(CHANGES, 2):
        (lab.dataset["formats"][name] if name else lab.dataset).update(change)
        before = results(lab)
        assert published(lab).name == f"v{number}", change
        kinds = {path.parts[-3] for path in results(lab) - before}
        assert {kind for kind in kinds if not kind.endswith(("-meta", "setups"))} <= allowed, change
        assert kinds & allowed, change

        fresh = Lab(tmp_path / f"fresh{number}", **copy.deepcopy(lab.settings))
        shutil.copytree(lab.source, fresh.source, dirs_exist_ok=True)
        assert contents(lab.latest()) == contents(published(fresh)), change

    difference = lab.command("diff", "all/v1", f"all/v{number}").stdout
    for setting in "options.hdf5.layout", "options.lerobot.version", "actions.robot.frame", "size", "cameras", "valid":
        assert setting in difference
    lab.command("gc")
    assert lab.stages().results_written == 0
    assert "all is well" in lab.command("verify").stdout
