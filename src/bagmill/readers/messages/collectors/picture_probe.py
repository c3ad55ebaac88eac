"""Learns what a topic's pictures are like, from the first one that can be decoded."""

from contextlib import suppress
from typing import Any

from bagmill.media.picture import BadPictureError, Picture, video_picture
from bagmill.media.statistics import PictureInfo
from bagmill.media.streams.codecs import CODECS, PacketDecoder
from bagmill.media.streams.packets import Scanner
from bagmill.readers.messages.collectors.picture_messages import codec_of, data_of, frame_id_of, label_of, picture_of


class PictureProbe:
    """Give the probe every message until it has `info`, since video may begin between key frames."""

    def __init__(self, topic: str = "") -> None:
        self.info: PictureInfo | None = None
        self._topic = topic
        self._scanners: dict[str, Scanner] = {}

    def add(self, decoded: Any) -> None:
        """Raises CaptureError for pictures that bagmill cannot read, and passes over a broken one."""
        if self.info is None:
            with suppress(BadPictureError):
                codec = codec_of(decoded)
                picture = self._key_frame(codec, bytes(data_of(decoded))) if codec else picture_of(decoded)
                # An infrared camera often has the depth camera's frame, so the topic's name comes first.
                name = self._topic or frame_id_of(decoded)
                self.info = picture_info(picture, label_of(decoded), name) if picture else None

    def _key_frame(self, codec: str, data: bytes) -> Picture | None:
        scanner = self._scanners.setdefault(codec, CODECS[codec].scanner())
        if (packet := scanner.scan(data)) is None or not packet.is_key:
            return None
        decoder = PacketDecoder(codec)
        frames = decoder.decode(0, scanner.parameters, data) or decoder.finish()
        return video_picture(codec, frames[0]) if frames else None


def picture_info(picture: Picture, encoding: str, name: str) -> PictureInfo:
    """Where 16-bit pictures may be either depth or grey, their `encoding` and their topic's `name` decide."""
    size, is_depth = picture.size, picture.kind == "depth"
    if picture.kind == "either":
        is_depth = "depth" in name.lower() or "mono" not in encoding
    picture.decode()  # so that a broken one is passed over
    return PictureInfo(picture.encoding, *size, is_depth)
