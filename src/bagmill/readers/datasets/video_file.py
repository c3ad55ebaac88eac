"""The frames of a video file, or of the stretch of it that one episode has."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import av
import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.seeking import FrameSeeker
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
    if is_depth and not video.pixel_format.startswith("gray16"):
        raise NoDepthError(f"is a depth video in {video.pixel_format}, but 16-bit grey is expected. Save it so.")
    return replace(frames, distances=lambda frame: frame.to_ndarray()) if is_depth else frames


class _Video:
    def __init__(self, path: AnyFile, stack: ExitStack, range_s: Sequence[float] | None) -> None:
        self._name = path.name
        self._container: Any = stack.enter_context(av.open(stack.enter_context(path.open("rb")), "r", options=_OPTIONS))
        self._seeker = FrameSeeker(self._container, _NEAR)
        self._stream: Any = self._seeker.stream
        codec = self._stream.codec_context
        self.form = {"format": "video file", "width": codec.width, "height": codec.height}
        self.pixel_format = str(codec.pix_fmt)
        self.packets = sorted(self._index(range_s))
        if not range_s and len(self.packets) < self._stream.frames - _REORDERED:
            raise EOFError(f"it has {len(self.packets)} of its {self._stream.frames} frames")

    def seconds(self) -> list[float]:
        return [float(pts * self._stream.time_base) for pts, _ in self.packets]

    def _index(self, range_s: Sequence[float] | None) -> Iterator[tuple[int, int]]:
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
                yield pts, zlib.crc32(packet)
            elif pts >= end and (beyond := beyond + 1) > _REORDERED:
                return

    def checksum(self, index: int) -> bytes:
        return struct.pack("<I", self.packets[index][1])

    def frame(self, index: int) -> Any:
        with translated(f"its video {self._name}"):
            frame = self._seeker.frame(index, self.packets[index][0])
        if frame is None:
            raise CaptureError(f"frame {index} of its video {self._name} cannot be decoded. Copy it again.")
        return frame
