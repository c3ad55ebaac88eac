"""The datasets of docs/trainers.md, made from the recordings of the robot that the page describes."""

import json
import re

import numpy as np
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation

import rig
from checkout import CHECKOUT
from lab import Lab

PAGE = (CHECKOUT / "docs/trainers.md").read_text()
JOINTS = [f"j{number}" for number in range(1, 7)]
TASKS = ("pick the cube", "push the cube")


def blocks(language, section=""):
    text = PAGE.split(f"\n## {section}\n")[1].split("\n## ")[0] if section else PAGE
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def datasets():
    return {name: given for text in blocks("yaml") for name, given in YAML(typ="safe").load(text)["datasets"].items()}


def state_at(t, number):
    """The first joint tells the time, and the second the episode."""
    t = np.asarray(t, float)
    waves = [0.3 * np.sin(joint * t / 2 + number) for joint in range(1, 5)]
    return np.stack([rig.RAMP * t, 0.1 * number + 0 * t, *waves, 0.04 + 0.03 * np.cos(2 * t)], axis=-1)


def command_at(t, number):
    return state_at(np.asarray(t) + 0.1, number)


def pose_at(t, number):
    """It turns about all axes, so that no rotation is its own inverse and no two commute."""
    t = np.asarray(t, float)
    turn = Rotation.from_euler("xyz", np.stack([0.2 + 0.3 * t, 0.1 * number - 0.2 * t, 0.28 + 0.5 * t], axis=-1))
    return np.stack([0.3 + 0.1 * t, 0.1 * np.sin(t + number), 0.2 + 0.05 * t * t], axis=-1), turn


def when(state):
    """The true time and the episode's number of one state."""
    return float(state[0]) / rig.RAMP, round(float(state[1]) * 10)


def recipes_lab(root, episodes=3, seconds=1.2):
    """The last episode is held out where a dataset has `valid`."""
    parts = {"arm": JOINTS, "gripper": ["finger"]}
    state, action = (
        {part: {"topic": topic, "field": "position", "names": names} for part, names in parts.items()}
        for topic in ("/joint_states", "/command")
    )
    observations = {"eef_pose": {"topic": "/tool_pose", "field": "pose"}}
    profile = rig.profile(("top", "wrist"), fps=20, state=state, action=action, observations=observations)
    lab = Lab(root, profile, datasets=datasets())
    for number in range(episodes):
        recorder = rig.Rig(seconds, rig.MARCH + number * rig.DAY)
        sent = (
            rig.Sent(topic, kind, recorder.ns(t + 0.001), {"header": {"stamp": recorder.ns(t)}} | fields)
            for t in recorder.ticks(20)
            for topic, kind, fields in _messages(recorder, t, number)
        )
        path = rig.write(lab.source / f"{number}.mcap", sent)
        labels = {"task": TASKS[number % 2], "masks": ["valid" if number == episodes - 1 else "train"]}
        path.with_suffix(".json").write_text(json.dumps(labels))
    return lab


def _messages(recorder, t, number):
    for topic, values in ("/joint_states", state_at(t, number)), ("/command", command_at(t, number)):
        yield topic, "sensor_msgs/msg/JointState", {"name": [*JOINTS, "finger"], "position": values}
    position, turn = pose_at(t, number)
    pose = {
        "position": dict(zip("xyz", position, strict=True)),
        "orientation": dict(zip("xyzw", turn.as_quat(), strict=True)),
    }
    yield "/tool_pose", "geometry_msgs/msg/PoseStamped", {"pose": pose}
    for camera in "top", "wrist":
        yield f"/{camera}/image", *recorder.frame(rig.picture_at(t))
