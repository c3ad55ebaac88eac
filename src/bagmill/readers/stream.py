"""Where a camera's frames lie in the archive, so that they can be fetched again one at a time."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bagmill.media.geometry import Geometry
from bagmill.media.picture import Picture
from bagmill.model.episode import Times
from bagmill.readers.files import AnyFile
from bagmill.readers.message import LOOSE, Channel, MessageLocation

PLACE_COLUMNS = 2 + len(MessageLocation._fields)


@dataclass(frozen=True)
class Stream:
    """A camera's frames, and what its mapping does to them.

    `places` has a row for each frame: the number of its channel, its MessageLocation, its CRC and, for video, the links
    that a Player needs. In a set, the location's `file` is the number of the topic and its `offset` is the row.
    """

    channels: tuple[Channel, ...]
    places: Times
    geometry: Geometry
    codec: str | None = None
    parameter_sets: tuple[bytes, ...] = ()
    depth_scale: float | None = None
    swaps_channels: bool = False  # whether red and blue are the other way round than the decoder takes them
    flip: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Everything but `places`, which is stored as an array."""
        return {
            "channels": [{**asdict(channel), "schema": channel.schema.decode("latin-1")} for channel in self.channels],
            "geometry": asdict(self.geometry),
            "codec": self.codec,
            "parameter_sets": [content.hex() for content in self.parameter_sets],
            "depth_scale": self.depth_scale,
            "swaps_channels": self.swaps_channels,
        } | ({"flip": self.flip} if self.flip else {})

    @classmethod
    def from_json(cls, data: dict[str, Any], places: Times) -> "Stream":
        channels = tuple(
            Channel(**{**channel, "schema": channel["schema"].encode("latin-1")}) for channel in data["channels"]
        )
        geometry: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in data["geometry"].items()
        }
        sets = tuple(map(bytes.fromhex, data["parameter_sets"]))
        options = data["depth_scale"], data["swaps_channels"], data.get("flip")
        return cls(channels, places, Geometry(**geometry), data["codec"], sets, *options)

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
        """The size of the first message if it lies in a compressed chunk, or else 0."""
        place = MessageLocation(*self.places[0, 1 : PLACE_COLUMNS - 1].tolist())
        return place.size if place.block != LOOSE else 0

    def shown(self, recorded: Picture) -> Picture:
        """A recorded picture with the camera's mapping applied."""
        recorded = recorded.with_red_and_blue_swapped() if self.swaps_channels else recorded
        recorded = recorded.flipped(0 if self.flip == "vertical" else 1) if self.flip else recorded
        return replace(recorded, geometry=self.geometry, depth_scale=self.depth_scale)


def without_resent(places: Times, stamp_ns: Times) -> Times:
    """The frame that each row of `places` shows. A picture that is sent again, stamp and all, is the same frame."""
    frames = np.arange(len(places))
    frames[1:][(np.diff(places[:, -1]) == 0) & (np.diff(stamp_ns) == 0) & (stamp_ns[1:] != 0)] = 0
    return np.maximum.accumulate(frames)


def changed_since_archived(file: AnyFile) -> OSError:
    """The error for a picture with a wrong CRC.

    A picture may be fetched years after its capture's hash was last checked.
    """
    return OSError(f"{file} has changed since it was archived. Run `bagmill verify`")
