"""Colour statistics of a clip, as histograms, which add up exactly over a dataset."""

import zlib

import numpy as np

from bagmill.media.picture import Pixels

HISTOGRAM_FILE = "histogram.npy"
SAMPLED_FRAMES = 16
_SAMPLED_SIDE = 128


def sampled_steps(steps: int) -> set[int]:
    return set(np.linspace(0, steps - 1, min(steps, SAMPLED_FRAMES)).round().astype(int).tolist())


class ColourCounts:
    def __init__(self) -> None:
        self.histogram = np.zeros((3, 256), np.int64)
        self.frames = 0
        self.gzip_ratio = 1.0

    def add(self, pixels: Pixels) -> None:
        if self.frames == 0:
            self.gzip_ratio = gzip_ratio(pixels)
        stride = max(1, max(pixels.shape[:2]) // _SAMPLED_SIDE)
        for channel in range(3):
            self.histogram[channel] += np.bincount(pixels[::stride, ::stride, channel].ravel(), minlength=256)
        self.frames += 1


def gzip_ratio(pixels: Pixels) -> float:
    """How much of its size a picture keeps in HDF5, judged from every eighth band of its rows."""
    rows = pixels[np.arange(len(pixels)) % 64 < 8].tobytes()
    return round(len(zlib.compress(rows, 1)) / len(rows), 3)
