"""Moves pixels between arrays and libav's frames."""

import av
import numpy as np

from bagmill.media.geometry import Box
from bagmill.model.episode import Array


def rows_of_plane(plane: av.video.plane.VideoPlane, pixel_bytes: int = 1) -> Array:
    """A view of the plane's bytes, without the padding of each row, which is uninitialised memory."""
    shape = plane.height, plane.width * pixel_bytes
    return np.ndarray(shape, np.uint8, memoryview(plane), strides=(plane.line_size, 1))


def frame_of_pixels(pixels: Array, pixel_format: str = "rgb24") -> av.VideoFrame:
    """Copies the pixels once, where `from_ndarray` does so twice. With no copy, the scaler would overrun the array."""
    frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], pixel_format)
    plane = frame.planes[0]
    np.ndarray(pixels.shape, np.uint8, memoryview(plane), strides=(plane.line_size, pixels.shape[2], 1))[:] = pixels
    return frame


def is_planar(frame: av.VideoFrame) -> bool:
    """Whether it has a plane each for brightness and two colours, with a byte for each sample."""
    return frame.format.name.startswith("yuv") and frame.format.name.endswith("p")


def cropped_planes(frame: av.VideoFrame, box: Box) -> av.VideoFrame | None:
    """None unless the frame is planar, and the box cuts through no sample of colour."""
    left, top, width, height = box
    if not is_planar(frame):
        return None
    across, down = (64 // side for side in (frame.format.chroma_width(64), frame.format.chroma_height(64)))
    if left % across or width % across or top % down or height % down:
        return None
    cropped = av.VideoFrame(width, height, frame.format.name)
    cropped.color_range, cropped.colorspace = frame.color_range, frame.colorspace
    corners = (left, top), *[(left // across, top // down)] * 2
    for whole, part, (x, y) in zip(frame.planes, cropped.planes, corners, strict=True):
        rows_of_plane(part)[:] = rows_of_plane(whole)[y : y + part.height, x : x + part.width]
    return cropped
