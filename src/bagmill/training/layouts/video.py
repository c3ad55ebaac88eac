"""Single frames of an mp4 whose frame k is at k / fps."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import VideoReformatter

from bagmill.model.episode import Array

# In newer av the scaler starts threads, which a forked worker would wait for in vain.
_ONE_THREAD: dict[str, Any] = {"threads": 1} if "threads" in (VideoReformatter.reformat.__doc__ or "") else {}
_NEAR = 2  # frames that cost no more to decode than a seek does


class VideoReader:
    def __init__(self, fps: float, path: Path) -> None:
        self._container = av.open(str(path), format="mp4")
        self._stream = self._container.streams.video[0]
        self._stream.codec_context.thread_count = 1  # threads delay the first frame after each seek
        self._ticks_a_frame = 1 / (fps * float(self._stream.time_base or 1))
        self._scaler = VideoReformatter()
        self._frames: Iterator[av.VideoFrame] = self._container.decode(self._stream)
        self._next = 0

    def frame(self, number: int) -> Array:
        if not 0 <= number - self._next < _NEAR:
            # A little past the frame, so that rounding cannot land on the key frame before.
            self._container.seek(int((number + 0.25) * self._ticks_a_frame), stream=self._stream)
            self._frames = self._container.decode(self._stream)
        for frame in self._frames:
            self._next = round((frame.pts or 0) / self._ticks_a_frame) + 1
            if self._next == number + 1:
                return self._scaler.reformat(frame, format="rgb24", **_ONE_THREAD).to_ndarray()
            if self._next > number:
                break
        raise ValueError(f"it has no frame {number}")

    def close(self) -> None:
        self._container.close()
