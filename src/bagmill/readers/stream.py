"""Fetches a camera's frames from the archive again, one at a time."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from isal.isal_zlib import crc32

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.media.colour import video_picture
from bagmill.media.geometry import Geometry
from bagmill.media.picture import Picture
from bagmill.media.streams.player import Player
from bagmill.model.episode import Times
from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.messages.collectors.picture_messages import data_of, picture_of
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.message import LOOSE, Channel, Damage, MessageLocation
from bagmill.readers.messages.recording import Recording

PLACE_COLUMNS = 2 + len(MessageLocation._fields)


@dataclass(frozen=True)
class Stream:
    """Where a camera's frames lie in the archive, and what is done to them."""

    channels: tuple[Channel, ...]
    places: Times  # a row a frame: its channel, its Place, its CRC and, for video, the links that a Player needs
    geometry: Geometry
    codec: str | None = None
    parameter_sets: tuple[bytes, ...] = ()
    depth_scale: float | None = None
    swaps_channels: bool = False  # red and blue, against what the reader takes them for

    def to_json(self) -> dict[str, Any]:
        """All but the places."""
        return {
            "channels": [{**asdict(each), "schema": each.schema.decode("latin-1")} for each in self.channels],
            "geometry": asdict(self.geometry),
            "codec": self.codec,
            "parameter_sets": [each.hex() for each in self.parameter_sets],
            "depth_scale": self.depth_scale,
            "swaps_channels": self.swaps_channels,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any], places: Times) -> "Stream":
        channels = tuple(Channel(**{**each, "schema": each["schema"].encode("latin-1")}) for each in data["channels"])
        geometry: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each for name, each in data["geometry"].items()
        }
        sets = tuple(map(bytes.fromhex, data["parameter_sets"]))
        return cls(
            channels, places, Geometry(**geometry), data["codec"], sets, data["depth_scale"], data["swaps_channels"]
        )

    def origins(self, frames: Times) -> Times:
        """The places in the capture that decide these frames' pixels: in video, their key frames' too."""
        rows = np.append(frames, self.places[frames, PLACE_COLUMNS]) if self.codec else frames
        return self.places[rows, 1:PLACE_COLUMNS]

    def longest_lead_in(self) -> int:
        """The most frames that must be decoded before any one can be."""
        if not self.codec:
            return 0
        starts = self.places[:, PLACE_COLUMNS]
        return int((np.arange(len(starts)) - starts)[starts >= 0].max(initial=0))

    def packed_size(self) -> int:
        """The bytes of its first message if that lies in a compressed chunk, or else 0."""
        place = MessageLocation(*self.places[0, 1 : PLACE_COLUMNS - 1].tolist())
        return place.size if place.block != LOOSE else 0

    def pictures(self, files: ReaderInput, frames: Iterable[int]) -> Iterator[Picture]:
        """These frames in turn. A frame that is shown again comes as the same object."""
        with Recording(files) as recording:

            def message(row: int) -> Any:
                channel, *numbers, crc = self.places[row, :PLACE_COLUMNS].tolist()
                place = MessageLocation(*numbers)
                # A picture may be fetched years after its capture's hash was last checked.
                try:
                    data = recording.fetch(place)
                except (Damage, CaptureError):
                    data = None
                if data is None or crc32(data) != crc:
                    raise OSError(f"{files_in(files)[0]} has changed since it was archived. Run `bagmill verify`")
                # A picture that is kept must not keep its whole chunk.
                return decoder(self.channels[channel])(data if place.block == LOOSE else memoryview(bytes(data)))

            def packet(row: int) -> bytes:
                return bytes(data_of(message(row)))

            codec, links, last = self.codec or "", self.places[:, PLACE_COLUMNS:], None
            key = codec and (*map(str, files_in(files)), hashlib.sha256(self.places.tobytes()).digest())
            player = codec and (Player.resume(key) or Player(codec, self.parameter_sets, links))
            for frame in map(int, frames):
                if frame != last:
                    recorded = (
                        video_picture(codec, player.frame(frame, packet)) if player else picture_of(message(frame))
                    )
                    recorded = recorded.with_red_and_blue_swapped() if self.swaps_channels else recorded
                    last, picture = frame, replace(recorded, geometry=self.geometry, depth_scale=self.depth_scale)
                beat()
                yield picture
            if player:
                player.pause(key)
