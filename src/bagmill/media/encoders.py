"""The settings of each video codec."""

import os
from dataclasses import dataclass

# SVT-AV1 would print a page about itself for each clip.
os.environ.setdefault("SVT_LOG", "1")

# With a key frame every 4 frames, this takes a little over half the time of the plain preset with one every 2. Size,
# fidelity and the time to seek are about the same.
_QUICK = "cabac=0:partitions=none:weightp=0:scenecut=0:subme=0"


@dataclass(frozen=True, order=True)
class Encoder:
    codec: str = "h264"
    quality: int = 22
    gop: int = 4

    @classmethod
    def of(cls, codec: str, quality: int | None, gop: int | None) -> "Encoder":
        return cls(codec, quality or {"h264": cls.quality, "av1": 30}[codec], gop or cls.gop)

    @property
    def library(self) -> str:
        return {"h264": "libx264", "av1": "libsvtav1"}[self.codec]

    @property
    def preset(self) -> str | int:
        import av

        # From preset 9 on, the SVT-AV1 of av 15 leaves blocks that have changed as they were in the frame before.
        return "superfast" if self.codec == "h264" else 10 if av.library_versions["libavcodec"][0] >= 62 else 8

    @property
    def options(self) -> dict[str, str]:
        """One thread, since the bytes vary with the number of threads."""
        shared = {"preset": str(self.preset), "g": str(self.gop), "threads": "1"}
        if self.codec == "av1":
            return shared | {"crf": str(self.quality), "svtav1-params": "lp=1"}
        # No B-frames, and stitchable, so that clips can be joined by copying packets.
        return shared | {"qp": str(self.quality), "bf": "0", "x264-params": f"stitchable=1:{_QUICK}"}

    def pixel_format(self, size: tuple[int, int]) -> str:
        """In H.264, 4:2:0 needs even sides; an odd size keeps its shape in 4:4:4."""
        return "yuv444p" if self.codec == "h264" and (size[0] % 2 or size[1] % 2) else "yuv420p"
