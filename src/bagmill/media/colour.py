"""Turns YUV and Bayer samples into RGB."""

import threading
from functools import lru_cache

import av
import numpy as np

from bagmill.media.geometry import Size
from bagmill.media.planes import frame_of_pixels
from bagmill.media.scaler import EXACT, EXACT_POINTS, SHRINKING, Scaler
from bagmill.model.episode import Array

BAYER_PATTERNS = ("rggb", "bggr", "gbrg", "grbg")


@lru_cache(maxsize=32)
def _kept_scaler(_thread: int, interpolation: int, _conversion: object) -> Scaler:
    return Scaler(interpolation)


def _scaler(interpolation: int, frame: av.VideoFrame, to: object = None) -> Scaler:
    """A thread keeps a scaler for each conversion, since setting one up costs more than converting a frame."""
    return _kept_scaler(threading.get_ident(), interpolation, (frame.format.name, frame.width, frame.height, to))


def rgb_of_frame(frame: av.VideoFrame) -> Array:
    """Converts by the frame's matrix and range. A frame that states neither is limited-range BT.601."""
    return _scaler(EXACT, frame).to_rgb(frame).to_ndarray()


def shrunk_rgb(frame: av.VideoFrame, size: Size) -> Array:
    return _scaler(SHRINKING, frame, size).to_rgb(frame, size).to_ndarray()


def rgb_of_channels(pixels: Array, order: str) -> Array:
    """`order` is bgr, rgba or bgra. libav reorders them in a tenth of NumPy's time."""
    return rgb_of_frame(frame_of_pixels(pixels, order if len(order) == 4 else f"{order}24"))


def frame_of_pairs(rows: Array, order: str) -> av.VideoFrame:
    """Unpacks rows of yuyv or uyvy, of an even width, into planes."""
    frame = frame_of_pixels(rows.reshape(len(rows), -1, 2), f"{order}422")
    return _scaler(EXACT_POINTS, frame, "planes").to_yuv(frame, "yuv422p")


def rgb_by_nearest_colour(frame: av.VideoFrame) -> Array:
    """As cv_bridge reads YUV: pixels that share a sample of colour have the same."""
    return _scaler(EXACT_POINTS, frame).to_rgb(frame).to_ndarray()


def rgb_sample(frame: av.VideoFrame, least_width: int) -> Array:
    """Every n-th pixel each way, in a fraction of the time that converting the whole frame takes."""
    stride = max(1, frame.width // least_width)
    if frame.format.name == "rgb24":  # which the scaler would take through YUV
        return frame.to_ndarray()[::stride, ::stride]
    width, height = (-(-side // stride) for side in (frame.width, frame.height))
    return _scaler(EXACT_POINTS, frame, stride).to_rgb(frame, (width, height)).to_ndarray()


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
