"""Projects with unlike robots and imported sets, whose every value is known."""

import json

import h5py
import numpy as np

import rig
from lab import FORMATS, Lab, age


def write_take(path, labels=None, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update({"action": next(iter(arrays.values()))} | arrays)
        file.attrs.update(labels or {})
    return age(path)


def wandering(seed, steps, count):
    return np.random.default_rng(seed).normal(size=(steps, count)).cumsum(axis=0).astype("f4") / 100 + 2


def column(topic, names=None, **more):
    return {"topic": f"/{topic}", "field": "data", **({"names": list(names)} if names else {}), **more}


def set_lab(root, formats=("hdf5",), **changes):
    """For takes with `qpos` and `action` at 30 fps."""
    profile = {"fps": 30, "state": {"arm": column("qpos")}, "action": {"arm": column("action")}} | changes
    lab = Lab(root, profile)
    lab.dataset["formats"] = formats
    return lab


def add_take(lab, name, **labels):
    lab.recorded += 1
    state = wandering(lab.recorded, 4, 2)
    write_take(lab.source / f"{name}.hdf5", labels, qpos=state, action=state)


def add_robot(lab, name, profile):
    lab.settings["robots"][name] = {"source": name, "profile": name}
    lab.settings["profiles"][name] = profile
    return lab.root / name


def mixed_lab(root, formats=FORMATS):
    """An arm that records bags at 30 fps, and a set at 20 fps of a robot with a lift, no gripper and one camera.

    Each has a take to train on, and one of the scene that is held out. The set's pictures show its step, in tenths.
    """
    lab = Lab(root, rig.profile(("top", "wrist")), formats)
    lab.profile["observations"] = {"tool": {"topic": "/tool_pose", "field": "pose"}}
    folder = add_robot(
        lab,
        "public",
        {
            "fps": 20,
            "state": {"all": column("qpos", ["lift", "j2", "j1"])},
            "action": {"all": column("action", ["lift", "j2", "j1"])},
            "cameras": {"cam_high": {"topic": "/images/cam_high"}},
            "reward": column("rewards"),
            "annotations": {"intervention": {"topic": "/intervention"}},
        },
    )
    lab.states = []
    for number, scene in enumerate(["kitchen", "office"]):
        labels = {"scene": scene, "task": "pick"}
        path = lab.record(f"{number}.mcap", seconds=1.3 + number / 10, pose=True, gripper=((0, 0.1), (0.7, 0.9)))
        path.with_suffix(".json").write_text(json.dumps(labels | {"success": True}))
        lab.states.append(state := wandering(number, 9, 3) + 100 * number)
        write_take(
            folder / f"episode_{number}.hdf5",
            labels,
            qpos=state,
            action=state + np.float32(0.01),
            rewards=np.arange(9, dtype="f4"),
            intervention=np.arange(9) >= 3,
            **{"images/cam_high": [rig.picture_at(step / 10 + number) for step in range(9)]},
        )
    lab.dataset |= {
        "pad": True,
        "fps": 10,
        "cameras": {"main": ["top", "cam_high"], "wrist": "wrist"},
        "valid": {"where": "scene = 'office'"},
    }
    return lab
