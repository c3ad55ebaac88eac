"""Crops, rotates and resizes pixels by a `Geometry`."""

from dataclasses import replace

import numpy as np
from PIL import Image

from bagmill.media.geometry import Geometry, Size
from bagmill.model.episode import Array


def fitted(pixels: Array, geometry: Geometry, size: Size) -> Array:
    """Colour is interpolated. Depth, which has no channel axis, is not: a mean of two surfaces would lie in mid-air."""
    geometry, recorded = replace(geometry, size=size), (pixels.shape[1], pixels.shape[0])
    left, top, width, height = geometry.cropped(recorded)
    pixels = np.rot90(pixels[top : top + height, left : left + width], -geometry.rotate // 90)
    width, height = geometry.rotated(recorded)
    if (width, height) == size:
        return np.ascontiguousarray(pixels)
    # Only the part that lands in the output is scaled, since what overhangs can be of any size.
    x, y, wide, high = geometry.placed(recorded)
    x0, y0, x1, y1 = max(x, 0), max(y, 0), min(x + wide, size[0]), min(y + high, size[1])
    output = np.zeros((size[1], size[0], *pixels.shape[2:]), pixels.dtype)
    if pixels.ndim == 2:
        rows = (2 * np.arange(y0 - y, y1 - y) + 1) * height // (2 * high)
        columns = (2 * np.arange(x0 - x, x1 - x) + 1) * width // (2 * wide)
        output[y0:y1, x0:x1] = pixels[np.ix_(rows, columns)]
    else:
        box = (x0 - x) * width / wide, (y0 - y) * height / high, (x1 - x) * width / wide, (y1 - y) * height / high
        output[y0:y1, x0:x1] = Image.fromarray(pixels).resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR, box)
    return output
