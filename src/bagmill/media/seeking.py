"""Decodes single frames of a video file, in any order."""

from collections.abc import Iterator
from itertools import chain

import av
from av.container import InputContainer


class FrameSeeker:
    """Seeks to a frame, unless it is at most `near` frames ahead, where decoding on is quicker."""

    def __init__(self, container: InputContainer, near: int, decoder: av.VideoCodecContext | None = None) -> None:
        """`decoder` may be that of another file with the same parameters."""
        self._container, self._near = container, near
        self.stream = container.streams.video[0]
        self._decoder = decoder or self.stream.codec_context
        if not self._decoder.is_open:
            self._decoder.thread_count = 1  # threads delay the first frame after each seek
        self._decoded: Iterator[av.VideoFrame] = iter(())
        self._last: tuple[int, av.VideoFrame] | None = None

    def frame(self, number: int, pts: int, slack: int = 0) -> av.VideoFrame | None:
        """The frame with this number, which is shown within `slack` ticks of `pts`. None if it is lost or damaged."""
        last, self._last = self._last, None
        if last and last[0] == number:
            self._last = last
            return last[1]
        if not last or not 0 < number - last[0] <= self._near:
            self._container.seek(pts + slack, stream=self.stream)
            self._decoder.flush_buffers()
            self._decoded = chain.from_iterable(map(self._decoder.decode, self._container.demux(self.stream)))
        for frame in self._decoded:
            if frame.pts is not None and frame.pts >= pts - slack:
                if frame.pts <= pts + slack and not frame.is_corrupt:
                    self._last = number, frame
                break
        return self._last[1] if self._last else None
