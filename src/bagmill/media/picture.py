"""One camera frame, still in the form in which it was recorded."""

import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from bagmill.errors import CaptureError, listed

MAX_PIXELS = 64_000_000
JPEG_QUALITY = 95

Pixels = NDArray[np.uint8]
Size = tuple[int, int]

# Bytes a pixel, and Pillow's names for the mode and the byte order.
_RAW = {"rgb8": (3, "RGB", "RGB"), "bgr8": (3, "RGB", "BGR"), "mono8": (1, "L", "L"), "8uc1": (1, "L", "L")}
_PIL_ERRORS = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)


class BadPictureError(Exception):
    """One frame is cut short or is not a picture."""


@dataclass(frozen=True, slots=True)
class Picture:
    encoding: str  # jpeg, png or a raw encoding's ROS name
    data: memoryview
    width: int
    height: int
    step: int = 0  # bytes a row, which raw pictures may pad
    swapped: bool = False  # a compressed picture that holds red and blue the wrong way round

    @property
    def size(self) -> Size:
        return self.width, self.height

    def is_plain_jpeg(self, size: Size) -> bool:
        return self.encoding == "jpeg" and not self.swapped and self.size == size

    def rgb(self, size: Size) -> Pixels:
        """The pixels at this size, (height, width, 3). Another aspect ratio is padded with black, never stretched."""
        return np.asarray(self._image(size))

    def jpeg(self, size: Size) -> bytes | memoryview:
        """The camera's own JPEG where it fits, so that nothing is lost twice."""
        if self.is_plain_jpeg(size):
            return self.data
        file = io.BytesIO()
        self._image(size).save(file, "JPEG", quality=JPEG_QUALITY, subsampling=0)
        return file.getvalue()

    def _image(self, size: Size) -> Image.Image:
        try:
            if self.encoding in _RAW:
                _, mode, order = _RAW[self.encoding]
                image = Image.frombytes(mode, self.size, self.data, "raw", order, self.step)
            else:
                image = Image.open(io.BytesIO(self.data), formats=["JPEG", "PNG"])
                image.load()
            image = image if image.mode == "RGB" else image.convert("RGB")
        except _PIL_ERRORS as error:
            raise BadPictureError(str(error)) from error
        if self.swapped:
            image = Image.merge("RGB", image.split()[::-1])
        return image if image.size == size else ImageOps.pad(image, size, Image.Resampling.BILINEAR)


def raw_picture(encoding: str, data: memoryview, size: Size, step: int) -> Picture:
    encoding = encoding.lower()
    if encoding not in _RAW:
        raise CaptureError(f"its pictures are encoded as {encoding!r:.40}, but bagmill reads {listed(_RAW)}.")
    width, height = _checked(size)
    row = width * _RAW[encoding][0]
    # Some drivers leave `step` at zero, or give it in pixels.
    step = step if step >= row else row
    if len(data) < step * (height - 1) + row:
        raise BadPictureError(f"{len(data):,} bytes cannot hold {width}x{height} {encoding}")
    return Picture(encoding, data, width, height, step)


def compressed_picture(data: memoryview, *, swapped: bool) -> Picture:
    """Reads only the picture's header and its end mark; the content says what it is, whatever its label."""
    content = bytes(data)
    try:
        image = Image.open(io.BytesIO(content), formats=["JPEG", "PNG"])
    except _PIL_ERRORS as error:
        raise BadPictureError("it is not a JPEG or PNG file") from error
    encoding = "png" if image.format == "PNG" else "jpeg"
    if image.mode.startswith("I"):
        raise CaptureError("its pictures have 16 bits a pixel, but a camera's must have 8.")
    whole = b"IEND" in content[-64:] if encoding == "png" else content.rfind(b"\xff\xd9") > content.rfind(b"\xff\xda")
    if not whole:
        raise BadPictureError(f"the {encoding.upper()} file is cut short")
    return Picture(encoding, data, *_checked(image.size), swapped=swapped)


def _checked(size: Size) -> Size:
    width, height = size
    if width * height > MAX_PIXELS:
        raise CaptureError(f"its pictures claim {width}x{height} pixels, over the limit of {MAX_PIXELS:,}.")
    if width * height == 0:
        raise BadPictureError("it has no pixels")
    return size
