"""Joins videos that VideoWriter made, by copying their packets."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av

from bagmill.errors import DatasetError
from bagmill.heartbeat import beat
from bagmill.media.video import open_mp4


def join_videos(parts: Sequence[str], path: Path, rate: Fraction) -> None:
    """Frame k of the joined video lies at exactly k / rate."""
    with open_mp4(path, rate) as whole:
        with av.open(parts[0]) as first:
            stream = whole.add_stream_from_template(first.streams.video[0], opaque=True)
            settings = first.streams.video[0].codec_context.extradata
        count = 0
        for part in parts:
            with av.open(part) as file:
                # Packets under another encoder's settings decode to wrong pictures, with no error.
                if file.streams.video[0].codec_context.extradata != settings:
                    raise DatasetError(
                        f"{part} and {parts[0]} come from encoders that differ, so they cannot be joined. "
                        "Delete the store's `derived` folder to encode them again, or remove `pack`."
                    )
                for packet in (packet for packet in file.demux(video=0) if packet.size):
                    # There are no B-frames, so packets come in the order that they are shown.
                    packet.stream, packet.time_base = stream, 1 / rate
                    packet.pts, packet.dts, packet.duration = count, count, 1
                    whole.mux(packet)
                    count += 1
                    beat()
