"""bagmill beside the scripts that people write and beside av alone, on the same captures. Prints the ratios."""

import argparse
import os
import shutil
import sys
import tempfile
import timeit
from functools import cache
from pathlib import Path

import h5py
import numpy as np

import workloads
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture
from fidelity import fidelity
from lab import FORMATS, Lab
from timing import bagmill, timed

HERE = Path(__file__).parent
KEPT = Path(os.environ.get("BAGMILL_READERS", Path.home() / ".cache/bagmill"))
SCRATCH = tempfile.TemporaryDirectory(prefix="bagmill-bench-")
WORK = Path(SCRATCH.name)
misses = []


def captures(**kind):
    """Read once beforehand, so that every contender finds them in memory."""
    folder = workloads.captures(KEPT / "benchmark", **kind)
    for path in folder.iterdir():
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass
    os.sync()
    return folder


def show(what, seconds, timing):
    workers = f", {timing.worker_mb:.0f} MB a worker" if timing.worker_mb else ""
    print(f"  {what:<52}{seconds:>8.2f} s   {timing.main_mb:.0f} MB{workers}", flush=True)


def target(what, value, *, least=None, most=None):
    met = value >= least if most is None else value <= most
    bound = f"at least {least}" if most is None else f"at most {most}"
    print(f"{'met   ' if met else 'MISSED'} {what:<48}{value:>7.2f}     ({bound})", flush=True)
    misses.extend([] if met else [what])


def ours(what, formats, *, keep=False, **kind):
    """The whole of `bagmill run`, on an empty store."""
    lab = Lab(WORK / what.replace(" ", "-"), workloads.profile(kind.get("cameras", 2)), formats, workers=None)
    lab.robot["source"] = str(captures(**kind))
    lab.save()
    timing = bagmill(lab, "run")
    show(f"bagmill, {what}", timing.seconds, timing)
    assert sum(lab.manifest()["steps"]) >= kind.get("number", 12) * (kind.get("seconds", 15) * workloads.FPS - 1)
    if not keep:
        shutil.rmtree(lab.root)
    return timing, lab


def peer(what, script, environment, source, *words, keep=False):
    python = KEPT / environment / "bin/python" if environment else sys.executable
    out = WORK / what.replace(" ", "-")
    timing = timed(python, HERE / script, source, out, *words)
    show(what, seconds := float(timing.output.split()[-1]), timing)
    if not keep:
        shutil.rmtree(out, ignore_errors=True)
    return seconds, out


@cache
def rounds():
    """The median of three of: the start (a run on an empty folder), the floor, and the batch to LeRobot.

    They are taken in turn, since a machine's pace drifts by more than the margins between them.
    """
    starts, floors, batches = [], [], []
    for number in range(1, 4):
        starts.append(timing := bagmill(Lab(WORK / f"empty-{number}", workers=None), "run"))
        show("bagmill, no captures", timing.seconds, timing)
        floors.append(peer("the floor", "floor.py", None, captures())[0])
        batches.append(ours(f"to lerobot, round {number}", ["lerobot"], keep=True))
    return sorted(starts)[1].seconds, sorted(floors)[1], sorted(batches, key=lambda each: each[0])[1]


def start_up():
    return rounds()[0]


@cache
def batch(*formats):
    return rounds()[2] if formats == ("lerobot",) else ours(f"to {' and '.join(formats)}", formats)


@cache
def streaming():
    return peer("lerobot streaming", "peers/to_lerobot.py", "lerobot_v3", captures(), "streaming", keep=True)


def floor():
    start_s, floor_s, (timing, _) = rounds()
    target("LeRobot less start-up, over the floor", (timing.seconds - start_s) / floor_s, most=1.5)


def lerobot():
    (timing, lab), (seconds, folder) = batch("lerobot"), streaming()
    tuned, _ = peer("lerobot tuned", "peers/to_lerobot.py", "lerobot_v3", captures(), "tuned")
    target("LeRobot, times the streaming peer", seconds / timing.seconds, least=9)
    target("LeRobot, times the tuned peer", tuned / timing.seconds, least=2)
    mine, theirs = fidelity(lab.latest() / "lerobot", captures()), fidelity(folder, captures())
    for name, each in (("bagmill", mine), ("lerobot streaming", theirs)):
        print(f"  {name}'s video: {each.decibels:.2f} dB, {each.megabytes:.1f} MB, {each.seek_ms:.2f} ms a seek")
    target("video, dB worse", theirs.decibels - mine.decibels, most=0.3)
    target("video, times the size", mine.megabytes / theirs.megabytes, most=1.1)
    target("video, times the seek", mine.seek_ms / theirs.seek_ms, most=1)


def rlds():
    """tfds encodes PNG unless told otherwise. That is so slow that it gets one capture, which counts twelve times."""
    png, _ = peer("tfds builder, PNG, one capture", "peers/to_rlds.py", "rlds", captures(number=1), "png")
    jpeg, _ = peer("tfds builder, JPEG", "peers/to_rlds.py", "rlds", captures(), "jpeg")
    target("RLDS, times the tfds builder's default", 12 * png / batch("rlds")[0].seconds, least=10)
    target("RLDS, times the tfds builder with JPEG", jpeg / batch("rlds")[0].seconds, least=1)


def hdf5():
    seconds, _ = peer("h5py script", "peers/to_hdf5.py", "lerobot_v3", captures())
    target("HDF5, times the h5py script", seconds / batch("hdf5")[0].seconds, least=1.5)


def together():
    alone = sum(batch(name)[0].seconds - start_up() for name in FORMATS)
    target("three formats together, over their sum", (batch(*FORMATS)[0].seconds - start_up()) / alone, most=1)
    target("three formats, MB a worker", batch(*FORMATS)[0].worker_mb, most=500)


def long():
    one, _ = ours("one capture", ["lerobot"], number=1)
    timing, _ = ours("10 minutes with 3 cameras", ["lerobot"], number=1, seconds=600, cameras=3)
    many = batch("lerobot")[0]
    target("10 minutes, share of the batch's frame rate", 600 * 3 / timing.seconds / (360 / many.seconds), least=0.85)
    target("MB a worker at 12 times the count, over one's", many.worker_mb / one.worker_mb, most=1.25)
    target("MB a worker at 40 times the length, over one's", timing.worker_mb / one.worker_mb, most=1.25)


def joints():
    kind = {"number": 1, "seconds": 3600, "cameras": 0, "joints_hz": 1000}
    seconds, _ = peer("rosbags loop", "peers/deserialize.py", None, captures(**kind))
    timing, _ = ours("an hour at 1 kHz", FORMATS, **kind)
    target("an hour at 1 kHz, times the rosbags loop", seconds / timing.seconds, least=8)
    target("an hour at 1 kHz, MB a worker", timing.worker_mb, most=500)


def raw():
    seconds, _ = peer(
        "lerobot streaming from rgb8", "peers/to_lerobot.py", "lerobot_v3", captures(raw=True), "streaming"
    )
    timing, _ = ours("rgb8 to lerobot", ["lerobot"], raw=True)
    target("rgb8 in zstd, times the streaming peer", seconds / timing.seconds, least=3)


def arrays():
    """100,000 rows of an ALOHA file, from the file to signals. The best of five, in this process."""
    path, names = WORK / "episode_0.hdf5", ("observations/qpos", "observations/qvel", "action")
    with h5py.File(path, "w") as file:
        for name in names:
            file[name] = np.random.default_rng(0).random((100_000, 14), np.float32)
    state, speeds, action = ({"arm": {"topic": name, "field": "data"}} for name in names)
    profile = Profile.model_validate({"fps": 50, "state": state, "observations": speeds, "action": action})
    seconds = min(timeit.repeat(lambda: read_capture([path], profile), number=1, repeat=5))
    target("100,000 rows of HDF5, milliseconds", 1000 * seconds, most=100)


def commands():
    for word, most in (("--help", 0.3), ("episodes", 0.8)):
        target(f"{word}, seconds", min(bagmill(batch("lerobot")[1], word).seconds for _ in range(5)), most=most)


PARTS = {each.__name__: each for each in (floor, lerobot, rlds, hdf5, together, long, joints, raw, arrays, commands)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    with SCRATCH:
        for name in parser.parse_args().parts or PARTS:
            PARTS[name]()
    print(f"Missed: {'; '.join(misses)}." if misses else "Every target is met.")
