"""Pictures that are each a file: JPEG, PNG, WebP, TIFF and compressedDepth. Only headers are read at first."""

import io
import re
import struct
import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from bagmill.errors import CaptureError
from bagmill.media.colour import BAYER_PATTERNS, rgb_of_bayer
from bagmill.media.depth import distances_of_inverse
from bagmill.media.picture import MAX_PIXELS, BadPictureError, Kind, Picture, checked_size, high_bytes
from bagmill.media.rvl import decode_rvl
from bagmill.model.episode import Array

_FILES = ["JPEG", "PNG", "WEBP", "TIFF"]
_PIL_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error)
_DEPTH_HEADER = struct.Struct("<iff")
_RVL_HEADER = struct.Struct("<II")


class _Header(NamedTuple):
    content: bytes
    format: str | None
    size: tuple[int, int]
    mode: str


_KNOWN_HEADERS: list[_Header] = []


def compressed_picture(label: str, data: memoryview) -> Picture:
    """`label` is the message's `format`, such as `rgb8; jpeg compressed bgr8`."""
    label = label.lower()
    return _compressed_depth(label, data) if "compresseddepth" in label else _file(label, data)


def _file(label: str, data: memoryview) -> Picture:
    """The content says which kind of file it is, whatever the label says."""
    content = bytes(data)
    try:
        image = _header(content)
    except BadPictureError:
        if other := re.search(r"avif|jxl|zstd|qoi|theora|vp8|bmp", label):
            raise CaptureError(
                f"its pictures are {other[0]}, but bagmill reads JPEG, PNG, WebP, TIFF, compressedDepth, H.264, "
                "H.265, AV1 and VP9. Choose a topic with one of those, or with raw pictures."
            ) from None
        raise
    encoding = {"PNG": "png", "WEBP": "webp", "TIFF": "tiff"}.get(image.format or "", "jpeg")
    size = checked_size(*image.size)
    if (encoding == "png" and b"IEND" not in content[-64:]) or (
        encoding == "jpeg" and content.find(b"\xff\xda", max(0, content.rfind(b"\xff\xd9"))) >= 0
    ):
        raise BadPictureError(f"the {encoding.upper()} file is cut short")
    if image.mode == "F":
        return Picture(encoding, size, partial(_pixels, content), "depth")
    is_wide = image.mode.startswith("I")
    pattern = next((name for name in BAYER_PATTERNS if f"bayer_{name}" in label), None)
    if pattern and (is_wide or image.mode == "L"):
        return Picture(encoding, size, lambda: rgb_of_bayer(high_bytes(_pixels(content)), pattern))
    if is_wide:
        kind: Kind = "depth" if "16uc1" in label else "either"
        # Other chunks, such as one for gamma or transparency, make some readers change the values.
        is_plain = encoding == "png" and content[37:41] == b"IDAT"
        return Picture(encoding, size, partial(_pixels, content), kind, own_png=data if is_plain else None)
    # ROS hands BGR to OpenCV, which makes an ordinary file. One that stored RGB has red and blue swapped.
    if "compressed rgb" in label:
        return Picture(encoding, size, partial(_pixels, content, "RGB")).with_red_and_blue_swapped()
    is_plain = encoding == "jpeg" and image.mode in ("RGB", "L")
    return Picture(encoding, size, partial(_pixels, content, "RGB"), own_jpeg=data if is_plain else None)


def _compressed_depth(label: str, data: memoryview) -> Picture:
    if len(data) < _DEPTH_HEADER.size + _RVL_HEADER.size:
        raise BadPictureError("its compressedDepth header is cut short")
    has_header = bytes(data[:4]) != b"\x89PNG"
    body = data[_DEPTH_HEADER.size :] if has_header else data
    if "rvl" in label:
        size = checked_size(*_RVL_HEADER.unpack_from(body))
        codes = Picture("rvl", size, partial(decode_rvl, body[_RVL_HEADER.size :], size), "depth")
    else:
        codes = _file("16uc1", body)
    if codes.kind != "depth":
        raise CaptureError("its compressedDepth pictures have 8 bits a sample, not 16. Choose the raw depth topic.")
    codes = replace(codes, encoding=f"compressedDepth {codes.encoding}")
    if "32fc1" not in label:
        return codes
    _, a, b = _DEPTH_HEADER.unpack_from(data)
    if not (has_header and a > 0 and np.isfinite([a, b]).all()):
        raise BadPictureError("its compressedDepth header gives no scale")
    return codes.mapped(lambda pixels: distances_of_inverse(pixels, a, b))


def _header(content: bytes) -> _Header:
    """A camera's JPEG files all begin alike, and parsing one takes a tenth of the time of decoding it."""
    for known in _KNOWN_HEADERS:
        if content.startswith(known.content):
            return known
    image = _open(file := io.BytesIO(content))
    header = _Header(content[: file.tell()], image.format, image.size, image.mode)
    if image.format == "JPEG":
        _KNOWN_HEADERS[:] = header, *_KNOWN_HEADERS[:15]
    return header


def _open(file: io.BytesIO) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore"):  # of sizes that are over MAX_PIXELS too
            return Image.open(file, formats=_FILES)
    except Image.DecompressionBombError as error:
        raise CaptureError(
            f"its pictures claim far more pixels than the limit of {MAX_PIXELS:,}. "
            "Record smaller ones, or take the camera out of the profile."
        ) from error
    except _PIL_ERRORS as error:
        raise BadPictureError("it is not a JPEG, PNG, WebP or TIFF file") from error


def _pixels(content: bytes, mode: str | None = None) -> Array:
    try:
        image = _open(io.BytesIO(content))
        image.load()
        image.info.pop("transparency", None)
        return np.asarray(image if mode in (None, image.mode) else image.convert(mode))
    except _PIL_ERRORS as error:
        raise BadPictureError(str(error)) from error
