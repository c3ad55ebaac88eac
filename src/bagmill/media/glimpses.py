"""A very small grey copy of every frame, from which checks and latencies are measured without the capture."""

from pathlib import Path

import av
import numpy as np
from PIL import Image

from bagmill.episode import Array
from bagmill.media.geometry import Size

GLIMPSES_FILE = "glimpses.u8"
LONGEST_SIDE = 40


def glimpse_size(size: Size) -> Size:
    width, height = (-(-side // _block(size)) for side in size)
    return width, height


def glimpse(frame: av.VideoFrame) -> Array:
    """The mean brightness of each square block: uint8 (height, width)."""
    size, plane = (frame.width, frame.height), frame.planes[0]
    mode = "RGB" if frame.format.name == "rgb24" else "L"
    image = Image.frombuffer(mode, size, memoryview(plane), "raw", mode, plane.line_size, 1)  # type: ignore[arg-type]
    return np.asarray(image.reduce(_block(size)).convert("L"))


def read_glimpses(path: Path, size: Size) -> Array:
    """(steps, height, width), read only as it is used."""
    return np.memmap(path, np.uint8, "r").reshape(-1, *glimpse_size(size)[::-1])


def _block(size: Size) -> int:
    return -(-max(size) // LONGEST_SIDE)
