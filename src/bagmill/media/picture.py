"""One camera frame, which is decoded only when its pixels are asked for."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Literal

import av
import numpy as np
from PIL import Image

from bagmill.errors import CaptureError
from bagmill.media.depth import millimetres
from bagmill.media.fitting import fitted
from bagmill.media.geometry import Geometry, Size
from bagmill.model.episode import Array, CameraSpec

MAX_PIXELS = 64_000_000
MAX_SIDE = 16_384
JPEG_QUALITY = 95

# One channel of 16 bits can be a grey picture or millimetres, and only the profile knows which.
Kind = Literal["colour", "depth", "either"]


class BadPictureError(Exception):
    """One frame is cut short or is not a picture."""


@dataclass(frozen=True, slots=True)
class Picture:
    encoding: str  # jpeg, png, a video codec or a raw encoding's ROS name
    size: Size  # as recorded
    decode: Callable[[], Array]  # uint8 RGB for the kind `colour`; else one channel of uint16, or for depth of floats
    kind: Kind = "colour"
    own_jpeg: memoryview | None = None  # the camera's file, if any reader would show it rightly
    own_frame: av.VideoFrame | None = None  # the decoder's frame, if the encoder can take it as it is
    geometry: Geometry = field(default_factory=Geometry)
    depth_scale: float | None = None  # millimetres for each recorded unit, if not the usual

    def with_red_and_blue_swapped(self) -> "Picture":
        return replace(self, decode=lambda: self.decode()[..., ::-1], own_jpeg=None, own_frame=None)

    def flipped(self, axis: int) -> "Picture":
        return replace(self, decode=lambda: np.flip(self.decode(), axis), own_jpeg=None, own_frame=None)

    def is_unchanged(self, size: Size) -> bool:
        return _is_unchanged(self.geometry, self.size, size)

    def plain_jpeg(self, size: Size) -> memoryview | None:
        return self.own_jpeg if self.is_unchanged(size) else None

    def rgb(self, size: Size) -> Array:
        """Cropped, rotated and fitted to this size: uint8 (height, width, 3)."""
        pixels = self.decode()
        return fitted(pixels if self.kind == "colour" else as_rgb(high_bytes(pixels)), self.geometry, size)

    def depth_mm(self, size: Size) -> Array:
        """Cropped, rotated and fitted to this size: uint16 (height, width), with 0 for no reading."""
        return fitted(millimetres(self.decode(), self.depth_scale), self.geometry, size)

    def as_if_recorded(self, camera: CameraSpec) -> "Picture":
        """The picture as the profile shows it, so that a dataset's `size` pads it, whatever the profile's `fit`."""
        size = camera.width, camera.height
        decode = partial(self.depth_mm if camera.is_depth else self.rgb, size)
        return Picture(self.encoding, size, decode, "depth" if camera.is_depth else "colour")

    def jpeg(self, size: Size) -> bytes | memoryview:
        """The camera's own JPEG where it fits, so that no picture is compressed twice."""
        return self.plain_jpeg(size) or _saved(self.rgb(size), "JPEG", quality=JPEG_QUALITY, subsampling=0)

    def depth_png(self, size: Size) -> bytes:
        return _saved(self.depth_mm(size), "PNG", compress_level=1)


@lru_cache(maxsize=64)
def _is_unchanged(geometry: Geometry, recorded: Size, size: Size) -> bool:
    return not replace(geometry, size=size).changes(recorded)


def black_picture(camera: CameraSpec) -> Picture:
    size = camera.width, camera.height
    if camera.is_depth:
        return Picture("16UC1", size, partial(np.zeros, size[::-1], np.uint16), "depth")
    return Picture("rgb8", size, partial(np.zeros, (*size[::-1], 3), np.uint8))


def high_bytes(samples: Array) -> Array:
    return samples if samples.itemsize == 1 else (samples >> 8).astype("u1")


def as_rgb(grey: Array) -> Array:
    return grey[..., None].repeat(3, axis=2)


def checked_size(width: int, height: int) -> Size:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise CaptureError(
            f"its pictures claim {width}x{height} pixels, over the limit of {MAX_PIXELS:,} and {MAX_SIDE:,} a side. "
            "Record smaller ones, or take the camera out of the profile."
        )
    if min(width, height) <= 0:
        raise BadPictureError("it has no pixels")
    return width, height


def _saved(pixels: Array, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()
