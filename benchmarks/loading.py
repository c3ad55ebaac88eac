"""How quickly a published set reaches a policy. It needs bagmill beside lerobot and torch.

Give some of `loader`, `formats` and `adapter` to measure only those.
"""

import io
import os
import random
import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import av
import h5py
import numpy as np
from PIL import Image

import workloads
from bagmill.adapter import Adapter
from bagmill.formats.rlds import tfrecord
from bagmill.training import StepDataset
from lab import FORMATS, Lab
from timing import timed

HERE = Path(__file__).parent
KEPT = Path(os.environ.get("BAGMILL_READERS", Path.home() / ".cache/bagmill")) / "benchmark"
EPISODES, STEPS, ITEMS, ROUNDS = 4, 440, 150, 3


@cache
def published(root):
    """Four episodes of 15 s with two 640x480 cameras, in each format."""
    lab = Lab(root / "lab", workloads.profile(2), workers=None)
    lab.robot["source"] = str(workloads.captures(KEPT, EPISODES))
    lab.command("run")
    return lab.latest()


def by_lerobot():
    """The same episodes as lerobot's own writer stores them."""
    if not (folder := KEPT / "by-lerobot").exists():
        with tempfile.TemporaryDirectory(dir=KEPT) as draft:
            source = workloads.captures(KEPT, EPISODES)
            timed(sys.executable, HERE / "peers/to_lerobot.py", source, Path(draft, "set"), "streaming")
            Path(draft, "set").rename(folder)
    return folder


def loader(root):
    def item_ms(folder, name, workers):
        printed = timed(sys.executable, HERE / "peers/load.py", folder, name, workers).output
        return 1000 * np.array(printed.split()[-2:], float)

    print("An item in batches of 32, with two frames and 16 actions. Each figure is followed by that of CPU time.")
    for workers in (0, 2):
        mine = item_ms(published(root) / "lerobot", "bagmill", workers)
        print(f"  {workers} workers: StepDataset {mine[0]:.1f} ms ({mine[1]:.1f})")
        for name, folder in (("its own set", by_lerobot()), ("bagmill's", published(root) / "lerobot")):
            theirs = np.minimum(*(item_ms(folder, backend, workers) for backend in ("pyav", "torchcodec")))
            times = f"{theirs[0] / mine[0]:.2f} times ({theirs[1] / mine[1]:.2f})"
            print(f"    LeRobotDataset on {name}: {theirs[0]:.1f} ms ({theirs[1]:.1f}), {times}", flush=True)


def hdf5_floor(folder):
    files = [h5py.File(folder / f"episode_{number}.hdf5", locking=False) for number in range(EPISODES)]
    cameras = [list(file["observations/images"].values()) for file in files]
    return lambda episode, step: [pictures[step] for pictures in cameras[episode]]


def lerobot_floor(folder):
    cameras = [[av.open(path) for path in sorted(each.rglob("*.mp4"))] for each in (folder / "videos").iterdir()]

    def picture(files, episode, step):
        stream = (file := files[episode % len(files)]).streams.video[0]
        if not stream.codec_context.is_open:
            stream.codec_context.thread_count = 1
        pts = round((step + STEPS * (episode // len(files))) / workloads.FPS / stream.time_base)
        file.seek(pts, stream=stream)
        return scaler.reformat(
            next(each for each in file.decode(stream) if each.pts >= pts), format="rgb24"
        ).to_ndarray()

    scaler = av.video.reformatter.VideoReformatter()
    return lambda episode, step: [picture(files, episode, step) for files in cameras]


def rlds_floor(folder):
    episodes = []
    for path in sorted(folder.rglob("*.tfrecord-*")):

        def read(start, end, content=path.read_bytes()):  # noqa: B008
            return content[start:end]

        for payload in tfrecord.payloads(read, path.stat().st_size):
            lists = tfrecord.features(read, payload)
            episodes.append(
                [tfrecord.byte_strings(read, lists[f"steps/observation/{name}"]) for name in ("top", "wrist")]
            )
    return lambda episode, step: [np.asarray(Image.open(io.BytesIO(files[step]))) for files in episodes[episode]]


def cpu_ms(fetch, places):
    began = time.process_time()
    for place in places:
        fetch(*place)
    return 1000 * (time.process_time() - began) / len(places)


def formats(root):
    print("CPU time of a random item, over a loop that fetches its pictures with h5py, av or Pillow.")
    draw = random.Random(0)
    places = [(draw.randrange(EPISODES), draw.randrange(STEPS)) for _ in range(ITEMS)]
    for name, floor in zip(FORMATS, (hdf5_floor, lerobot_floor, rlds_floor), strict=True):
        steps, bare = StepDataset(published(root) / name), floor(published(root) / name)
        fetches = bare, lambda episode, step, steps=steps: steps[steps.ranges[episode][step]]
        floor_ms, own_ms = np.min([[cpu_ms(fetch, places) for fetch in fetches] for _ in range(ROUNDS)], axis=0)
        print(f"  {name:<8}{own_ms:6.2f} ms over {floor_ms:.2f} ms: {own_ms / floor_ms:.2f}", flush=True)


def median_ms(work):
    """Of the time that passes, and of CPU time."""
    taken = []
    for _ in range(60):
        began = time.monotonic(), time.process_time()
        work()
        taken.append((time.monotonic() - began[0], time.process_time() - began[1]))
    return 1000 * np.array(list(map(statistics.median, zip(*taken, strict=True))))


def adapter(root):
    print("An observation of three 640x480 cameras and its command, beyond Pillow's decoding.")
    with av.open(min(workloads.FOOTAGE.rglob("*.mp4"))) as video:
        pixels = next(video.decode(video=0)).to_ndarray(format="rgb24")
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    raw = {"encoding": "rgb8", "width": 640, "height": 480, "step": 1920, "data": pixels.tobytes()}
    joints = {"name": workloads.JOINTS, "position": [0.1] * 7, "velocity": [0.0] * 7}
    decoding = median_ms(lambda: [Image.open(io.BytesIO(file.getvalue())).load() for _ in workloads.CAMERAS])
    for size in (None, [224, 224]):
        lab = Lab(root / f"adapter-{bool(size)}", workloads.profile(3), ["rlds"])
        lab.robot["source"] = str(workloads.captures(KEPT, 1, 2, 3))
        for camera in lab.profile["cameras"].values() if size else ():
            camera["size"] = size
        lab.stages()
        live = Adapter(lab.latest())
        for name, picture, less in (("rgb8", raw, 0), ("JPEG", {"format": "jpeg", "data": file.getvalue()}, decoding)):
            messages = {"/joint_states": joints} | {f"/{camera}/image": picture for camera in workloads.CAMERAS}
            taken = median_ms(lambda a=live, m=messages: a.command(np.zeros(7), a.observation(m))) - less
            print(f"  {name}{', to 224x224' if size else '':<12}{taken[0]:6.1f} ms (CPU {taken[1]:.1f})", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (loader, formats, adapter):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(scratch))
