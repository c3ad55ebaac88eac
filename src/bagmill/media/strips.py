"""A few small frames of a clip, side by side: its preview in the viewer, and its contact sheet in Dagster."""

from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from bagmill.model.episode import Array

T = TypeVar("T")

STRIP_FILE = "strip.jpg"
TILES, TILE = 6, (128, 96)


def strip_steps(sampled: set[int]) -> set[int]:
    """The strip's steps, first and last included. They are among those that the statistics decode anyway."""
    return set(_spread(sorted(sampled)))


def tile(rgb: Array) -> Array:
    stride = max(1, rgb.shape[1] // (2 * TILE[0]), rgb.shape[0] // (2 * TILE[1]))
    image = Image.fromarray(rgb[::stride, ::stride])
    shown = (max(image.width, image.height // 50), max(image.height, image.width // 50))  # no side may round to zero
    return np.asarray(ImageOps.pad(image.resize(shown), TILE, Image.Resampling.BILINEAR))


def save_strip(tiles: list[Array], folder: Path) -> None:
    if tiles:
        Image.fromarray(np.hstack(_spread(tiles))).save(folder / STRIP_FILE, quality=60)


def _spread(items: list[T]) -> list[T]:
    return [items[round(number * (len(items) - 1) / (TILES - 1))] for number in range(TILES)] if items else []
