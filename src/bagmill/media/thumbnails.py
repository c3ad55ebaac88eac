"""A very small grey copy of every frame, from which checks and latencies are measured without the capture."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

import av
import numpy as np
from isal import isal_zlib
from PIL import Image

from bagmill.media.geometry import Size
from bagmill.media.planes import rows_of_plane
from bagmill.media.scaler import is_full_range
from bagmill.model.episode import Array

THUMBNAILS_FILE, NOISE_SAMPLES_FILE = "glimpses.u8", "grain.bin"
LONGEST_SIDE = 40

# What a block's mean hides: a checksum of the frame, and single pixels from all over it, which show a sensor's noise.
_SAMPLES_A_SIDE = 12
NOISE_SAMPLE = np.dtype([("checksum", "<u4"), ("pixels", "u1", (_SAMPLES_A_SIDE, _SAMPLES_A_SIDE))])

_FULL_RANGE = np.clip(((np.arange(256) - 16) * 255 / 219).round(), 0, 255).astype(np.uint8)
# Depth as a grey level, in equal ratios from 0.2 to 8 m. No reading is black.
_DEPTH_LEVELS = np.clip(48 * np.log2(np.maximum(np.arange(65_536), 1) / 200), 0, 255).astype(np.uint8)


def depth_frame(depth_mm: Array) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(_DEPTH_LEVELS.take(depth_mm), "gray")


def thumbnail_size(size: Size) -> Size:
    width, height = (-(-side // _block(size)) for side in size)
    return width, height


def thumbnail(frame: av.VideoFrame) -> Array:
    """The mean brightness of each square block: uint8 (height, width)."""
    block, plane = _block((frame.width, frame.height)), frame.planes[0]
    # Of a large block, every second row gives the same mean in half the time.
    skip = 2 if block >= 16 and block % 2 == frame.height % 2 == 0 else 1
    size, line = (frame.width, frame.height // skip), plane.line_size * skip
    mode = "RGB" if frame.format.name == "rgb24" else "L"
    image = Image.frombuffer(mode, size, memoryview(plane), "raw", mode, line, 1)  # type: ignore[arg-type]
    means = np.asarray(image.reduce((block, block // skip)).convert("L"))
    return means if is_full_range(frame) else _FULL_RANGE[means]


def noise_samples(frame: av.VideoFrame) -> Array:
    """A frame's checksum and sampled pixels, as one NOISE_SAMPLE."""
    channels = 3 if frame.format.name == "rgb24" else 1
    rows = rows_of_plane(frame.planes[0], channels)
    pixels = rows[_sample_places(frame.width, frame.height, channels)]
    return np.array((isal_zlib.crc32(np.ascontiguousarray(rows).data), pixels), NOISE_SAMPLE)


class ThumbnailWriter:
    """Writes each step's thumbnail and noise samples, in files that can be joined end to end."""

    def __init__(self, thumbnails: Path, samples: Path) -> None:
        self._thumbnails, self._noise_samples = thumbnails.open("wb"), samples.open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._thumbnails:
            self._noise_samples.close()

    def add(self, frames: Sequence[av.VideoFrame]) -> None:
        distinct = {id(frame): frame for frame in frames}  # a slow camera's frame is shown for several steps
        for file, reduced in ((self._thumbnails, thumbnail), (self._noise_samples, noise_samples)):
            made = {identity: reduced(frame).tobytes() for identity, frame in distinct.items()}
            file.writelines(made[id(frame)] for frame in frames)


def read_thumbnails(path: Path, size: Size) -> Array:
    """A clip's thumbnails as (steps, height, width). The file is read only as it is used."""
    return np.memmap(path, np.uint8, "r").reshape(-1, *thumbnail_size(size)[::-1])


def read_noise_samples(path: Path) -> Array:
    return np.fromfile(path, NOISE_SAMPLE)


@lru_cache(maxsize=16)
def _sample_places(width: int, height: int, channels: int) -> tuple[Array, Array]:
    down, across = ((2 * np.arange(_SAMPLES_A_SIDE) + 1) * side // (2 * _SAMPLES_A_SIDE) for side in (height, width))
    return down[:, None], across * channels + channels // 2


def _block(size: Size) -> int:
    return -(-max(size) // LONGEST_SIDE)
