"""libav's scaler, with the same colours under av 15, which lerobot needs, and under later releases."""

from typing import Any

import av
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

# The flags of swscale.h, which av 15 does not name.
_FULL_CHROMA_OUT, _FULL_CHROMA_IN, _ACCURATE = 0x2000, 0x4000, 0x40000
EXACT = Interpolation.BILINEAR | _ACCURATE | _FULL_CHROMA_OUT
SHRINKING = EXACT | _FULL_CHROMA_IN
EXACT_POINTS = Interpolation.POINT | _ACCURATE | _FULL_CHROMA_OUT
# From RGB, this is closer than the scaler's default, and takes half the time.
MEAN_CHROMA = Interpolation.AREA | _FULL_CHROMA_IN

BT601 = (2, 5, 6)  # libav's "unspecified", and its two names for BT.601

# Later releases read a frame's tags themselves. They also start threads, which a forked worker would wait for in vain.
_READS_TAGS = int(av.__version__.partition(".")[0]) >= 17


class Scaler:
    """Converts frames by their own matrix and range. It serves one thread, and is costly to set up."""

    def __init__(self, interpolation: int = Interpolation.BILINEAR) -> None:
        self._reformatter, self._interpolation = VideoReformatter(), int(interpolation)

    def to_rgb(self, frame: av.VideoFrame, size: tuple[int, int] | None = None) -> av.VideoFrame:
        """A frame that states neither matrix nor range is limited-range BT.601."""
        is_as_stated = _READS_TAGS or frame.format.name.startswith(("rgb", "bgr"))
        return self._reformat(frame, size, "rgb24", {} if is_as_stated else _colours(frame, ColorRange.JPEG))

    def to_yuv(self, frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
        """In BT.601: in full range for a `yuvj` format, or else in limited range."""
        wanted = ColorRange.JPEG if pixel_format.startswith("yuvj") else ColorRange.MPEG
        is_in_range = is_full_range(frame) == (wanted == ColorRange.JPEG)
        if frame.format.name == pixel_format and is_in_range and frame.colorspace in BT601:
            return frame
        converted = self._reformat(frame, None, pixel_format, _colours(frame, wanted))
        converted.color_range, converted.colorspace = wanted, 6
        return converted

    def _reformat(
        self, frame: av.VideoFrame, size: tuple[int, int] | None, pixel_format: str, options: dict[str, Any]
    ) -> av.VideoFrame:
        options = options | {"interpolation": self._interpolation} | ({"threads": 1} if _READS_TAGS else {})
        width, height = size or (frame.width, frame.height)
        return self._reformatter.reformat(frame, width, height, pixel_format, **options)


def is_full_range(frame: av.VideoFrame) -> bool:
    name = frame.format.name
    return frame.color_range == ColorRange.JPEG or not name.startswith(("yuv4", "nv", "yuyv", "uyvy", "p0"))


def _colours(frame: av.VideoFrame, to_range: ColorRange) -> dict[str, Any]:
    ranges = {"src_color_range": ColorRange.JPEG if is_full_range(frame) else ColorRange.MPEG}
    if _READS_TAGS:
        return ranges | {"dst_color_range": to_range, "dst_colorspace": 5}
    # av 15 applies matrices and ranges only if the two ends differ, and takes 5 for whichever matrix it used last.
    matrices = {"src_colorspace": 2 if frame.colorspace in BT601 or frame.format.is_rgb else frame.colorspace}
    return ranges | matrices | {"dst_color_range": to_range, "dst_colorspace": 6}
