"""Where a recorded picture's pixels go in the exported one: crop, then rotate, then fit to a size."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from bagmill.errors import CaptureError

Size = tuple[int, int]
Box = tuple[int, int, int, int]  # left, top, width, height
Fit = Literal["pad", "crop", "stretch"]


@dataclass(frozen=True)
class Geometry:
    crop: Box | None = None
    rotate: int = 0  # degrees clockwise
    size: Size | None = None
    fit: Fit = "pad"

    def cropped(self, recorded: Size) -> Box:
        left, top, width, height = self.crop or (0, 0, *recorded)
        if left + width > recorded[0] or top + height > recorded[1]:
            raise CaptureError(
                f"its pictures are {recorded[0]}x{recorded[1]}, but `crop` reaches to {left + width}x{top + height}. "
                "Write it as [left, top, width, height] in recorded pixels."
            )
        return left, top, width, height

    def rotated(self, recorded: Size) -> Size:
        _, _, width, height = self.cropped(recorded)
        return (height, width) if self.rotate % 180 else (width, height)

    def output(self, recorded: Size) -> Size:
        return self.size or self.rotated(recorded)

    def placed(self, recorded: Size) -> Box:
        """Where the cropped and rotated picture lies in the output, once scaled. With `fit: crop` it overhangs."""
        (width, height), (wide, high) = self.rotated(recorded), self.output(recorded)
        if self.fit != "stretch":
            scale = (min if self.fit == "pad" else max)(wide / width, high / height)
            width, height = max(1, round(width * scale)), max(1, round(height * scale))
            return (wide - width) // 2, (high - height) // 2, width, height
        return 0, 0, wide, high

    def changes(self, recorded: Size) -> bool:
        return bool(self.rotate) or self.cropped(recorded) != (0, 0, *recorded) or self.output(recorded) != recorded

    def shrinks(self, recorded: Size) -> bool:
        (width, height), (_, _, wide, high) = self.rotated(recorded), self.placed(recorded)
        return wide <= width and high <= height and (wide, high) != (width, height)

    def allows(self, reduction: int, recorded: Size) -> bool:
        """Whether a picture with sides so many times shorter has the pixels needed, and whole pairs in the crop."""
        (width, height), (_, _, wide, high) = self.rotated(recorded), self.placed(recorded)
        is_whole = not any(length % (2 * reduction) for length in (*recorded, *self.cropped(recorded)))
        return is_whole and wide * reduction <= width and high * reduction <= height

    def matrix(self, recorded: Size) -> NDArray[np.float64]:
        """Takes (x, y, 1) of a recorded pixel to the output's, with pixel centres at whole numbers as in ROS."""
        left, top, width, height = self.cropped(recorded)
        # Between the two half-pixel shifts, a picture spans 0 to its width.
        matrix = np.array([[1, 0, 0.5 - left], [0, 1, 0.5 - top], [0, 0, 1]])
        for _ in range(self.rotate // 90):
            matrix, width, height = np.array([[0, -1, height], [1, 0, 0], [0, 0, 1]]) @ matrix, height, width
        x, y, wide, high = self.placed(recorded)
        scaling = np.array([[wide / width, 0, x - 0.5], [0, high / height, y - 0.5], [0, 0, 1]])
        return np.asarray(scaling @ matrix, np.float64)
