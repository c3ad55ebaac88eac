"""Has lerobot record sets with depth: `python write_lerobot_depth.py FOLDER`. FOLDER/NAME.npy is what it reads back."""

import sys
from pathlib import Path

import numpy as np
from lerobot.configs.video import DepthEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

KEY, STEPS = "observation.images.range", 6
ROWS, COLUMNS = np.mgrid[:64, :96]


def write(root, dtype, unit, encoder=None):
    vector = {"dtype": "float32", "shape": (2,), "names": ["a", "b"]}
    depth = {"dtype": dtype, "shape": (64, 96, 1), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector, KEY: depth | {"info": {"is_depth_map": True}}}
    made = LeRobotDataset.create("a/b", 10, features, root=root, robot_type="so101_follower", depth_encoder=encoder)
    for episode in range(2):
        for step in range(STEPS):
            mm = np.where(ROWS < 4, 0, 400 + 1000 * episode + 50 * step + 7 * COLUMNS + ROWS)[..., None]
            picture = mm.astype(np.uint16) if unit == "mm" else (mm / 1000).astype(np.float32)
            values = np.float32([step / 10, episode])
            made.add_frame({"observation.state": values, "action": values + 0.1, KEY: picture, "task": "look"})
        made.save_episode()
    made.finalize()
    read = LeRobotDataset("a/b", root=root, video_backend="pyav")
    np.save(root.with_suffix(".npy"), np.stack([read[index][KEY].numpy().squeeze() for index in range(len(read))]))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write(folder / "tiff-mm", "image", "mm")
    write(folder / "tiff-m", "image", "m")
    write(folder / "video", "video", "mm")
    write(folder / "video-linear", "video", "m", DepthEncoderConfig(depth_min=0.1, depth_max=4.0, use_log=False))
