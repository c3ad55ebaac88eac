"""merge_lerobot.py OUT SET SET [SET SET ...]: merges each pair, and saves its camera as either decoder shows it."""

import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.aggregate import aggregate_datasets
from lerobot.datasets.lerobot_dataset import LeRobotDataset

out, *folders = map(Path, sys.argv[1:])
for number, pair in enumerate(zip(folders[::2], folders[1::2], strict=True)):
    root = out / f"merged-{number}"
    aggregate_datasets(["local/a", "local/b"], "local/merged", roots=list(pair), aggr_root=root)
    shown = {}
    for backend in ("pyav", "torchcodec"):
        merged = LeRobotDataset("local/merged", root=root, video_backend=backend)
        pictures = [merged[index]["observation.images.top"].permute(1, 2, 0).numpy() for index in range(len(merged))]
        shown[backend] = (np.array(pictures) * 255).round().astype(np.uint8)
    np.savez(root.with_suffix(".npz"), **shown)
