"""Fetches a camera's frames from a bag again."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from isal.isal_zlib import crc32

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.media.picture import Picture, video_picture
from bagmill.media.streams.player import Player
from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.message import LOOSE, Damage, MessageLocation
from bagmill.readers.messages.collectors.picture_messages import data_of, picture_of
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.recording import Recording
from bagmill.readers.stream import PLACE_COLUMNS, Stream, changed_since_archived


def message_at(recording: Recording, files: ReaderInput, stream: Stream, row: int) -> Any:
    channel, *numbers, crc = stream.places[row, :PLACE_COLUMNS].tolist()
    place = MessageLocation(*numbers)
    try:
        data = recording.fetch(place)
    except (Damage, CaptureError):
        data = None
    if data is None or crc32(data) != crc:
        raise changed_since_archived(files_in(files)[0])
    # A picture that is kept must not keep its whole chunk.
    return decoder(stream.channels[channel])(data if place.block == LOOSE else memoryview(bytes(data)))


def read_pictures(files: ReaderInput, stream: Stream, frames: Iterable[int]) -> Iterator[Picture]:
    with Recording(files) as recording:
        message = partial(message_at, recording, files, stream)

        def packet(row: int) -> bytes:
            return bytes(data_of(message(row)))

        codec, links, last = stream.codec or "", stream.places[:, PLACE_COLUMNS:], None
        key = codec and (*map(str, files_in(files)), hashlib.sha256(stream.places.tobytes()).digest())
        player = codec and (Player.resume(key) or Player(codec, stream.parameter_sets, links))
        for frame in map(int, frames):
            if frame != last:
                recorded = video_picture(codec, player.frame(frame, packet)) if player else picture_of(message(frame))
                last, picture = frame, stream.shown(recorded)
            beat()
            yield picture
        if player:
            player.pause(key)
