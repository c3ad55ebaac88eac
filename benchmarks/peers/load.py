"""load.py SET bagmill|pyav|torchcodec: prints the seconds that one random item takes, in one process."""

import random
import sys
import time

ITEMS = 600

path, loader = sys.argv[1:]
if loader == "bagmill":
    from bagmill.training import StepDataset

    dataset = StepDataset(path)
else:
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    dataset = LeRobotDataset("local/peer", root=path, video_backend=loader)
indices = random.Random(0).sample(range(len(dataset)), 2 * ITEMS)
for timed in (indices[:ITEMS], indices[ITEMS:]):  # the first pass opens the files
    began = time.monotonic()
    for index in timed:
        dataset[index]
print((time.monotonic() - began) / ITEMS)
