"""How true, how large and how quick to seek a LeRobot set's videos are."""

import io
import random
import time
from typing import NamedTuple

import av
import numpy as np
from PIL import Image

from floor import jpeg_clips

SEEKS = 300


class Fidelity(NamedTuple):
    decibels: float
    megabytes: float
    seek_ms: float


def fidelity(folder, captures):
    """PSNR in RGB against the decoded JPEG, over the first capture's first camera."""
    videos = sorted(folder.glob("videos/observation.images.top/*/*.mp4"))
    jpegs, errors = jpeg_clips(min(captures.glob("*.mcap")))["/top/image"], []
    with av.open(str(videos[0])) as video:
        for jpeg, frame in zip(jpegs[:-5], video.decode(video=0), strict=False):
            truth = np.asarray(Image.open(io.BytesIO(jpeg)), np.float32)
            errors.append(np.mean((frame.to_ndarray(format="rgb24") - truth) ** 2))
    size = sum(each.stat().st_size for each in folder.rglob("*.mp4"))
    return Fidelity(10 * np.log10(255**2 / np.mean(errors)), size / 1e6, _seek_ms(videos[0], len(errors)))


def _seek_ms(path, frames):
    """The CPU time to fetch one random frame with av."""
    with av.open(str(path)) as video:
        stream = video.streams.video[0]
        stream.codec_context.thread_count = 1
        began = time.process_time()
        for number in random.Random(0).choices(range(frames), k=SEEKS):
            video.seek(int((number + 0.25) / 30 / stream.time_base), stream=stream)
            next(frame for frame in video.decode(stream) if frame.time > (number - 0.5) / 30).to_ndarray(format="rgb24")
        return (time.process_time() - began) / SEEKS * 1000
