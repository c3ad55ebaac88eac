"""Camera messages: noted while a capture is read, and fetched again one at a time when pixels are needed."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bagmill.captures.decoding import decoder
from bagmill.captures.messages import Channel, Message, Place
from bagmill.captures.recording import Recording
from bagmill.episode import Times, View
from bagmill.errors import CaptureError
from bagmill.media.geometry import Geometry
from bagmill.media.picture import BadPictureError, Picture, Size, compressed_picture, raw_picture
from bagmill.media.video import check_decodes
from bagmill.project.profile import Camera
from bagmill.signals.signal import Rows, Signal


def is_picture(decoded: Any) -> bool:
    return hasattr(decoded, "data") and (hasattr(decoded, "format") or hasattr(decoded, "step"))


def picture_of(decoded: Any) -> Picture:
    if not is_picture(decoded):
        raise CaptureError(f"it holds {decoded.__msgtype__}, not pictures. Choose an Image or CompressedImage topic.")
    data = memoryview(decoded.data)
    if hasattr(decoded, "step"):
        return raw_picture(decoded.encoding, data, (decoded.width, decoded.height), decoded.step)
    if re.search(r"depth|h26|hevc|av1|vp9", decoded.format.lower()):
        raise CaptureError(f"its pictures are {decoded.format!r:.40}, but bagmill reads JPEG, PNG and raw pictures.")
    # ROS hands BGR to OpenCV, which makes an ordinary file. One that stored RGB has red and blue swapped.
    return compressed_picture(data, swapped="compressed rgb" in decoded.format)


@dataclass(frozen=True)
class Stream:
    """Where a camera's frames lie in the archive."""

    channels: tuple[Channel, ...]
    places: Times  # a row a frame: its channel, then its Place

    def channels_to_json(self) -> list[dict[str, str]]:
        return [{**asdict(channel), "schema": channel.schema.decode("latin-1")} for channel in self.channels]

    @classmethod
    def from_json(cls, channels: list[dict[str, Any]], places: Times) -> "Stream":
        return cls(tuple(Channel(**{**each, "schema": each["schema"].encode("latin-1")}) for each in channels), places)

    def pictures(self, files: Sequence[Path], frames: Times) -> Iterator[Picture]:
        """These frames in turn. A frame that is shown again comes as the same object."""
        with Recording(files) as recording:
            last = None
            for frame in frames.tolist():
                if frame != last:
                    channel, *place = self.places[frame].tolist()
                    last, picture = frame, picture_of(decoder(self.channels[channel])(recording.fetch(Place(*place))))
                yield picture


class FrameCollector:
    def __init__(self, source: str, camera: Camera, *, decode: bool) -> None:
        self._source = source
        self.geometry = Geometry(camera.crop, camera.rotate, camera.size, camera.fit)
        self.recorded_size: Size | None = None
        self.frame_id = ""  # the optical frame that its messages name
        self._camera, self._decode = camera, decode
        self._channels: dict[Channel, int] = {}
        self._places = array("q")
        self._rows: dict[str, Rows] = {}
        self.size: Size | None = camera.size
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        try:
            picture = picture_of(decoded)
            if self._decode:
                check_decodes(picture)
        except BadPictureError:
            self.dropped["broken picture"] += 1
            return
        self.size = self.size or picture.size
        self.recorded_size = self.recorded_size or picture.size
        self.frame_id = self.frame_id or getattr(getattr(decoded, "header", decoded), "frame_id", "")
        if picture.size != self.size and not self._camera.size:
            was, now = ("x".join(map(str, size)) for size in (self.size, picture.size))
            raise CaptureError(f"its pictures change from {was} to {now}. Set the camera's `size`.")
        topic = message.channel.topic
        if topic not in self._rows:
            self._rows[topic] = Rows(topic, np.dtype(np.int64))
        self._rows[topic].add(times, np.array([len(self._places) // 5]))
        self._places.extend((self._channels.setdefault(message.channel, len(self._channels)), *message.place))

    def signal(self) -> Signal:
        return Signal(("frame",), tuple(rows.track((0,)) for rows in self._rows.values()), dropped=self.dropped)

    def view(self) -> View:
        assert self.size is not None
        group, _, name = self._source.partition(".")
        return View(name, *self.size, is_depth=group == "depth")

    def stream(self) -> Stream:
        return Stream(tuple(self._channels), np.frombuffer(self._places, np.int64).reshape(-1, 5))
