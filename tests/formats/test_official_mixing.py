"""The official readers return the truth from a padded mix, and lerobot trains on it without the held-out episodes."""

import json
import re

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rig
from annotated import STEPS, write_annotated
from mixed import mixed_lab
from official import lerobot_train, moved, read_with
from stored import drafted

pytestmark = pytest.mark.readers


@pytest.fixture(scope="module")
def mix(tmp_path_factory):
    """The arm's tool turns about z by twice the time, and its action `gripper` becomes the tool's delta."""
    folder = tmp_path_factory.mktemp("mix")
    lab = mixed_lab(folder / "project")
    lab.dataset["actions"] = {"gripper": {"delta": "tool", "frame": "tool", "rotation": "6d_rows"}}
    lab.dataset["limit"] = {"per": "robot", "episodes": 2}
    lab.record("past_the_limit.mcap", seconds=1.2, pose=True, gripper=((0, 0.1),))
    assert lab.stages().datasets["all"].kept_out == {"limit": 1}
    lab.training = lab.manifest().filter(split="train")
    lab.copy = moved(lab.latest(), lab.root, folder / "copy")
    return lab


@pytest.mark.parametrize("name", ["lerobot_v3", "rlds"])
def test_the_official_reader_returns_each_robots_values_and_masks(mix, name):
    folder = mix.copy / "lerobot" if name == "lerobot_v3" else next(mix.copy.glob("rlds/*/1.0.0"))
    steps, _ = read_with(name, folder)
    names = json.loads((mix.copy / "hdf5/bagmill.json").read_text())["names"]
    dot, ids = (".", "source.episode_id") if name == "lerobot_v3" else ("/", "episode/episode_metadata/episode_id")
    assert name == "rlds" or set(steps[f"extra/{ids}"]) == set(mix.training["episode_id"])
    of_robot = dict(mix.training["robot", "episode_id"].rows())
    arm, public = (
        {key: rows[steps[f"extra/{ids}"] == of_robot[robot]] for key, rows in steps.items()}
        for robot in ("arm", "public")
    )
    columns = [names["state"].index(joint) for joint in ("lift", "j2", "j1")]
    assert np.array_equal(public["state"][:, columns], mix.states[0][::2])
    assert list(map(rig.time_shown, public["images/main"])) == [0, 0.2, 0.4, 0.6, 0.8]
    assert public["extra/intervention"].ravel().tolist() == [False, False, True, True, True]
    assert (public[f"extra/present{dot}action"] == [not value.startswith("delta") for value in names["action"]]).all()
    assert (arm[f"extra/present{dot}state"] == [value != "lift" for value in names["state"]]).all()
    assert [rows[f"extra/present{dot}cameras{dot}wrist"].all() for rows in (arm, public)] == [True, False]

    times = arm["state"][:, names["state"].index("j1")] / rig.RAMP
    assert np.allclose(list(map(rig.time_shown, arm["images/main"])), times, atol=0.02)
    deltas = arm["action"][:-1, names["action"].index("delta_x") :][:, :9]
    assert np.allclose(
        deltas[:, :3], Rotation.from_rotvec(np.outer(times[:-1], [0, 0, -2])).apply([0.1, 0, 0]), atol=1e-4
    )
    assert np.allclose(deltas[:, 3:], Rotation.from_rotvec([0, 0, 0.2]).as_matrix()[:2].ravel(), atol=1e-4)


def trained_on(output):
    return [int(re.search(rf"dataset\.num_{what}=(\d+)", output)[1]) for what in ("episodes", "frames")]


def test_lerobot_trains_on_a_padded_mix_and_sees_no_held_out_episode(mix, tmp_path):
    assert trained_on(lerobot_train(mix.copy / "lerobot", tmp_path)) == [2, mix.training["steps"].sum()]


def test_lerobot_trains_on_an_imported_set_with_interventions(tmp_path):
    write_annotated(tmp_path / "arm", {"intervention": np.arange(3 * STEPS) % STEPS >= 6}, episodes=3, camera="video")
    lab = drafted(tmp_path, ["lerobot"])
    lab.dataset |= {"valid": {"by": "capture_name", "share": 0.01}, "fps": 5}
    assert lab.stages().datasets["all"].held_out == 1
    features = json.loads((lab.latest() / "lerobot/meta/info.json").read_text())["features"]
    assert features["intervention"]["dtype"] == "bool"
    assert trained_on(lerobot_train(lab.latest() / "lerobot", tmp_path)) == [2, STEPS]
