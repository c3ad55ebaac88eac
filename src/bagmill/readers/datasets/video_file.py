"""The frames of a video file, or of the stretch of it that one episode has."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import dropwhile, islice
from typing import Any, NamedTuple

import av
import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.packets import Packets, kind_to_keep
from bagmill.media.seeking import FrameSeeker
from bagmill.media.streams.codecs import CODECS, codec_named, packet_of
from bagmill.readers.datasets.contents import MAX_ROWS, PictureColumn, check_count, translated
from bagmill.readers.files import AnyFile

# A playlist under a video's name would make libav open other files.
_OPTIONS = {"format_whitelist": "mov,matroska,avi", "protocol_whitelist": "none"}
_NEAR = 30  # frames that are quicker to decode than to seek past
_REORDERED = 16  # packets that may stand before one that is shown earlier


class NoDepthError(CaptureError):
    """A video that should hold distances has none that can be read."""


def video_frames(
    path: AnyFile, stack: ExitStack, range_s: Sequence[float] | None = None, *, is_depth: bool = False
) -> PictureColumn:
    with translated(f"its video {path.name}", [path]):
        video = _Video(path, stack, range_s)
    shown_s = np.array(video.seconds()) - (range_s[0] if range_s else 0)
    frames = PictureColumn(len(video.packets), video.form, video.checksum, shown_s=shown_s, decode_frame=video.frame)
    frames = replace(frames, packets=video.stretch, turn=video.turn)
    if is_depth and not video.pixel_format.startswith("gray16"):
        raise NoDepthError(f"is a depth video in {video.pixel_format}, but 16-bit grey is expected. Save it so.")
    return replace(frames, distances=lambda frame: frame.to_ndarray()) if is_depth else frames


class _Packet(NamedTuple):
    pts: int
    crc: int
    number: int  # rises in the order of decoding
    is_key: bool


class _Video:
    def __init__(self, path: AnyFile, stack: ExitStack, range_s: Sequence[float] | None) -> None:
        self._name = path.name
        self._container: Any = stack.enter_context(av.open(stack.enter_context(path.open("rb")), "r", options=_OPTIONS))
        self._seeker = FrameSeeker(self._container, _NEAR)
        self._stream: Any = self._seeker.stream
        codec = self._stream.codec_context
        self.form = {"format": "video file", "width": codec.width, "height": codec.height}
        self.pixel_format = str(codec.pix_fmt)
        self.packets = sorted(self._index(range_s))  # in the order of showing
        if not range_s and len(self.packets) < self._stream.frames - _REORDERED:
            raise EOFError(f"it has {len(self.packets)} of its {self._stream.frames} frames")

    def seconds(self) -> list[float]:
        return [float(pts * self._stream.time_base) for pts, *_ in self.packets]

    def _index(self, range_s: Sequence[float] | None) -> Iterator[_Packet]:
        # The ends of the range are frames' times, but rounded.
        half_s = 0.5 / float(self._stream.guessed_rate or 30)
        first, end = ((end_s - half_s) / self._stream.time_base for end_s in range_s or (-float("inf"), float("inf")))
        if first > 0:
            self._container.seek(int(first), stream=self._stream)
        beyond = 0
        for count, packet in enumerate(self._container.demux(self._stream)):
            check_count(count, MAX_ROWS, "frames in one video")
            pts = packet.dts if packet.pts is None else packet.pts
            if pts is None or packet.is_discard or not packet.size:
                continue
            if first <= pts < end:
                yield _Packet(pts, zlib.crc32(packet), count, packet.is_keyframe)
            elif pts >= end and (beyond := beyond + 1) > _REORDERED:
                return

    def checksum(self, index: int) -> bytes:
        return struct.pack("<I", self.packets[index].crc)

    def frame(self, index: int) -> Any:
        with translated(f"its video {self._name}"):
            frame = self._seeker.frame(index, self.packets[index].pts)
        if frame is None:
            raise CaptureError(f"frame {index} of its video {self._name} cannot be decoded. Copy it again.")
        return frame

    def turn(self) -> int:
        with suppress(CaptureError, IndexError):  # a broken frame is reported where it is used
            return -round(int(self.frame(0).rotation) / 90) * 90 % 360
        return 0

    def stretch(self, frames: range) -> Packets | None:
        """None unless these frames decode without any other: they begin with a key frame, and none lies among them."""
        shown = self.packets[frames.start : frames.stop]
        steps = sorted(range(len(shown)), key=lambda step: shown[step].number)
        if steps[0] or not shown[0].is_key or shown[steps[-1]].number - shown[0].number != len(shown) - 1:
            return None
        if "mp4" not in self._container.format.name:  # the others round their times, or have none
            return None
        keys = [number for number, step in enumerate(steps) if shown[step].is_key]
        if not (kind := kind_to_keep(self._stream, self.frame(frames.start), steps, keys)):
            return None
        packets = islice(self._from(shown[0]), len(shown))
        if kind.codec == "av1":
            return Packets(kind, self._stream, steps, packets)
        scanner = CODECS[codec_named(kind.codec) or ""].scanner()
        unboxing = av.BitStreamFilterContext(f"{kind.codec}_mp4toannexb", self._stream)
        header = scanner.scan(bytes(unboxing.filter(next(self._from(shown[0])))[0]))
        # lerobot's tools may put it behind another video. There, an open key frame would decode wrongly.
        if not (header and header.is_key) or header.is_open:
            return None
        stated = _with_parameters(packets, scanner.parameters) if kind.codec == "hevc" else packets
        return Packets(kind, self._stream, steps, stated)

    def _from(self, first: _Packet) -> Iterator[Any]:
        self._container.seek(first.pts, stream=self._stream)
        yield from dropwhile(lambda packet: packet.pts != first.pts, self._container.demux(self._stream))


def _with_parameters(packets: Iterable[Any], parameters: bytes) -> Iterator[Any]:
    """lerobot joins H.265 files under the first one's parameters, so each key frame must state its own."""
    boxed = b"".join(struct.pack(">I", len(unit)) + unit for unit in parameters.split(b"\0\0\0\1")[1:])
    for packet in packets:
        if packet.is_keyframe and boxed not in bytes(packet):
            packet = packet_of(0, boxed + bytes(packet))
            packet.is_keyframe = True
        yield packet
