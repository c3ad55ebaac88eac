"""One camera frame, which is decoded only when its pixels are asked for."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Literal

import av
import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.colour import rgb_of_channels, rgb_of_frame
from bagmill.media.depth import millimetres
from bagmill.media.fitting import fitted, shrunk
from bagmill.media.geometry import Geometry, Size
from bagmill.media.planes import frame_of_pixels, is_planar
from bagmill.media.scaler import BT601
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
    own_png: memoryview | None = None  # the camera's file of depth, if it holds millimetres as any reader takes them
    own_frame: Callable[[], av.VideoFrame] | None = None  # the same pixels as YUV, if they were recorded so
    geometry: Geometry = field(default_factory=Geometry)
    depth_scale: float | None = None  # millimetres for each recorded unit, if not the usual

    def mapped(self, change: Callable[[Array], Array]) -> "Picture":
        """The picture with other pixels, and so without the camera's own file or frame."""
        return replace(self, decode=lambda: change(self.decode()), own_jpeg=None, own_png=None, own_frame=None)

    def with_red_and_blue_swapped(self) -> "Picture":
        return self.mapped(partial(rgb_of_channels, order="bgr")) if self.kind == "colour" else self

    def flipped(self, axis: int) -> "Picture":
        return self.mapped(partial(np.flip, axis=axis))

    def is_unchanged(self, size: Size) -> bool:
        return _is_unchanged(self.geometry, self.size, size)

    def plain_jpeg(self, size: Size) -> memoryview | None:
        return self.own_jpeg if self.is_unchanged(size) else None

    def rgb(self, size: Size) -> Array:
        """Cropped, rotated and fitted to this size: uint8 (height, width, 3)."""
        geometry = replace(self.geometry, size=size)
        if not geometry.shrinks(self.size):
            return fitted(self._recorded_rgb(), geometry, size)
        return shrunk(self._recorded_frame(geometry) or frame_of_pixels(self._recorded_rgb()), geometry, self.size)

    def frame(self, size: Size) -> av.VideoFrame:
        """Like `rgb`, but in the picture's own YUV planes where an encoder can take those."""
        frame = self._recorded_frame(Geometry()) if self.is_unchanged(size) else None
        if frame and (self.own_jpeg or (is_planar(frame) and frame.colorspace in BT601)):
            return frame
        return frame_of_pixels(self.rgb(size))

    def _recorded_rgb(self) -> Array:
        return self.decode() if self.kind == "colour" else as_rgb(high_bytes(self.decode()))

    def _recorded_frame(self, geometry: Geometry) -> av.VideoFrame | None:
        """A JPEG is decoded at the smallest scale that the geometry allows. At a half, libav is no quicker."""
        if not self.own_jpeg:
            return self.own_frame() if self.own_frame else None
        if geometry.size and (reduction := next((n for n in (8, 4) if geometry.allows(n, self.size)), None)):
            with suppress(BadPictureError):  # a rare subsampling decodes only in full
                return _jpeg_frame(self.own_jpeg, reduction)
        return _jpeg_frame(self.own_jpeg, 1)

    def depth_mm(self, size: Size) -> Array:
        """Cropped, rotated and fitted to this size: uint16 (height, width), with 0 for no reading."""
        return fitted(millimetres(self.decode(), self.depth_scale), self.geometry, size)

    def pixels(self, size: Size) -> Array:
        return self.depth_mm(size) if self.kind == "depth" else self.rgb(size)

    def as_if_recorded(self, camera: CameraSpec) -> "Picture":
        """The picture as the profile shows it, so that a dataset's `size` pads it, whatever the profile's `fit`.

        It is decoded once, however often it is used.
        """
        size = camera.width, camera.height
        if camera.is_depth:
            return Picture(self.encoding, size, cache(partial(self.depth_mm, size)), "depth")
        frame = cache(partial(self.frame, size))
        decode = partial(self.rgb, size) if self.is_unchanged(size) else lambda: frame().to_ndarray()
        return Picture(self.encoding, size, decode, own_frame=frame)

    def jpeg(self, size: Size) -> bytes | memoryview:
        """The camera's own JPEG where it fits, so that no picture is compressed twice."""
        return self.plain_jpeg(size) or _as_jpeg(self.rgb(size))

    def plain_png(self, size: Size) -> memoryview | None:
        return self.own_png if self.is_unchanged(size) and self.depth_scale in (None, 1) else None

    def depth_png(self, size: Size) -> bytes | memoryview:
        return self.plain_png(size) or _as_png(self.depth_mm(size))

    def check(self) -> None:
        """Raise BadPictureError unless every decoder that a format uses accepts the picture."""
        self.decode()
        self._recorded_frame(Geometry())


def video_picture(codec: str, frame: av.VideoFrame) -> Picture:
    return Picture(codec, checked_size(frame.width, frame.height), lambda: rgb_of_frame(frame), own_frame=lambda: frame)


def _jpeg_frame(file: memoryview, reduction: int) -> av.VideoFrame:
    # A decoder keeps one file's tables for the next, which may be another camera's. A new one costs next to nothing.
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.thread_count = 1
    # By default the decoder would hide damage behind a smeared picture.
    decoder.options = {"err_detect": "explode", "lowres": str(reduction.bit_length() - 1)}
    try:
        [frame] = decoder.decode(av.Packet(bytes(file)))
    except (av.FFmpegError, ValueError) as error:
        raise BadPictureError("the JPEG file cannot be decoded") from error
    return frame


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


def _as_jpeg(pixels: Array) -> bytes:
    import imagecodecs  # a robot's computer, which writes no pictures, need not have it

    return bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), JPEG_QUALITY, subsampling="444"))


def _as_png(pixels: Array) -> bytes:
    """One filter for all rows takes half the time of trying each, for a twentieth more bytes."""
    import imagecodecs

    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1, filter=imagecodecs.PNG.FILTER.SUB))
