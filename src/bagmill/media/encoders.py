"""The settings of each video codec."""

import os
from dataclasses import dataclass
from typing import Literal, NamedTuple

# SVT-AV1 would print a page about itself for each clip.
os.environ.setdefault("SVT_LOG", "1")

# SVT-AV1 overruns its memory on smaller pictures, and x265 refuses them.
LEAST_SIDE = 16

_LIBRARIES = {"h264": "libx264", "hevc": "libx265", "av1": "libsvtav1"}
_QUALITIES = {"h264": 23, "hevc": 23, "av1": 30}

# Whose packets are kept where they can be: nobody's, a LeRobot set's, or those of any video.
Copies = Literal["none", "lerobot", "all"]


class VideoKind(NamedTuple):
    """What lerobot asks all files of a camera to share."""

    codec: str
    pixel_format: str
    is_reordered: bool = False  # it may have B-frames

    @property
    def lead(self) -> int:
        """The frames by which decoding runs ahead of showing. Files that differ in this cannot be joined."""
        return 2 * self.is_reordered


@dataclass(frozen=True)
class Encoder:
    codec: str = "h264"
    quality: int | None = None  # on the codec's own scale
    gop: int = 6
    is_full_range: bool = True  # as JPEG is, whose planes then need no conversion
    copies: Copies = "lerobot"
    is_reordered: bool = False  # its packets are timed as if it made B-frames

    def making(self, kind: VideoKind) -> "Encoder":
        """The encoder of videos that can stand beside those of this kind."""
        is_full_range = kind.pixel_format.startswith("yuvj")
        return Encoder(kind.codec, self.quality, self.gop, is_full_range, "none", kind.is_reordered)

    def takes(self, size: tuple[int, int]) -> bool:
        is_even = size[0] % 2 == size[1] % 2 == 0
        return self.codec == "h264" or (min(size) >= LEAST_SIDE and (is_even or self.codec == "av1"))

    def kind(self, size: tuple[int, int]) -> VideoKind:
        """In H.264, 4:2:0 needs even sides; an odd size keeps its shape in 4:4:4.

        lerobot honours full range only under the name `yuvj`, which AV1's decoder never gives.
        """
        chroma = "444" if self.codec == "h264" and (size[0] % 2 or size[1] % 2) else "420"
        name = "yuvj" if self.is_full_range and self.codec != "av1" else "yuv"
        return VideoKind(self.codec, f"{name}{chroma}p", self.is_reordered)

    @property
    def library(self) -> str:
        return _LIBRARIES[self.codec]

    @property
    def preset(self) -> str | int:
        import av

        # From preset 9 on, the SVT-AV1 of av 15 leaves blocks that have changed as they were in the frame before.
        return "ultrafast" if self.codec != "av1" else 10 if av.library_versions["libavcodec"][0] >= 62 else 8

    @property
    def options(self) -> dict[str, str]:
        """One thread, since the bytes vary with the number of threads. No B-frames, which make seeking slower."""
        shared = {"preset": str(self.preset), "g": str(self.gop), "threads": "1"}
        quality = str(self.quality or _QUALITIES[self.codec])
        if self.codec == "av1":
            return shared | {"crf": quality, "svtav1-params": "lp=1"}
        if self.codec == "hevc":
            own = "bframes=0:open-gop=0:repeat-headers=1:info=0:pools=none:frame-threads=1:log-level=none"
            return shared | {"qp": quality, "x265-params": own}
        # The larger transform and the deblocking give most of what slower presets give, in half their time.
        return shared | {"qp": quality, "bf": "0", "x264-params": "stitchable=1:8x8dct=1:deblock=0,0"}
