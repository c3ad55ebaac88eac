"""Each trainer's layout is read back by its own library."""

import json
import os
import subprocess

import numpy as np
import pytest

import read_back
from test_layouts import TASK, assert_openvla_actions, assert_true_pictures, trainers_lab
from test_official_readers import moved, python_of, read_with

pytestmark = pytest.mark.readers

EDITS = """
import json, sys
from pathlib import Path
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
    last = LeRobotDataset("local/check", root=each.root, video_backend="pyav")[len(each) - 1]
    picture = (last["observation.images.top"] * 255).round().permute(1, 2, 0)
    found[name] = [each.meta.total_episodes, last["observation.state"].tolist(), picture.tolist()]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    lab = trainers_lab(folder / "project")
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
        ("lerobot_v21", "skill/v1/lerobot", [], (0, 1, 2)),
        ("lerobot_v3", "packed/v1/lerobot", [], (0, 1, 2)),
        ("torchrl_lerobot", "packed/v1/lerobot", [], (0, 1, 2)),
    ],
)
def test_the_library_returns_the_true_steps(sets, name, path, options, episodes):
    found, _ = read_with(name, sets / path, 1, *options)
    for key in ("state", "action"):
        assert np.array_equal(found[key], truth(sets, key, episodes)), key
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


def test_lerobots_own_merge_split_and_delete_accept_our_sets(sets, tmp_path):
    words = [python_of("lerobot_v3"), "-c", EDITS, tmp_path, sets / "all/v1/lerobot", sets / "packed/v1/lerobot"]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"HF_HOME": str(tmp_path / "hub")})
    assert done.returncode == 0, done.stderr[-3000:]
    for name, (episodes, state, picture) in json.loads(done.stdout.splitlines()[-1]).items():
        assert episodes == (6 if name == "merged" else 2)
        assert state == truth(sets, "state")[-1].tolist()
        assert abs(np.array(picture) - truth(sets, "images/top")[-1]).mean() < 4
