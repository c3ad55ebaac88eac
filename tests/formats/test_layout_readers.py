"""Each trainer's layout is read back by its own library."""

import os
import subprocess

import numpy as np
import pytest

import read_back
import rig
from lab import Lab
from official import moved, python_of, read_with
from trainers import TASK, assert_openvla_actions, assert_true_pictures, trainers_lab

pytestmark = pytest.mark.readers

EDITS = """
import sys
from pathlib import Path
import numpy as np
from lerobot.datasets.dataset_tools import delete_episodes, merge_datasets, split_dataset
from lerobot.datasets.lerobot_dataset import LeRobotDataset

out, *roots = map(Path, sys.argv[1:])
sets = [LeRobotDataset(f"local/set{number}", root=root, video_backend="pyav") for number, root in enumerate(roots)]
made = {"merged": merge_datasets(sets, "local/merged", output_dir=out / "merged")}
for number, each in enumerate(sets):
    made[f"deleted{number}"] = delete_episodes(each, [1], output_dir=out / f"deleted{number}", repo_id="local/deleted")
    made[f"split{number}"] = split_dataset(each, {"a": [0], "b": [1, 2]}, output_dir=out / f"split{number}")["b"]
found = {}
for name, each in made.items():
    steps = list(LeRobotDataset("local/check", root=each.root, video_backend="pyav"))
    found[f"{name}/state"] = np.stack([step["observation.state"] for step in steps])
    pictures = np.stack([step["observation.images.top"] for step in steps])
    found[f"{name}/top"] = (pictures * 255).round().astype("u1").transpose(0, 2, 3, 1)
    found[f"{name}/ids"] = [step["source.episode_id"] for step in steps]
np.savez(out / "found.npz", **found)
"""


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    lab = trainers_lab(folder / "project")
    lab.settings["datasets"] = lab.settings["datasets"] | {"parted": {"formats": ["lerobot"], "valid": 0.5}}
    assert lab.stages().ok
    return moved(lab.store / "datasets", lab.root, folder / "copy")


def truth(sets, key, episodes=(0, 1, 2)):
    found = read_back.hdf5(sets / "all/v1/hdf5")
    return np.concatenate([found[index][0][key] for index in episodes])


@pytest.mark.parametrize(
    ("name", "path", "options", "episodes"),
    [
        ("robomimic", "mimic/v1/hdf5", ["--mask", "train"], (0, 2)),
        ("maniskill", "skill/v1/hdf5", ["--success-only"], (1, 2)),
        ("lerobot_v21", "skill/v1/lerobot", [], (0, 2)),
        ("lerobot_v21", "skill/v1/valid/lerobot", [], (1,)),
        ("lerobot_v3", "parted/v1/lerobot", [], (0, 2)),
        ("lerobot_v3", "parted/v1/valid/lerobot", [], (1,)),
        ("lerobot_v3", "packed/v1/lerobot", [], (0, 1, 2)),
        ("torchrl_lerobot", "packed/v1/lerobot", [], (0, 1, 2)),
    ],
)
def test_the_library_returns_the_true_steps(sets, name, path, options, episodes):
    found, _ = read_with(name, sets / path, 1, *options)
    for key in ("state", "action"):
        assert np.array_equal(found[key], truth(sets, key, episodes)), key
    t = found["state"][:, 0] / rig.RAMP
    assert np.allclose(found["state"], np.transpose(list(rig.joints_at(t).values())), atol=1e-3)
    assert np.allclose(found["action"][:, :2], np.transpose(list(rig.command_at(t - 0.01).values())), atol=0.021)
    assert found["task"][-1] == TASK
    for camera in ("top", "wrist"):
        assert_true_pictures(found[f"images/{camera}"], found["state"])


def test_openvlas_tensorflow_returns_its_seven_numbers(sets):
    found, _ = read_with("rlds_old", sets / "small/v1/rlds/small/1.0.0")
    assert_openvla_actions(found["action"], found["extra/is_last"])
    assert np.array_equal(found["state"], truth(sets, "state"))
    assert np.allclose(found["images/top"][:, 36, 10], (220, 20, 20), atol=12)


def test_tensorflow_returns_the_robomimic_schema(sets):
    found, summary = read_with("rlds", sets / "mimic/v1/rlds/mimic/1.0.0")
    last = found["extra/is_last"]
    assert summary["splits"] == {"train": 3}
    assert {found[key].dtype.name for key in ("state", "action", "extra/reward", "extra/states")} == {"float64"}
    assert {found[key].dtype.name for key in ("extra/discount", "extra/episode/horizon")} == {"int32"}
    assert np.array_equal(found["action"][~last].astype("f4"), truth(sets, "action"))
    assert not np.array_equal(found["action"].astype("f4"), found["action"]), "it never went through float32"
    assert not found["action"][last].any()
    assert found["extra/episode/episode_id"][last].tolist() == ["demo_0", "demo_1", "demo_2"]
    assert found["extra/episode/valid"][last].tolist() == [False, True, False]
    assert "extra/episode/20_percent_train" in found
    assert_true_pictures(found["images/top_image"], found["state"])


def test_robomimic_returns_joint_deltas(sets):
    found, _ = read_with("robomimic", sets / "joints/v1/hdf5")
    t, is_last = found["state"][:, 0] / rig.RAMP, np.diff(found["episode_index"], append=3) > 0
    moves = np.c_[np.full_like(t, 0.1 * rig.RAMP), np.sin(2 * t + 0.2) - np.sin(2 * t)]
    assert np.allclose(found["action"][:, :2], moves * ~is_last[:, None], atol=1e-3)


def test_lerobot_returns_moves_in_the_tools_frame_with_six_number_rotations(sets):
    """The rig's tool moves along x at 1 m/s and turns about z at 2 rad/s."""
    found, _ = read_with("lerobot_v3", sets / "tool/v1/lerobot")
    moving = np.diff(found["episode_index"], append=3) == 0
    action, angle = found["action"][moving], 2 * found["state"][moving, 0] / rig.RAMP
    assert np.allclose(action[:, :3], 0.1 * np.c_[np.cos(angle), -np.sin(angle), 0 * angle], atol=1e-4)
    assert np.allclose(action[:, 3:9], (np.cos(0.2), np.sin(0.2), 0, -np.sin(0.2), np.cos(0.2), 0), atol=1e-4)


def test_lerobots_own_merge_split_and_delete_accept_our_sets(tmp_path):
    """At 30 fps, an episode lasts no whole number of milliseconds."""
    datasets = {"all": {"formats": ["hdf5", "lerobot"]}, "packed": {"formats": {"lerobot": {"pack": True}}}}
    lab = Lab(tmp_path / "project", datasets=datasets)
    lab.profile["annotations"] = {name: {"topic": f"/{name}", "default": "wait"} for name in ("subtask", "tool_calls")}
    for number in range(3):
        lab.record(f"{number}.mcap", seconds=1.3 + number / 30)
    assert lab.stages().ok
    words = [python_of("lerobot_v3"), "-c", EDITS, tmp_path, *(lab.latest(name) / "lerobot" for name in datasets)]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"HF_HOME": str(tmp_path / "hub")})
    assert done.returncode == 0, done.stderr[-3000:]
    found, episodes = np.load(tmp_path / "found.npz"), read_back.hdf5(lab.latest() / "hdf5")
    kept = {"merged": [0, 1, 2] * 2, "deleted0": [0, 2], "deleted1": [0, 2], "split0": [1, 2], "split1": [1, 2]}
    for name, numbers in kept.items():
        chosen = [episodes[number] for number in numbers]
        assert np.array_equal(found[f"{name}/state"], np.concatenate([rows["state"] for rows, _ in chosen]))
        assert found[f"{name}/ids"].tolist() == [facts["episode_id"] for rows, facts in chosen for _ in rows["step"]]
        shown = [rig.time_shown(each) for each in found[f"{name}/top"]]
        assert shown == [rig.time_shown(each) for rows, _ in chosen for each in rows["images/top"]], name
