"""Writes videos from packets that are encoded already: a source's own, or those of several videos end to end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from bagmill.errors import DatasetError
from bagmill.heartbeat import beat
from bagmill.media.encoders import Encoder, VideoKind
from bagmill.media.scaler import BT601, is_full_range
from bagmill.media.video import open_mp4


@dataclass(frozen=True)
class Packets:
    """A stretch of video that decodes by itself."""

    kind: VideoKind
    template: av.VideoStream  # has the codec's settings
    steps: Sequence[int]  # at which each packet's frame is shown
    packets: Iterable["av.Packet[Any]"]  # in the order of decoding

    @property
    def size(self) -> tuple[int, int]:
        return self.template.codec_context.width, self.template.codec_context.height

    def write(self, path: Path, rate: Fraction) -> None:
        _write(self.template, self.steps, self.kind.lead, self.packets, path, rate)


def _write(
    template: av.VideoStream, steps: Sequence[int], lead: int, packets: Iterable[Any], path: Path, rate: Fraction
) -> None:
    """Frame k of the video lies at exactly k / rate."""
    with open_mp4(path, rate) as file:
        stream = file.add_stream_from_template(template, opaque=True)
        for number, (step, packet) in enumerate(zip(steps, packets, strict=True)):
            packet.stream, packet.time_base = stream, 1 / rate
            packet.pts, packet.dts, packet.duration = step, number - lead, 1
            file.mux(packet)
            beat()


def kind_to_keep(
    stream: av.VideoStream, frame: av.VideoFrame, steps: Sequence[int], keys: Iterable[int]
) -> VideoKind | None:
    """None unless every reader shows such frames as they are, and other clips can be encoded to match them.

    lerobot's default decoder takes all video for BT.601, and another one turns the picture as its file says.
    `keys` are the key frames' places among `steps`. Readers cannot seek to a frame that is decoded after one of them
    but shown before it, as in an open group of pictures.
    """
    if any(steps[key] != key for key in keys):
        return None
    context, lead = stream.codec_context, max(number - step for number, step in enumerate(steps))
    kind = VideoKind(context.codec.canonical_name, frame.format.name, bool(context.has_b_frames or lead))
    encoder, size = Encoder().making(kind), (frame.width, frame.height)
    is_true = frame.colorspace in BT601 and is_full_range(frame) == encoder.is_full_range and not frame.rotation
    is_known = kind.codec in ("h264", "hevc", "av1") and encoder.takes(size) and encoder.kind(size) == kind
    return kind if is_true and is_known and lead <= kind.lead else None


def settings_of(path: str) -> bytes | None:
    """Packets under another encoder's settings decode to wrong pictures, with no error."""
    with av.open(path) as file:
        return file.streams.video[0].codec_context.extradata


def join_videos(parts: Sequence[str], path: Path, rate: Fraction) -> None:
    steps, settings = list[int](), settings_of(parts[0])
    for part in parts:
        if settings_of(part) != settings:
            raise DatasetError(
                f"{part} and {parts[0]} come from encoders that differ, so they cannot be joined. "
                "Delete the store's `derived` folder to encode them again, or remove `pack`."
            )
        steps += [len(steps) + round((packet.pts or 0) * packet.time_base * rate) for packet in _packets([part])]
    with av.open(parts[0]) as first:
        lead = -round((packet := next(_packets(parts[:1]))).dts * packet.time_base * rate)
        _write(first.streams.video[0], steps, lead, _packets(parts), path, rate)


def _packets(parts: Iterable[str]) -> Iterator[Any]:
    for part in parts:
        with av.open(part) as file:
            yield from (packet for packet in file.demux(video=0) if packet.size)
