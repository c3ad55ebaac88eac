"""The layouts hold a simulator's episodes: of one step, in many dtypes, with odd sizes and final observations."""

import json

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from bagmill.model.state_trees import as_tree
from bagmill.training import StepDataset
from lab import FORMATS, age
from simulated import LENGTHS, simulated_lab
from training_sets import published, stacked

DATASETS = {
    "mimic": {"formats": {"hdf5": {"layout": "robomimic"}, "rlds": {"layout": "robomimic"}}},
    "skill": {"formats": {"hdf5": {"layout": "maniskill"}, "lerobot": {"version": "v2.1"}}},
    "failures": {"formats": {"hdf5": {"layout": "maniskill"}}, "where": "NOT success", "cameras": "base_depth"},
    "plain": {"formats": {"lerobot": {"dtypes": "float32", "pack": True}, "rlds": {"dtypes": "float32"}}},
    "exact": {"formats": {"lerobot": {"dtypes": "source"}}, "cameras": []},
    "moves": {"formats": ["hdf5"], "cameras": [], "actions": {"robot": {"delta": "tcp_pose", "rotation": "6d"}}},
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The names of its 4,200 touch values are more than a plain HDF5 attribute holds."""
    lab = simulated_lab(tmp_path_factory.mktemp("edges") / "in.h5.folder", touch=4200)
    lab.settings["datasets"] |= DATASETS
    published(lab)
    with h5py.File(lab.file) as file:
        lab.truth = [file[f"traj_{number}"] for number in range(len(LENGTHS))]
        yield lab


def joined(lab, path):
    return np.concatenate([each[path][:steps] for each, steps in zip(lab.truth, LENGTHS, strict=True)])


@pytest.mark.parametrize("name", FORMATS)
def test_items_are_the_simulators_own(lab, name):
    items = stacked(StepDataset(lab.latest() / name))
    assert (items["action"].dtype, items["obs"]["touch"].dtype) == (np.float64, "f4" if name == "lerobot" else "i4")
    for key, path in ("action", "actions"), ("reward", "rewards"), ("success",) * 2, ("truncated",) * 2:
        assert np.array_equal(items[key], joined(lab, path)), key
    for key in "is_grasped", "tcp_pose", "touch":
        assert np.array_equal(items["obs"][key], joined(lab, f"obs/extra/{key}")), key


def test_the_single_files_keep_the_observation_after_the_last_action(lab):
    with (
        h5py.File(lab.latest("mimic") / "hdf5/dataset.hdf5") as mimic,
        h5py.File(lab.latest("skill") / "hdf5/trajectory.h5") as skill,
    ):
        for number, truth in enumerate(lab.truth):
            for key, path in (
                ("state", "agent/qpos"),
                ("touch", "extra/touch"),
                ("hand", "sensor_data/hand/rgb"),
                ("hand_depth", "sensor_data/hand/depth"),
            ):
                assert np.array_equal(mimic[f"data/demo_{number}/next_obs/{key}"], truth[f"obs/{path}"][1:]), key
                assert np.array_equal(skill[f"traj_{number}/obs/{path}"], truth[f"obs/{path}"]), key


def test_maniskills_tree_of_states_comes_back_in_its_order(lab):
    with h5py.File(lab.latest("skill") / "hdf5/trajectory.h5") as file:
        assert list(file["traj_3/env_states/actors"]) == ["table", "cube"]
        for path in "actors/table", "actors/cube", "articulations/panda":
            assert np.array_equal(file[f"traj_3/env_states/{path}"], lab.truth[3][f"env_states/{path}"])
    for name in FORMATS:
        states = StepDataset(lab.latest() / name, success_only=True).initial_states()["env_states"]
        assert np.array_equal(states["actors"]["cube"], [each["env_states/actors/cube"][0] for each in lab.truth[1:]])
        assert states["articulations"]["panda"].shape == (3, 21)


@pytest.mark.parametrize("names", [["0", "1"], ["a/0", "b"], ["a/0", "b/0", "a/1"], ["a/0", "a/b/0"]])
def test_names_that_spell_no_tree_leave_a_state_flat(names):
    values = np.zeros((2, len(names)))
    assert as_tree(names, values) is values


def test_a_set_of_failures_may_hold_depth_alone(lab):
    folder = lab.latest("failures") / "hdf5"
    assert [each["success"] for each in json.loads((folder / "trajectory.json").read_text())["episodes"]] == [False]
    with h5py.File(folder / "trajectory.h5") as file:
        assert {name: list(each) for name, each in file["traj_0/obs/sensor_data"].items()} == {"base": ["depth"]}


@pytest.mark.parametrize("name", ["lerobot", "rlds"])
def test_float32_can_be_asked_of_data_that_came_in_steps(lab, name):
    items = stacked(StepDataset(lab.latest("plain") / name))
    assert items["action"].dtype == np.float32
    assert np.array_equal(items["action"], joined(lab, "actions").astype("f4"))
    assert items["obs"]["is_grasped"].dtype == (np.float32 if name == "lerobot" else bool)


def test_lerobot_holds_booleans_and_integers_as_inputs_only_if_asked(lab):
    for dataset, expected in ("all", ["float32", "float32"]), ("exact", ["bool", "uint16"]):
        features = json.loads((lab.latest(dataset) / "lerobot/meta/info.json").read_text())["features"]
        items = stacked(StepDataset(lab.latest(dataset) / "lerobot"))
        assert [features[f"observation.{key}"]["dtype"] for key in ("is_grasped", "touch")] == expected
        assert items["obs"]["is_grasped"].dtype == expected[0]


def test_a_quaternion_may_have_w_first(lab):
    steps = StepDataset(lab.latest("moves"))
    for rows, truth in zip(steps.ranges, lab.truth, strict=True):
        poses = truth["obs/extra/tcp_pose"][:].astype(float)
        matrices = Rotation.from_quat(np.roll(poses[:, 3:], -1, axis=1)).as_matrix()
        turns = matrices[1:] @ matrices[:-1].transpose(0, 2, 1)
        expected = np.c_[np.diff(poses[:, :3], axis=0), turns[:, :, 0], turns[:, :, 1]]
        assert np.allclose([steps[row]["action"] for row in rows], expected, atol=1e-6)


def test_a_pose_without_a_rotation_is_named(tmp_path):
    lab = simulated_lab(tmp_path)
    with h5py.File(lab.file, "r+") as file:
        file["traj_3/obs/extra/tcp_pose"][0] = 0
    age(lab.file)
    lab.settings["datasets"] = {"moves": DATASETS["moves"]}
    [(_, capture, reason)] = lab.stages().datasets["moves"].left_out
    assert capture.endswith("traj_3")
    assert "`actions` needs rotations, but observations.tcp_pose has the quaternion [0.0, 0.0" in reason
