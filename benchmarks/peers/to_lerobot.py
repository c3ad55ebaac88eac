"""to_lerobot.py CAPTURES OUT streaming|tuned: lerobot's own writer. Prints its seconds, without the imports."""

import sys
import time

from lerobot.configs import RGBEncoderConfig
from lerobot.datasets.lerobot_dataset import LeRobotDataset

from episodes import CAMERAS, SHAPE, paths, steps

NAMES = {"state": "observation.state", "qvel": "observation.qvel", "action": "action"}
VIDEOS = {camera: f"observation.images.{camera}" for camera in CAMERAS}


def main(folder, out, mode):
    began = time.monotonic()
    features = {name: {"dtype": "float32", "shape": (7,), "names": None} for name in NAMES.values()}
    for name in VIDEOS.values():
        features[name] = {"dtype": "video", "shape": SHAPE, "names": ["height", "width", "channels"]}
    options = {"streaming_encoding": True, "encoder_drop_on_full": False}
    if mode == "tuned":
        options["rgb_encoder"] = RGBEncoderConfig(vcodec="h264", preset="ultrafast", crf=23)
    dataset = LeRobotDataset.create("local/peer", 30, features=features, root=out, **options)
    for path in paths(folder):
        for step in steps(path):
            dataset.add_frame({name: step[key] for key, name in (NAMES | VIDEOS).items()} | {"task": "pick"})
        dataset.save_episode()
    dataset.finalize()
    print(time.monotonic() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
