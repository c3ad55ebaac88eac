"""A camera's intrinsics, as its driver published them."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from bagmill.project.camera_calibration import Intrinsics
from bagmill.project.mappings import CameraMapping
from bagmill.readers.message import Message
from bagmill.readers.names import same_topic


def info_topics(camera: CameraMapping) -> list[str]:
    """The topics that may hold a camera's intrinsics. By ROS's convention they lie beside the image topic."""
    if camera.camera_info:
        return [camera.camera_info]
    images = (re.sub(r"/(compressed\w*|ffmpeg|foxglove|h26[45])$", "", same_topic(topic)) for topic in camera.topic)
    return [
        f"{base}/{name}"
        for image in images
        for base in (image.rpartition("/")[0], image)
        for name in ("camera_info", "calibration")
    ]


class CameraInfoCollector:
    """Keeps the first calibrated message."""

    def __init__(self) -> None:
        self.intrinsics: Intrinsics | None = None
        self.frame_id = ""
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        # An uncalibrated camera publishes zeros, which the settings refuse.
        with suppress(ValidationError, AttributeError, TypeError, IndexError):
            self.intrinsics = _intrinsics(decoded)
            self.frame_id = getattr(decoded, "header", decoded).frame_id


def _intrinsics(info: Any) -> Intrinsics:
    def numbers(name: str) -> list[float]:
        return [float(value) for value in getattr(info, name, getattr(info, name.upper(), ()))]

    # The matrices describe the whole sensor, while the picture may be a binned region of it.
    roi = getattr(info, "roi", None)
    left, top, width, height = (
        (roi.x_offset, roi.y_offset, roi.width, roi.height) if roi and roi.width else (0, 0, info.width, info.height)
    )
    across, down = (max(1, getattr(info, name, 1)) for name in ("binning_x", "binning_y"))

    def pinhole(fx: float, fy: float, cx: float, cy: float) -> tuple[float, ...]:
        return fx / across, fy / down, (cx - left + 0.5) / across - 0.5, (cy - top + 0.5) / down - 0.5

    k, p = numbers("k"), numbers("p")
    return Intrinsics.model_validate(
        {
            "width": int(width) // across,
            "height": int(height) // down,
            **dict(zip(("fx", "fy", "cx", "cy"), pinhole(k[0], k[4], k[2], k[5]), strict=True)),
            "distortion_model": getattr(info, "distortion_model", None) or None,
            "distortion": numbers("d"),
            "rectified": pinhole(p[0], p[5], p[2], p[6]) if p and p[0] else None,
        }
    )
