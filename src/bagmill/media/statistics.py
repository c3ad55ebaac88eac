"""Statistics of a clip's pixels, as histograms, which add up exactly over a dataset."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from isal import isal_zlib

from bagmill.media.depth import MAX_MM
from bagmill.model.episode import Array

SAMPLED_FRAMES = 16
_SAMPLED_SIDE = 128
_HISTOGRAM_FILE = "histogram.npz"


@dataclass(frozen=True)
class PictureInfo:
    """What one picture tells of a camera."""

    encoding: str
    width: int
    height: int
    is_depth: bool


def sampled_steps(steps: int) -> set[int]:
    return set(np.linspace(0, steps - 1, min(steps, SAMPLED_FRAMES)).round().astype(int).tolist())


class LevelCounts:
    """How often each level occurs: of red, green and blue, or of millimetres."""

    def __init__(self, *, is_depth: bool) -> None:
        self._histogram = np.zeros((1, MAX_MM + 1) if is_depth else (3, 256), np.int64)

    def add(self, pixels: Array) -> None:
        stride = max(1, max(pixels.shape[:2]) // _SAMPLED_SIDE)
        sample = np.atleast_3d(pixels[::stride, ::stride])
        for channel, counts in enumerate(self._histogram):
            counts += np.bincount(sample[..., channel].ravel(), minlength=len(counts))

    def include(self, later: "LevelCounts") -> None:
        self._histogram += later._histogram

    def save(self, folder: Path) -> None:
        np.savez_compressed(folder / _HISTOGRAM_FILE, counts=self._histogram)


def read_histogram(folder: str) -> Array:
    with np.load(Path(folder, _HISTOGRAM_FILE)) as arrays:
        counts: Array = arrays["counts"]
    return counts


def gzip_ratio(pixels: Array) -> float:
    """How much of its size a picture keeps in HDF5, judged from every eighth band of its rows."""
    rows = pixels[np.arange(len(pixels)) % 64 < 8].tobytes()
    return round(len(isal_zlib.compress(rows)) / len(rows), 3)
