"""Random episodes as ManiSkill records them, and a project that takes them in."""

import json

import h5py
import numpy as np

from lab import FORMATS, Lab, age

LENGTHS = (5, 1, 2, 7)
CAMERAS = ("base", "hand")
WXYZ = ["x", "y", "z", "qw", "qx", "qy", "qz"]


def write_trajectories(path, touch):
    """The first episode fails. Nothing is in alphabetical order where ManiSkill's order counts."""
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for number, steps in enumerate(LENGTHS):
            group, last, rows = file.create_group(f"traj_{number}"), np.arange(steps) == steps - 1, steps + 1
            group.update(actions=random.normal(size=(steps, 4)), rewards=random.normal(size=steps).astype("f4"))
            group.update(terminated=last & (number > 0), truncated=last & (number == 0), success=last & (number > 0))
            group["obs/agent/qpos"] = random.normal(size=(rows, 4)).astype("f4")
            group["obs/extra/is_grasped"] = random.random((rows, 1)) > 0.5
            group["obs/extra/tcp_pose"] = random.normal(size=(rows, 7)).astype("f4")
            group["obs/extra/touch"] = random.integers(0, 60_000, (rows, touch), "u2")
            for camera in CAMERAS:
                group[f"obs/sensor_data/{camera}/rgb"] = random.integers(0, 256, (rows, 17, 23, 3), "u1")
                group[f"obs/sensor_data/{camera}/depth"] = random.integers(0, 3000, (rows, 17, 23, 1), "u2")
            actors = group.create_group("env_states/actors", track_order=True)
            actors.update({name: random.normal(size=(rows, 13)).astype("f4") for name in ("table", "cube")})
            group["env_states/articulations/panda"] = random.normal(size=(rows, 21)).astype("f4")
    episodes = [{"episode_id": k, "elapsed_steps": steps, "success": k > 0} for k, steps in enumerate(LENGTHS)]
    listing = {"env_info": {"env_id": "PickCube-v1", "env_kwargs": {}}, "episodes": episodes}
    path.with_suffix(".json").write_text(json.dumps(listing))
    age(path.with_suffix(".json"))
    return age(path)


def simulated_lab(root, formats=FORMATS, touch=3):
    def source(topic):
        return {"topic": f"/{topic}", "field": "data"}

    profile = {
        "fps": 20,
        "state": {"robot": source("obs/agent/qpos")},
        "action": {"robot": source("actions")},
        "observations": {name: source(f"obs/extra/{name}") for name in ("is_grasped", "tcp_pose", "touch")},
        "cameras": {name: {"topic": f"/obs/sensor_data/{name}/rgb"} for name in CAMERAS},
        "depth": {name: {"topic": f"/obs/sensor_data/{name}/depth"} for name in CAMERAS},
        **{name: source(name) for name in ("terminated", "truncated", "success")},
        "reward": source("rewards"),
        "sim_state": source("env_states"),
    }
    profile["observations"]["tcp_pose"]["names"] = WXYZ
    lab = Lab(root, profile, formats)
    lab.file = write_trajectories(lab.source / "trajectory.h5", touch)
    return lab
