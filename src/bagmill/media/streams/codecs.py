"""The video codecs, and a decoder that never hides damage."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, cast

import av

from bagmill.media.picture import MAX_PIXELS, BadPictureError
from bagmill.media.streams.av1 import Av1Scanner, Vp9Scanner
from bagmill.media.streams.h26x import H264Scanner, H265Scanner
from bagmill.media.streams.packets import Scanner


class Codec(NamedTuple):
    labels: str  # matches its own names and those of its encoders
    decoder: str
    scanner: Callable[[], Scanner]
    checks: str = "crccheck+explode"


CODECS = {
    # It marks damaged frames as corrupt. With `explode` it would also refuse to begin at an open key frame.
    "h264": Codec(r"[hx]\.?264|\bavc", "h264", H264Scanner, checks="crccheck"),
    "h265": Codec(r"[hx]\.?265|hevc", "hevc", H265Scanner),
    "av1": Codec(r"av1|rav1e|libaom", "libdav1d", Av1Scanner),
    "vp9": Codec(r"vp9", "vp9", Vp9Scanner),
}


@lru_cache(maxsize=64)
def codec_named(label: str) -> str | None:
    return next((name for name, codec in CODECS.items() if re.search(codec.labels, label.lower())), None)


class PacketDecoder:
    """Frames come out in the order in which they are shown, each with the number of its packet as `pts`."""

    def __init__(self, codec: str) -> None:
        self._context = cast("av.VideoCodecContext", av.CodecContext.create(CODECS[codec].decoder, "r"))
        self._context.thread_count = 1
        # No flags, since by default libav makes up the frames that it lacks.
        self._context.options = {"err_detect": CODECS[codec].checks, "max_pixels": str(MAX_PIXELS), "flags": "0"}
        self._parameters = b""

    def decode(self, number: int, parameters: bytes, data: bytes) -> list[av.VideoFrame]:
        content = data if parameters == self._parameters else parameters + data
        # A packet that libav allocates has the zeroed tail that its decoders read into.
        packet, self._parameters = av.Packet(len(content)), parameters
        packet.update(content)
        packet.pts = number
        return self._frames(packet)

    def finish(self) -> list[av.VideoFrame]:
        return self._frames(None)

    def _frames(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            return self._context.decode(packet)
        except av.FFmpegError as error:
            raise BadPictureError("a packet of its video is broken, or follows a lost one") from error
