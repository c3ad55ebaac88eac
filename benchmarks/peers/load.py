"""load.py SET bagmill|pyav|torchcodec WORKERS: prints the seconds, and the CPU's, of an item in shuffled batches."""

import sys
import time
from itertools import islice

import psutil
import torch
from torch.utils.data import DataLoader

BATCH, FIRST_BATCHES, BATCHES = 32, 4, 12
HORIZON, FRAMES, FPS = 16, 2, 30


def opened(path, loader):
    if loader == "bagmill":
        from bagmill.training import StepDataset

        return StepDataset(path, frame_stack=FRAMES, action_horizon=HORIZON)
    from lerobot.datasets.lerobot_dataset import LeRobotDataset, LeRobotDatasetMetadata

    seen = [key for key in LeRobotDatasetMetadata("local/peer", root=path).features if key.startswith("observation.")]
    steps = {"action": range(HORIZON)} | dict.fromkeys(seen, range(1 - FRAMES, 1))
    deltas = {key: [step / FPS for step in offsets] for key, offsets in steps.items()}
    # As lerobot-train opens it. Floats, which are the default, take longer.
    return LeRobotDataset("local/peer", root=path, delta_timestamps=deltas, video_backend=loader, return_uint8=True)


def clocks():
    processes = [process := psutil.Process(), *process.children(recursive=True)]
    return time.monotonic(), sum(sum(each.cpu_times()[:2]) for each in processes)


def main(path, loader, workers):
    torch.manual_seed(0)
    batches = iter(DataLoader(opened(path, loader), BATCH, shuffle=True, num_workers=int(workers)))
    readings = []
    for count in (FIRST_BATCHES, BATCHES):  # the first ones start the workers and open the files
        assert sum(len(batch["action"]) for batch in islice(batches, count)) == count * BATCH
        readings.append(clocks())
    print(*((after - before) / (BATCHES * BATCH) for before, after in zip(*readings, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
