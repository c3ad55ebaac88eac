"""Turns YUV and Bayer samples into RGB."""

import threading
from functools import lru_cache

import av
import numpy as np
from av.video.reformatter import ColorRange

from bagmill.media.picture import Picture, checked_size
from bagmill.media.scaler import BT601, EXACT, EXACT_POINTS, Scaler
from bagmill.model.episode import Array

BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")


@lru_cache(maxsize=8)
def _scaler(_thread: int, interpolation: int) -> Scaler:
    """A thread keeps its scaler, since setting one up costs more than converting a frame."""
    return Scaler(interpolation)


def rows_of_plane(plane: av.video.plane.VideoPlane, pixel_bytes: int = 1) -> Array:
    """A view of the plane's bytes, without the padding of each row, which is uninitialised memory."""
    shape = plane.height, plane.width * pixel_bytes
    return np.ndarray(shape, np.uint8, memoryview(plane), strides=(plane.line_size, 1))


def rgb_of_frame(frame: av.VideoFrame) -> Array:
    """Converts by the frame's matrix and range. A frame that states neither is limited-range BT.601."""
    return _scaler(threading.get_ident(), EXACT).to_rgb(frame).to_ndarray()


def rgb_sample(frame: av.VideoFrame, least_width: int) -> Array:
    """Every n-th pixel each way, in a fraction of the time that converting the whole frame takes."""
    stride = max(1, frame.width // least_width)
    if frame.format.name == "rgb24":  # which the scaler would take through YUV
        return frame.to_ndarray()[::stride, ::stride]
    width, height = (-(-side // stride) for side in (frame.width, frame.height))
    return _scaler(threading.get_ident(), EXACT_POINTS).to_rgb(frame, (width, height)).to_ndarray()


def rgb_of_yuv(y: Array, u: Array, v: Array) -> Array:
    """Limited-range BT.601, as cv_bridge reads it. `u` and `v` may have half as many rows or columns as `y`."""
    height, width = y.shape
    planes = [plane.repeat(1 + (len(plane) < height), 0).repeat(1 + (plane.shape[1] < width), 1) for plane in (u, v)]
    full = np.stack([y, *(plane[:height, :width] for plane in planes)])
    return rgb_of_frame(av.VideoFrame.from_ndarray(full, format="yuv444p"))


def rgb_of_bayer(mosaic: Array, pattern: str) -> Array:
    """ROS and libav both name a pattern by its top left four pixels. OpenCV's short names start a pixel further in."""
    height, width = mosaic.shape
    # A mirrored border keeps the pattern, and gives libav the even sides and the neighbours that it needs.
    padded = np.pad(mosaic, ((2, 2 + height % 2), (2, 2 + width % 2)), "reflect")
    return rgb_of_frame(av.VideoFrame.from_ndarray(padded, format=f"bayer_{pattern}8"))[2 : 2 + height, 2 : 2 + width]


def video_picture(codec: str, frame: av.VideoFrame) -> Picture:
    as_exported = frame.format.name == "yuv420p" and frame.color_range != ColorRange.JPEG and frame.colorspace in BT601
    size = checked_size(frame.width, frame.height)
    return Picture(codec, size, lambda: rgb_of_frame(frame), own_frame=frame if as_exported else None)
