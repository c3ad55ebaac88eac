"""Uncompressed pictures, by their ROS encodings."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.colour import (
    BAYER_PATTERNS,
    frame_of_pairs,
    rgb_by_nearest_colour,
    rgb_of_bayer,
    rgb_of_channels,
    rgb_of_yuv,
)
from bagmill.media.geometry import Size
from bagmill.media.picture import BadPictureError, Kind, Picture, as_rgb, checked_size, high_bytes
from bagmill.model.episode import Array


class _Packing(NamedTuple):
    order: str  # a letter for each sample of a pixel, or the name of a YUV or Bayer layout
    samples: int  # a pixel
    dtype: str = "u1"
    kind: Kind = "colour"


_PLANAR = ("nv12", "nv21", "nv24")
_PACKINGS = {
    **{
        f"{name}{8 * size}": _Packing(order, samples, f"u{size}")
        for size in (1, 2)
        for name, order, samples in (
            *((order, order, len(order)) for order in ("rgb", "bgr", "rgba", "bgra")),
            *((f"bayer_{pattern}", pattern, 1) for pattern in BAYER_PATTERNS),
        )
    },
    **{name: _Packing(name, 2) for name in ("uyvy", "yuyv")},
    **{name: _Packing(name, 1) for name in _PLANAR},
    "mono8": _Packing("y", 1),
    "mono16": _Packing("y", 1, "u2", "either"),
    "16uc1": _Packing("y", 1, "u2", "depth"),
    "32fc1": _Packing("y", 1, "f4", "depth"),
    "64fc1": _Packing("y", 1, "f8", "depth"),
}
# OpenCV's type names tell no order. They come from its matrices, which hold blue first.
_ALIASES = {"8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8", "16uc3": "bgr16", "16uc4": "bgra16"}
_ALIASES |= {"yuv422": "uyvy", "yuv422_yuy2": "yuyv", "yuy2": "yuyv", "8uc": "mono8", "16uc": "16uc1", "32fc": "32fc1"}


def raw_picture(encoding: str, data: memoryview, size: Size, step: int, *, big_endian: bool = False) -> Picture:
    name = encoding.strip().lower()
    packing = _PACKINGS.get(_ALIASES.get(name, name))
    if packing is None:
        raise CaptureError(
            f"its pictures are encoded as {encoding!r:.40}, but bagmill reads rgb, bgr, rgba, bgra, mono and bayer in "
            "8 and 16 bits, uyvy, yuyv, nv12, nv21, nv24, 16UC1 and 32FC1. Choose a topic with one of those."
        )
    width, height = checked_size(*size)
    if packing.order in _PLANAR:
        return Picture(encoding, size, partial(_planar, packing.order, *_planes(packing.order, data, size, step)))
    dtype = np.dtype(packing.dtype).newbyteorder(">" if big_endian else "<")
    samples = width * packing.samples
    # With an odd width, the last pair of YUV pixels may be stored whole.
    if packing.samples == 2 and width % 2 and step >= samples + 2:
        samples += 2
    rows = _rows(data, 0, (height, samples), step, dtype)
    if packing.samples == 2 and width % 2 == 0:
        frame = partial(frame_of_pairs, rows, packing.order)
        return Picture(encoding, size, lambda: rgb_by_nearest_colour(frame()), own_frame=frame)
    return Picture(encoding, size, partial(_packed, packing, rows, width), packing.kind)


def _rows(data: memoryview, start: int, shape: tuple[int, int], step: int, dtype: np.dtype[np.generic]) -> Array:
    row = shape[1] * dtype.itemsize
    # Some drivers leave `step` at zero, or give it in pixels.
    step = max(step, row)
    if len(data) < start + step * (shape[0] - 1) + row:
        raise BadPictureError(f"{len(data):,} bytes cannot hold {shape[0]} rows of {step:,}")
    return np.ndarray(shape, dtype, data, start, (step, dtype.itemsize))


def _planes(order: str, data: memoryview, size: Size, step: int) -> tuple[Array, Array]:
    width, height = size
    chroma = (height, 2 * width) if order == "nv24" else ((height + 1) // 2, width + width % 2)
    # Drivers disagree on whether `step` counts the chroma too, which matters only if there is padding.
    step = width if len(data) == width * height + chroma[0] * chroma[1] else max(step, width)
    byte = np.dtype("u1")
    return (
        _rows(data, 0, (height, width), step, byte),
        _rows(data, step * height, chroma, 2 * step if order == "nv24" else step, byte),
    )


def _planar(order: str, luma: Array, chroma: Array) -> Array:
    first, second = chroma[:, 0::2], chroma[:, 1::2]
    return rgb_of_yuv(luma, second, first) if order == "nv21" else rgb_of_yuv(luma, first, second)


def _packed(packing: _Packing, rows: Array, width: int) -> Array:
    order = packing.order
    if packing.kind != "colour":
        return rows if rows.dtype.kind == "f" else rows.astype(np.uint16)
    rows = high_bytes(rows)
    if order == "y":
        return as_rgb(rows)
    if order in BAYER_PATTERNS:
        return rgb_of_bayer(rows, order)
    if packing.samples == 2:
        u, v = (rows[:, order.index(name) :: 4] for name in "uv")
        if v.shape != u.shape:  # half a pair ends the row
            v = np.hstack([v, v[:, -1:] if v.size else np.full_like(u, 128)])
        return rgb_of_yuv(rows[:, order.index("y") :: 2][:, :width], u, v)
    pixels = rows.reshape(len(rows), width, len(order))
    return pixels if order == "rgb" else rgb_of_channels(pixels, order)
