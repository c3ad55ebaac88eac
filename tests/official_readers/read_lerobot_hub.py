"""Load a set from the hub at HF_ENDPOINT with lerobot, and print what it holds as JSON."""

import json
import os
import sys

if __name__ == "__main__":
    assert os.environ["HF_ENDPOINT"].startswith("http://127.0.0.1:")
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    loaded = []
    for revision in None, *sys.argv[2:]:
        dataset = LeRobotDataset(sys.argv[1], revision=revision, video_backend="pyav")
        last = dataset[len(dataset) - 1]
        loaded.append(
            {
                "robot_type": dataset.meta.robot_type,
                "episodes": dataset.num_episodes,
                "steps": len(dataset.hf_dataset),
                "task": last["task"],
                "state": last["observation.state"].tolist(),
                "pictures": [list(last[key].shape) for key in dataset.meta.camera_keys],
            }
        )
    print(json.dumps(loaded))
