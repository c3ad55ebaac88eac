"""Single frames of an mp4 whose frame k is at k / fps."""

from pathlib import Path

import av

from bagmill.media.scaler import Scaler
from bagmill.media.seeking import FrameSeeker
from bagmill.model.episode import Array

_NEAR = 2  # frames that cost no more to decode than a seek does
_MOST_DECODERS = 4
# libav would decode a frame to learn what the decoder finds out anyway.
_UNPROBED = {"skip_frame": "all", "threads": "1", "probesize": "32"}


class VideoFile:
    """Holds no decoder, so it is quick to open and takes little memory."""

    def __init__(self, path: Path) -> None:
        self.path, self.container = path, av.open(str(path), format="mp4", options=_UNPROBED)
        stated = self.container.streams.video[0].codec_context
        self.parameters = stated.name, stated.extradata, stated.color_range, stated.colorspace
        self.seeker: FrameSeeker | None = None  # the last to move in it

    def close(self) -> None:
        self.seeker = None
        self.container.close()


class VideoPlayer:
    """Decodes one camera's files. Setting a decoder up takes as long as a frame does, so it serves all that it can."""

    def __init__(self, fps: float, _folder: Path) -> None:
        self._fps, self._scaler = fps, Scaler()
        self._decoders: dict[object, av.VideoCodecContext] = {}  # by the parameters of their files
        self._seeker: FrameSeeker | None = None

    def frame(self, file: VideoFile, number: int) -> Array:
        if self._seeker is None or self._seeker is not file.seeker:
            if file.parameters not in self._decoders:
                self._decoders = dict(list(self._decoders.items())[1 - _MOST_DECODERS :])
                self._decoders[file.parameters] = _decoder_of(file.path)
            self._seeker = file.seeker = FrameSeeker(file.container, _NEAR, self._decoders[file.parameters])
        ticks_a_frame = 1 / (self._fps * float(self._seeker.stream.time_base or 1))
        frame = self._seeker.frame(number, round(number * ticks_a_frame), slack=int(ticks_a_frame / 4))
        if frame is None:
            raise ValueError(f"it has no frame {number}")
        return self._scaler.to_rgb(frame).to_ndarray()

    def close(self) -> None:
        self._decoders, self._seeker = {}, None


def _decoder_of(path: Path) -> av.VideoCodecContext:
    with av.open(str(path), format="mp4") as container:
        return container.streams.video[0].codec_context
