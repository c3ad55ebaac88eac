"""Single frames of an mp4 whose frame k is at k / fps."""

from pathlib import Path

import av

from bagmill.media.scaler import Scaler
from bagmill.media.seeking import FrameSeeker
from bagmill.model.episode import Array

_NEAR = 2  # frames that cost no more to decode than a seek does


class VideoReader:
    def __init__(self, fps: float, path: Path) -> None:
        self._container = av.open(str(path), format="mp4")
        self._seeker, self._scaler = FrameSeeker(self._container, _NEAR), Scaler()
        self._ticks_a_frame = 1 / (fps * float(self._seeker.stream.time_base or 1))

    def frame(self, number: int) -> Array:
        frame = self._seeker.frame(number, round(number * self._ticks_a_frame), slack=int(self._ticks_a_frame / 4))
        if frame is None:
            raise ValueError(f"it has no frame {number}")
        return self._scaler.to_rgb(frame).to_ndarray()

    def close(self) -> None:
        self._container.close()
