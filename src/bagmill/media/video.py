"""Encodes pictures as video. A JPEG or a video frame goes from its own YUV planes to the encoder where it can."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange

from bagmill.media.colour import rows_of_plane
from bagmill.media.encoders import Encoder
from bagmill.media.geometry import Size
from bagmill.media.picture import BadPictureError, Picture
from bagmill.media.scaler import MEAN_CHROMA, Scaler
from bagmill.model.episode import Array

VIDEO_FILE = "video.mp4"
# In 256ths and with rounding: 0 to 255 becomes 16 to 235 for brightness, and 16 to 240 for colour.
_TO_LIMITED = ((220, 4206), (225, 4096), (225, 4096))
_STRIP = 80_000  # samples at a time, so that they stay in the processor's cache

# SVT-AV1 overruns its memory on smaller pictures, and refuses higher rates.
AV1_LEAST_SIDE, _AV1_MOST_RATE = 16, Fraction(240)


class FrameDecoder:
    """Decodes pictures to frames of one size, in whichever pixel format costs least."""

    def __init__(self, size: Size) -> None:
        self._size = size
        self._jpeg = _jpeg_decoder()

    def decode(self, picture: Picture) -> av.VideoFrame:
        if picture.own_frame and picture.is_unchanged(self._size):
            return picture.own_frame
        if (jpeg := picture.plain_jpeg(self._size)) is None:
            return _frame_of_rgb(picture.rgb(self._size))
        return _frame_of(jpeg, self._jpeg)


def _frame_of_rgb(pixels: Array) -> av.VideoFrame:
    """Copies the pixels once, where `from_ndarray` does so twice. With no copy, the scaler would overrun the array."""
    frame = av.VideoFrame(pixels.shape[1], pixels.shape[0], "rgb24")
    plane = frame.planes[0]
    np.ndarray(pixels.shape, np.uint8, memoryview(plane), strides=(plane.line_size, 3, 1))[:] = pixels
    return frame


def _jpeg_decoder() -> av.VideoCodecContext:
    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.thread_count = 1
    # By default the decoder would hide damage behind a smeared picture.
    decoder.options = {"err_detect": "explode"}
    return decoder


def _frame_of(jpeg: memoryview, decoder: av.VideoCodecContext) -> av.VideoFrame:
    try:
        [frame] = decoder.decode(av.Packet(bytes(jpeg)))
    except (av.FFmpegError, ValueError) as error:
        raise BadPictureError("the JPEG file cannot be decoded") from error
    return frame


def is_limited_range(frame: av.VideoFrame) -> bool:
    """Only a camera's video comes as yuv420p, in limited range. JPEG and RGB use the full range."""
    return frame.format.name == "yuv420p" and frame.color_range != ColorRange.JPEG


def check_decodes(picture: Picture) -> None:
    """Raise BadPictureError unless every decoder that a format uses accepts the picture."""
    picture.decode()
    if picture.own_jpeg:
        FrameDecoder(picture.size).decode(picture)


def can_encode(encoder: Encoder, size: Size) -> bool:
    return encoder.codec != "av1" or min(size) >= AV1_LEAST_SIDE


class VideoWriter:
    """Writes an mp4 in which frame k lies at exactly k / rate. Use as a context manager."""

    def __init__(self, path: Path, size: Size, rate: Fraction, encoder: Encoder) -> None:
        assert can_encode(encoder, size)
        self._file = open_mp4(path, rate)
        stream = self._file.add_stream(encoder.library, rate=rate, options=encoder.options)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = self._format = encoder.pixel_format(size)
        # Limited range in BT.601 is the one form that every reader shows in the right colours.
        self._stream.codec_context.color_range, self._stream.codec_context.colorspace = 1, 6
        if encoder.codec == "av1" and rate > _AV1_MOST_RATE:
            # The frames' times come from the time base, which stays.
            self._stream.codec_context.time_base, self._stream.codec_context.framerate = 1 / rate, _AV1_MOST_RATE
        self._scaler = Scaler(MEAN_CHROMA)
        self._tick, self._count = 1 / rate, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._file:
            if error is None:
                self._file.mux(self._stream.encode(None))

    def add(self, frames: Sequence[av.VideoFrame]) -> None:
        packets = []
        for frame in [self._converted(frame) for frame in frames]:
            frame.pts, frame.time_base = self._count, self._tick
            # A decoder marks key frames, which for JPEG is all of them, and the encoder would obey.
            frame.pict_type = av.video.frame.PictureType.NONE
            packets += self._stream.encode(frame)
            self._count += 1
        self._file.mux(packets)

    def _converted(self, frame: av.VideoFrame) -> av.VideoFrame:
        if frame.format.name == "yuvj420p" and not (frame.width % 2 or frame.height % 2):
            return _in_limited_range(frame)
        return self._scaler.to_yuv(frame, self._format)


def _in_limited_range(frame: av.VideoFrame) -> av.VideoFrame:
    """Converts the usual JPEG's frame in a third of the time that libav's scaler takes."""
    limited, strip = av.VideoFrame(frame.width, frame.height, "yuv420p"), np.empty(2 * _STRIP + 1, np.uint8)
    for full, target, (gain, offset) in zip(frame.planes, limited.planes, _TO_LIMITED, strict=True):
        given, made, rows = rows_of_plane(full), rows_of_plane(target), _STRIP // full.width
        for first in range(0, full.height, rows):
            part = given[first : first + rows]
            words = np.ndarray(part.shape, "<u2", strip)
            words[:] = part
            words *= gain
            words += offset
            # Read a byte further on, each word has its high byte in the low place, which spares a shift.
            made[first : first + rows] = np.ndarray(part.shape, "<u2", strip, 1)
    return limited


def open_mp4(path: Path, rate: Fraction) -> OutputContainer:
    """Open an mp4 for writing, with so many ticks a second that a frame lasts a whole number of them."""
    # What FFmpeg chooses by itself. lerobot's merge appends files to one that it wrote so, and fails on any other.
    timescale = rate.numerator
    while timescale < 10_000:
        timescale *= 2
    options = dict.fromkeys(("video_track_timescale", "movie_timescale"), str(timescale))
    return av.open(path, "w", format="mp4", options=options)
