"""Each kind of picture to each format, against a plain loop that does only the same pixel work. Prints the ratios.

Both are CPU times. bagmill's is that of `bagmill run`, less that of a run on one capture of 1.2 s without a camera.
"""

import argparse
import resource
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import picture_floors
import picture_workloads
from lab import Lab, command


class Row(NamedTuple):
    source: str
    formats: tuple[str, ...]
    size: tuple[int, int] | None = None
    of_dataset: bool = False  # the size is the dataset's, and not the camera's
    copies: bool = False

    def __str__(self):
        size = f" at {self.size[0]}x{self.size[1]}" if self.size else ""
        how = " (the dataset's size)" * self.of_dataset + " (copied)" * self.copies
        return f"{self.source} to {', '.join(self.formats)}{size}{how}"


LEROBOT, RLDS, HDF5 = ("lerobot",), ("rlds",), ("hdf5",)
ROWS = [
    *(Row(source, LEROBOT) for source in ("jpeg", "jpeg-422", "png", "rgb8", "bgr8", "yuyv", "bayer", "aloha")),
    *(Row(source, LEROBOT) for source in ("h264", "h265", "av1")),
    *(Row(source, LEROBOT, copies=True) for source in ("lerobot", "h264")),
    *(Row(source, LEROBOT, (224, 224)) for source in ("jpeg", "jpeg-720p", "h264-720p", "bgr8")),
    *(Row(source, RLDS) for source in ("jpeg", "rgb8", "h264", "lerobot", "depth-png", "depth-raw")),
    *(Row(source, RLDS, (256, 256)) for source in ("jpeg-720p", "h264-720p", "depth-png")),
    *(Row(source, RLDS, (256, 256), of_dataset=True) for source in ("jpeg-720p", "h264-720p")),
    *(Row(source, HDF5) for source in ("jpeg", "rgb8", "h264", "depth-png")),
    Row("jpeg-720p", HDF5 + LEROBOT + RLDS, (224, 224)),
]


def run_seconds(lab):
    lab.save()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command("run", cwd=lab.root)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_seconds(root, formats):
    lab = Lab(root, picture_workloads.NO_CAMERA, formats, workers=None)
    lab.record("a.mcap", seconds=1.2)
    return run_seconds(lab)


def lab_of(row, root, source):
    lab = Lab(root, picture_workloads.profile(row.source), row.formats, workers=None, settle_s=0)
    # The joints are made up, and move also where the footage rests.
    lab.robot["source"], lab.dataset["allow"] = str(source), ["frozen_camera"]
    [camera] = (lab.profile.get("cameras") or lab.profile["depth"]).values()
    if row.size:
        (lab.dataset if row.of_dataset else camera)["size"] = row.size
    if row.copies and row.source != "lerobot":
        lab.dataset["formats"] = {"lerobot": {"video": {"codec": "copy"}}}
    return lab


def measure(row, work, frames, rounds):
    """The least of each, taken in turn, since a machine's pace drifts."""
    source, times = picture_workloads.source(row.source, frames), []
    for _ in range(rounds):
        (out := work / "floor").mkdir(parents=True)
        began = time.process_time()
        count = picture_floors.floor(row, source, out)
        floor, lab = time.process_time() - began, lab_of(row, work / "lab", source)
        times.append((floor / count, run_seconds(lab), start_seconds(work / "start", row.formats)))
        steps = lab.manifest()["steps"].sum()
        shutil.rmtree(work)
    floor, whole, start = map(min, zip(*times, strict=True))
    assert steps > 0.95 * count
    ours = (whole - start) / steps
    print(f"{row!s:<58}{1000 * floor:>7.2f}{1000 * ours:>9.2f}{ours / floor:>7.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="measure only the rows that contain one of these")
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{'ms a frame':<58}{'floor':>7}{'bagmill':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory(prefix="bagmill-bench-") as folder:
        for row in (row for row in ROWS if any(word in str(row) for word in arguments.words or [""])):
            measure(row, Path(folder, "work"), arguments.frames, arguments.rounds)


if __name__ == "__main__":
    main()
