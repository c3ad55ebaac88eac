"""Colours depth pictures for display: near is bright, far is dark, and no reading is black."""

from collections.abc import Iterable

import numpy as np

from bagmill.model.episode import Array

_VIRIDIS = [(253, 231, 37), (94, 201, 98), (33, 145, 140), (59, 82, 139), (68, 1, 84)]


def depth_range(pictures: Iterable[Array]) -> tuple[int, int]:
    """The millimetres between which nearly all readings of these pictures lie."""
    readings = np.concatenate([picture[picture > 0] for picture in pictures])
    near, far = np.percentile(readings, [1, 99]).astype(int).tolist() if len(readings) else (0, 5000)
    return near, max(far, near + 1)


def depth_colours(near_mm: int, far_mm: int) -> Array:
    """RGB for each uint16, so that indexing it with a picture colours the picture."""
    stops = np.linspace(near_mm, far_mm, len(_VIRIDIS))
    colours = np.column_stack([np.interp(np.arange(2**16), stops, channel) for channel in np.transpose(_VIRIDIS)])
    colours[0] = 0
    return colours.astype(np.uint8)
