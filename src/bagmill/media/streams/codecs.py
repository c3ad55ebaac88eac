"""The video codecs, and a decoder that never hides damage."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple, cast

import av
import numpy as np

from bagmill.media.picture import MAX_PIXELS, BadPictureError
from bagmill.media.planes import rows_of_plane
from bagmill.media.streams.av1 import Av1Scanner, Vp9Scanner, vp9_is_open_ended
from bagmill.media.streams.h26x import H264Scanner, H265Scanner, h265_is_open_ended
from bagmill.media.streams.packets import Scanner
from bagmill.model.episode import Array

_ONES = b"\xff" * 16


class Codec(NamedTuple):
    labels: str  # a pattern for the names of the codec and of its encoders
    decoder: str
    scanner: Callable[[], Scanner]
    checks: str = "crccheck+explode"
    is_open_ended: Callable[[bytes], bool] | None = None  # for a decoder that reads past a packet's end unawares


CODECS = {
    # This decoder marks damaged frames as corrupt. With `explode` it would also refuse an open key frame.
    "h264": Codec(r"[hx]\.?264|\bavc", "h264", H264Scanner, checks="crccheck"),
    "h265": Codec(r"[hx]\.?265|hevc", "hevc", H265Scanner, is_open_ended=h265_is_open_ended),
    "av1": Codec(r"av1|rav1e|libaom", "libdav1d", Av1Scanner),
    "vp9": Codec(r"vp9", "vp9", Vp9Scanner, is_open_ended=vp9_is_open_ended),
}


@lru_cache(maxsize=64)
def codec_named(label: str) -> str | None:
    return next((name for name, codec in CODECS.items() if re.search(codec.labels, label.lower())), None)


class PacketDecoder:
    """Frames come out in the order in which they are shown, each with the number of its packet as `pts`.

    libav fills a cut packet of some codecs up with zeros, and reports nothing. So a twin decodes it filled up with
    ones: only a packet that is whole gives the same picture both ways.
    """

    def __init__(self, codec: str) -> None:
        self._codec, self._parameters = CODECS[codec], b""
        self._context = _context(self._codec)
        self._twin = _context(self._codec) if self._codec.is_open_ended else None
        self._damaged: set[int | None] = set()
        # The libavcodec of av 15 puts a grey picture in the place of a lost H.265 frame, and says so only in its log.
        self._makes_up_references = codec == "h265" and av.library_versions["libavcodec"][0] < 62

    def decode(self, number: int, parameters: bytes, data: bytes) -> list[av.VideoFrame]:
        content, self._parameters = data if parameters == self._parameters else parameters + data, parameters
        with _logged_errors(is_wanted=self._makes_up_references) as logged:
            frames = _frames(self._context, packet_of(number, content))
        if any("Could not find ref" in message for _, _, message in logged):
            self._damaged.add(number)
        if self._codec.is_open_ended:
            self._compare(frames, packet_of(number, content + _ONES * self._codec.is_open_ended(data)))
        return frames

    def finish(self) -> list[av.VideoFrame]:
        frames = _frames(self._context, None)
        self._compare(frames, None)
        return frames

    def is_known_damaged(self, number: int) -> bool:
        """Whether a packet has proved damaged, although its frame may not have come out yet."""
        return number in self._damaged

    def is_damaged(self, frame: av.VideoFrame) -> bool:
        return frame.is_corrupt or frame.pts in self._damaged

    def _compare(self, frames: list[av.VideoFrame], packet: "av.Packet[Any] | None") -> None:
        if self._twin:
            twins = {twin.pts: twin for twin in _frames(self._twin, packet)}
            self._damaged.update(frame.pts for frame in frames if not _are_alike(frame, twins.get(frame.pts)))


def _context(codec: Codec) -> av.VideoCodecContext:
    context = cast("av.VideoCodecContext", av.CodecContext.create(codec.decoder, "r"))
    context.thread_count = 1
    # No flags, since by default libav makes up the frames that it lacks.
    context.options = {"err_detect": codec.checks, "max_pixels": str(MAX_PIXELS), "flags": "0"}
    return context


def packet_of(number: int, content: bytes) -> "av.Packet[Any]":
    # A packet that libav allocates has the zeroed tail that its decoders read into.
    packet: av.Packet[Any] = av.Packet(len(content))
    packet.update(content)
    packet.pts = number
    return packet


def _frames(context: av.VideoCodecContext, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
    try:
        return context.decode(packet)
    except av.FFmpegError as error:
        raise BadPictureError("a packet of its video is broken, or follows a lost one") from error


@contextmanager
def _logged_errors(*, is_wanted: bool) -> Iterator[list[tuple[int, str, str]]]:
    if not is_wanted:
        yield []
        return
    level, skips = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as logged:
            yield logged
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skips)


def _are_alike(frame: av.VideoFrame, twin: av.VideoFrame | None) -> bool:
    return twin is not None and all(map(np.array_equal, _samples(frame), _samples(twin)))


def _samples(frame: av.VideoFrame) -> Iterator[Array]:
    size = (frame.format.components[0].bits + 7) // 8
    return (rows_of_plane(plane, size) for plane in frame.planes)
