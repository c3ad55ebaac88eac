"""Encodes frames as video."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from bagmill.media.encoders import Encoder
from bagmill.media.geometry import Size
from bagmill.media.scaler import MEAN_CHROMA, Scaler

VIDEO_FILE = "video.mp4"

_AV1_MOST_RATE = Fraction(240)  # SVT-AV1 refuses more


class VideoWriter:
    """Writes an mp4 in which frame k lies at exactly k / rate. Use as a context manager."""

    def __init__(self, path: Path, size: Size, rate: Fraction, encoder: Encoder) -> None:
        assert encoder.takes(size)
        self._file = open_mp4(path, rate)
        stream = self._file.add_stream(encoder.library, rate=rate, options=encoder.options)
        assert isinstance(stream, av.VideoStream)
        self._stream, context = stream, stream.codec_context
        context.width, context.height = size
        context.pix_fmt = self._format = encoder.kind(size).pixel_format
        # BT.601 is the one matrix in which every reader shows the right colours.
        context.color_range, context.colorspace = ColorRange.JPEG if "j" in self._format else ColorRange.MPEG, 6
        if encoder.codec == "av1" and rate > _AV1_MOST_RATE:
            # The frames' times come from the time base, which stays.
            context.time_base, context.framerate = 1 / rate, _AV1_MOST_RATE
        self._scaler = Scaler(MEAN_CHROMA)
        self._tick, self._lead, self._count = 1 / rate, encoder.kind(size).lead, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._file:
            if error is None:
                self._mux(self._stream.encode(None))

    def add(self, frames: Sequence[av.VideoFrame]) -> None:
        packets = []
        for frame in [self._scaler.to_yuv(frame, self._format) for frame in frames]:
            frame.pts, frame.time_base = self._count, self._tick
            # A decoder marks key frames, which for JPEG is all of them, and the encoder would obey.
            frame.pict_type = av.video.frame.PictureType.NONE
            packets += self._stream.encode(frame)
            self._count += 1
        self._mux(packets)

    def _mux(self, packets: list["av.Packet[Any]"]) -> None:
        for packet in packets if self._lead else ():
            packet.dts = (packet.pts or 0) - self._lead
        self._file.mux(packets)


def open_mp4(path: Path, rate: Fraction) -> OutputContainer:
    """Open an mp4 for writing, with so many ticks a second that a frame lasts a whole number of them."""
    # What FFmpeg chooses by itself. lerobot's merge appends files to one that it wrote so, and fails on any other.
    timescale = rate.numerator
    while timescale < 10_000:
        timescale *= 2
    options = dict.fromkeys(("video_track_timescale", "movie_timescale"), str(timescale))
    return av.open(path, "w", format="mp4", options=options)
