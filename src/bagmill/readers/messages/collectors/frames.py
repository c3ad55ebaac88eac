"""Notes a camera's messages while a capture is read, without keeping their pixels."""

from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from isal.isal_zlib import crc32

from bagmill.errors import CaptureError
from bagmill.media.geometry import Geometry, Size
from bagmill.media.picture import BadPictureError, Kind, checked_size
from bagmill.media.streams.index import BROKEN, Indexer, logged_order
from bagmill.media.video import check_decodes
from bagmill.model.episode import CameraSpec
from bagmill.project.mappings import CameraMapping
from bagmill.readers.datasets.decoding import ENCODING as ARRAY_ENCODING
from bagmill.readers.depth_check import DepthCheck
from bagmill.readers.messages.collectors.picture_messages import codec_of, data_of, frame_id_of, label_of, picture_of
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.message import Channel, Message, MessageLocation
from bagmill.readers.signal import Signal, Track
from bagmill.readers.stream import PLACE_COLUMNS, Stream


@dataclass
class _Topic:
    indexer: Indexer | None  # for video
    times: "array[int]" = field(default_factory=lambda: array("q"))
    places: "array[int]" = field(default_factory=lambda: array("q"))


class FrameCollector:
    def __init__(self, source: str, camera: CameraMapping, *, decode: bool) -> None:
        group, _, self._name = source.partition(".")
        self._is_depth, self._decode = group == "depth", decode
        self._camera, self._swaps_channels = camera, False
        self._depth_check = DepthCheck(camera.scale) if self._is_depth else None
        self.geometry = Geometry(camera.crop, camera.rotate, camera.size, camera.fit)
        self.recorded_size: Size | None = None
        self.frame_id = ""  # the optical frame that its messages name
        self.dropped: Counter[str] = Counter()  # complete once `signal` has been called
        self._codec: str | None = None
        self._channels: dict[Channel, int] = {}
        self._topics: dict[str, _Topic] = {}

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        try:
            topic = self._topic(message.channel.topic, decoded)
            if topic.indexer:
                self._check_kind("colour", decoded)
                if not topic.indexer.add(bytes(data_of(decoded)), getattr(decoded, "pts", None)):
                    return
                size = topic.indexer.size
            else:
                picture = picture_of(decoded)
                self._check_kind(picture.kind, decoded)
                if self._decode:
                    check_decodes(picture)
                if self._depth_check:
                    self._depth_check.add(picture)
                size = picture.size
        except BadPictureError:
            self.dropped[BROKEN] += 1
            return
        if size and size != self.recorded_size:
            self._check_size(size)
            self._choose_channels(message.channel, decoded)
        self.frame_id = self.frame_id or frame_id_of(decoded)
        topic.times.extend(times)
        channel = self._channels.setdefault(message.channel, len(self._channels))
        topic.places.extend((channel, *message.place, crc32(message.data)))

    def _topic(self, name: str, decoded: Any) -> _Topic:
        codec = codec_of(decoded)
        if codec != self._codec:
            if not len(decoded.data):
                raise BadPictureError("it is empty")
            if any(each.times for each in self._topics.values()):
                was, now = (each or "single pictures" for each in (self._codec, codec))
                raise CaptureError(f"it changes from {was} to {now}. Give a camera topics of one kind.")
            self._codec, self._topics = codec, {}
        if name not in self._topics:
            self._topics[name] = _Topic(Indexer(codec, decode=self._decode) if codec else None)
        return self._topics[name]

    def _check_kind(self, kind: Kind, decoded: Any) -> None:
        if kind == ("colour" if self._is_depth else "depth"):
            found, wanted, group = ("colour or grey", "depth", "cameras") if self._is_depth else (kind, "colour", kind)
            raise CaptureError(
                f"its pictures are {found} ({label_of(decoded)!r:.60}), not {wanted}. "
                f"Move it under `{group}` in the profile, or choose another topic."
            )

    def _choose_channels(self, channel: Channel, decoded: Any) -> None:
        given = self._camera.channels
        if given and channel.encoding != ARRAY_ENCODING:
            raise CaptureError("its messages state the order of their colours themselves. Remove `channels`.")
        self._swaps_channels = given is not None and given != (
            "bgr" if "compressed rgb" in label_of(decoded) else "rgb"
        )

    def _check_size(self, size: Size) -> None:
        if self.recorded_size and (self.geometry.crop or not self.geometry.size):
            was, now = ("x".join(map(str, each)) for each in (self.recorded_size, size))
            raise CaptureError(f"its pictures change from {was} to {now}. Set the camera's `size`, and no `crop`.")
        self.geometry.cropped(size)
        checked_size(*self.geometry.output(size))
        self.recorded_size = self.recorded_size or size

    def restore_order(self, fetch: Callable[[MessageLocation], memoryview]) -> None:
        """Where chunks lie out of order, a video's packets are indexed again in the order of their log times."""
        channels = list(self._channels)
        for name, topic in self._topics.items():
            if not topic.indexer or (rows := logged_order(np.array(topic.times[1::3]))) is None:
                continue
            times, places = np.array(topic.times).reshape(-1, 3), np.array(topic.places).reshape(-1, PLACE_COLUMNS)
            tried = []
            # A writer may also log B-frames by the time at which they are shown, so the decoder is the judge.
            for order in (np.arange(len(rows)), rows):
                indexer = topic.indexer.afresh()
                for channel, *place, _ in places[order].tolist():
                    decoded = decoder(channels[channel])(fetch(MessageLocation(*place)))
                    indexer.add(bytes(data_of(decoded)), getattr(decoded, "pts", None))
                again = _Topic(indexer, array("q", times[order].tobytes()), array("q", places[order].tobytes()))
                tried.append((len(indexer.finish(*times[order, 1:].T).shown), again))
            self._topics[name] = tried[tried[1][0] > tried[0][0]][1]

    @cached_property
    def _settled(self) -> tuple[Signal, Stream]:
        """Each topic's frames stand together, since a topic of video is decoded by itself."""
        tracks, tables, sets, first = [], [], list[bytes](), 0
        for name, topic in self._topics.items():
            order, log_ns, stamp_ns = np.frombuffer(topic.times, np.int64).reshape(-1, 3).T
            table, shown = np.frombuffer(topic.places, np.int64).reshape(-1, PLACE_COLUMNS), np.arange(len(order))
            if topic.indexer:
                index = topic.indexer.finish(log_ns, stamp_ns)
                start = np.where(index.start < 0, -1, index.start + first)
                table = np.column_stack([table, start, index.end + first, index.rank, index.parameters + len(sets)])
                shown, order, log_ns, stamp_ns = index.shown, order[index.slots], log_ns[index.slots], index.stamp_ns
                sets += topic.indexer.parameter_sets
                self.dropped.update(index.dropped)
            else:
                # A message that is sent again, stamp and all, is the same frame.
                shown[1:][(np.diff(table[:, -1]) == 0) & (np.diff(stamp_ns) == 0) & (stamp_ns[1:] != 0)] = 0
                shown = np.maximum.accumulate(shown)
            if len(shown):
                tracks.append(Track(name, order, log_ns, stamp_ns, first + shown[:, None], (0,)))
            tables.append(table)
            first += len(table)
        places = tables[0] if len(tables) == 1 else np.concatenate(tables or [np.zeros((0, PLACE_COLUMNS), np.int64)])
        stream = Stream(tuple(self._channels), places, self.geometry, self._codec, tuple(sets))
        stream = replace(stream, depth_scale=self._camera.scale, swaps_channels=self._swaps_channels)
        return Signal(("frame",), tuple(tracks), dropped=self.dropped), stream

    def signal(self) -> Signal:
        if self._depth_check and self._settled[0].tracks:
            self._depth_check.finish()
        return self._settled[0]

    def stream(self) -> Stream:
        return self._settled[1]

    def view(self) -> CameraSpec:
        assert self.recorded_size is not None
        return CameraSpec(self._name, *self.geometry.output(self.recorded_size), is_depth=self._is_depth)
