"""A project with a dataset for each trainer, and checks of what the trainers get."""

import json

import numpy as np

import rig
from lab import Lab

TASK = "pick <b>it</b>\n```\n# up"
OPENVLA = {"arm": {"delta": "eef_pose", "frame": "base", "rotation": "rpy"}, "gripper": {"threshold": 0.5}}
TOOL = {"delta": "eef_pose", "frame": "tool", "rotation": "6d"}
DATASETS = {
    "all": {"formats": ["hdf5", "lerobot", "rlds"]},
    "mimic": {"formats": {"hdf5": {"layout": "robomimic"}, "rlds": {"layout": "robomimic"}}, "valid": 0.5},
    "skill": {"formats": {"hdf5": {"layout": "maniskill"}, "lerobot": {"version": "v2.1"}}, "valid": 0.5},
    "packed": {"formats": {"hdf5": {"images": "jpeg"}, "lerobot": {"pack": True}}},
    "small": {"formats": ["hdf5", "lerobot", "rlds"], "cameras": ["top"], "size": [48, 48], "actions": OPENVLA},
    "numbers": {"formats": ["hdf5", "lerobot", "rlds"], "cameras": []},
    "joints": {"formats": {"hdf5": {"layout": "robomimic"}}, "cameras": [], "actions": {"arm": {"delta": "arm"}}},
    "tool": {"formats": ["lerobot"], "cameras": [], "actions": {"arm": TOOL}},
}


def trainers_lab(root):
    """A failed episode, a successful one that is held out, and a successful one for training."""
    profile = rig.profile(("top", "wrist"), fps=10, observations={"eef_pose": {"topic": "/tool_pose", "field": "pose"}})
    said = {"subtask": "reach", "intervention": True, "effort": 0.5}
    profile["annotations"] = {name: {"topic": f"/{name}", "default": value} for name, value in said.items()}
    lab = Lab(root, profile, datasets=DATASETS)
    intrinsics = {"width": 96, "height": 64, "fx": 80, "fy": 80, "cx": 47.5, "cy": 31.5}
    lab.calibrate("cal-01", 1, cameras={"top": {"intrinsics": intrinsics}})
    for number, masks in enumerate([["train", "better"], ["valid"], ["train"]]):
        path = lab.record(f"{number}.mcap", pose=True, seconds=1.3 + number / 10, camera_hz=10)
        labels = {"task": TASK if number else "push", "success": number > 0, "masks": masks}
        path.with_suffix(".json").write_text(json.dumps(labels))
    return lab


def assert_true_pictures(pictures, state):
    assert np.allclose([rig.time_shown(each) for each in pictures], state[:, 0] / rig.RAMP, atol=0.051)
    assert np.allclose(pictures[:, 56, 24], (220, 20, 20), atol=6), "red stays red"


def assert_openvla_actions(action, is_last):
    """The rig's tool moves along x at 1 m/s and turns about z at 2 rad/s."""
    assert np.allclose(action[~is_last, :6], (0.1, 0, 0, 0, 0, 0.2), atol=1e-4)
    assert np.allclose(action[is_last, :6], 0, atol=1e-7)
    assert set(action[:, 6]) == {0, 1}
