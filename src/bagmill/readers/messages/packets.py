"""A stretch of a camera's video stream as its own packets."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import av
import numpy as np

from bagmill.media.packets import Packets, kind_to_keep
from bagmill.media.streams.codecs import CODECS, PacketDecoder, packet_of
from bagmill.model.episode import Times
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.messages.collectors.picture_messages import data_of
from bagmill.readers.messages.pictures import message_at
from bagmill.readers.messages.recording import Recording
from bagmill.readers.stream import PLACE_COLUMNS, Stream

_BARE_FORMATS = {"h264": "h264", "h265": "hevc", "av1": "obu"}
_TEMPORAL_DELIMITER = b"\x12\x00"  # by which libav finds the first frame of bare AV1


@contextmanager
def read_packets(files: ReaderInput, stream: Stream, frames: Times) -> Iterator[Packets | None]:
    """None unless the frames are all of a stretch of packets that begins with a key frame, each shown once."""
    rows = np.sort(frames)
    if (codec := stream.codec or "") not in _BARE_FORMATS or np.any(np.diff(rows) != 1):
        yield None
        return
    starts, _, ranks, sets = stream.places[rows, PLACE_COLUMNS:].T
    steps, is_key = np.argsort(frames).tolist(), starts == rows
    in_order = np.array_equal(rows[np.lexsort((ranks, np.cumsum(is_key)))], frames)
    if not (is_key[0] and starts.min() == rows[0] and in_order) or np.ptp(sets):
        yield None
        return
    parameters = stream.parameter_sets[sets[0]]
    with Recording(files) as recording:

        def content(row: int) -> bytes:
            return bytes(data_of(message_at(recording, files, stream, row)))

        def packets() -> Iterator["av.Packet[Any]"]:
            for row, is_key_frame in zip(rows.tolist(), is_key.tolist(), strict=True):
                packet = packet_of(row, _with(parameters, content(row), codec) if is_key_frame else content(row))
                packet.is_keyframe = is_key_frame
                yield packet

        first, decoder = _with(parameters, content(rows[0]), codec), PacketDecoder(codec)
        header, shown = CODECS[codec].scanner().scan(first), decoder.decode(0, b"", first) or decoder.finish()
        with av.open(io.BytesIO(first), "r", format=_BARE_FORMATS[codec]) as bare:
            template = bare.streams.video[0]
            keys = np.flatnonzero(is_key).tolist()
            kind = header and not header.is_open and shown and kind_to_keep(template, shown[0], steps, keys)
            yield Packets(kind, template, steps, packets()) if kind else None


def _with(parameters: bytes, key_frame: bytes, codec: str) -> bytes:
    """Each key frame states the parameters, so that it still decodes where lerobot joins it to other video."""
    if codec == "av1":
        rest = key_frame.removeprefix(_TEMPORAL_DELIMITER)
        return _TEMPORAL_DELIMITER + (rest if parameters in rest else parameters + rest)
    return parameters + key_frame
