"""Crops, rotates and resizes pixels by a `Geometry`."""

from dataclasses import replace

import av
import numpy as np
from PIL import Image

from bagmill.media.colour import rgb_of_frame, shrunk_rgb
from bagmill.media.geometry import Geometry, Size
from bagmill.media.planes import cropped_planes, frame_of_pixels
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
        output[y0:y1, x0:x1] = pixels.take(rows, 0).take(columns, 1)
    elif (wide, high) == (width, height):
        output[y0:y1, x0:x1] = pixels[y0 - y : y1 - y, x0 - x : x1 - x]
    else:
        box = (x0 - x) * width / wide, (y0 - y) * height / high, (x1 - x) * width / wide, (y1 - y) * height / high
        output[y0:y1, x0:x1] = Image.fromarray(pixels).resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR, box)
    return output


def shrunk(frame: av.VideoFrame, geometry: Geometry, recorded: Size) -> Array:
    """Like `fitted` for a geometry that `shrinks`, in a third of the time, since only the small picture becomes RGB.

    The frame may have been decoded at a reduction that the geometry `allows`.
    """
    reduction, size = recorded[0] // frame.width, geometry.output(recorded)
    left, top, width, height = (length // reduction for length in geometry.cropped(recorded))
    if (width, height) != (frame.width, frame.height):
        frame = cropped_planes(frame, (left, top, width, height)) or frame_of_pixels(
            rgb_of_frame(frame)[top : top + height, left : left + width]
        )
    x, y, wide, high = geometry.placed(recorded)
    pixels = shrunk_rgb(frame, (high, wide) if geometry.rotate % 180 else (wide, high))
    pixels = np.rot90(pixels, -geometry.rotate // 90)[max(-y, 0) :, max(-x, 0) :][: size[1], : size[0]]
    output = np.zeros((size[1], size[0], 3), np.uint8)
    output[max(y, 0) :, max(x, 0) :][: pixels.shape[0], : pixels.shape[1]] = pixels
    return output
