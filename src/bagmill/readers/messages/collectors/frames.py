"""Notes a camera's messages while a capture is read, without keeping their pixels."""

from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from isal.isal_zlib import crc32

from bagmill.errors import CaptureError
from bagmill.media.picture import BadPictureError
from bagmill.media.streams.index import BROKEN, Indexer, logged_order
from bagmill.project.mappings import CameraMapping
from bagmill.readers.camera_check import CameraCheck
from bagmill.readers.message import Channel, Message, MessageLocation
from bagmill.readers.messages.collectors.picture_messages import codec_of, data_of, frame_id_of, label_of, picture_of
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.signal import Signal, Track
from bagmill.readers.stream import PLACE_COLUMNS, Stream, without_resent


@dataclass
class _Topic:
    indexer: Indexer | None  # for video
    times: "array[int]" = field(default_factory=lambda: array("q"))
    places: "array[int]" = field(default_factory=lambda: array("q"))


class FrameCollector:
    def __init__(self, signal: str, mapping: CameraMapping, *, decode: bool) -> None:
        self._mapping, self.camera = mapping, CameraCheck(signal, mapping, decode=decode)
        self.frame_id = ""  # the optical frame that its messages name
        self.dropped: Counter[str] = Counter()  # complete once `signal` has been called
        self._codec: str | None = None
        self._channels: dict[Channel, int] = {}
        self._topics: dict[str, _Topic] = {}

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        try:
            topic = self._topic(message.channel.topic, decoded)
            if topic.indexer:
                self.camera.check_kind("colour", label_of(decoded))
                if not topic.indexer.add(bytes(data_of(decoded)), getattr(decoded, "pts", None)):
                    return
                size = topic.indexer.size
            else:
                picture = picture_of(decoded)
                self.camera.check_picture(picture, label_of(decoded))
                size = picture.size
        except BadPictureError:
            self.dropped[BROKEN] += 1
            return
        self.camera.check_size(size)
        if self._mapping.channels:
            raise CaptureError("its messages state the order of their colours themselves. Remove `channels`.")
        self.frame_id = self.frame_id or frame_id_of(decoded)
        topic.times.extend(times)
        channel = self._channels.setdefault(message.channel, len(self._channels))
        topic.places.extend((channel, *message.place, crc32(message.data)))

    def _topic(self, name: str, decoded: Any) -> _Topic:
        codec = codec_of(decoded)
        if codec != self._codec:
            if not len(decoded.data):
                raise BadPictureError("it is empty")
            if any(topic.times for topic in self._topics.values()):
                was, now = (kind or "single pictures" for kind in (self._codec, codec))
                raise CaptureError(f"it changes from {was} to {now}. Give a camera topics of one kind.")
            self._codec, self._topics = codec, {}
        if name not in self._topics:
            self._topics[name] = _Topic(Indexer(codec, decode=self.camera.decode) if codec else None)
        return self._topics[name]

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
        """The signal and its stream.

        Each topic's frames stand together, since a topic of video is decoded by itself.
        """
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
                shown = without_resent(table, stamp_ns)
            if len(shown):
                tracks.append(Track(name, order, log_ns, stamp_ns, first + shown[:, None], (0,)))
            tables.append(table)
            first += len(table)
        places = tables[0] if len(tables) == 1 else np.concatenate(tables or [np.zeros((0, PLACE_COLUMNS), np.int64)])
        channels, geometry, mapping = tuple(self._channels), self.camera.geometry, self._mapping
        stream = Stream(channels, places, geometry, self._codec, tuple(sets), mapping.scale, flip=mapping.flip)
        return Signal(("frame",), tuple(tracks), dropped=self.dropped), stream

    @property
    def heard_nothing(self) -> bool:
        return not (self._topics or self.dropped)

    def signal(self) -> Signal:
        if self._settled[0].tracks:
            self.camera.finish()
        return self._settled[0]

    def stream(self) -> Stream:
        return self._settled[1]
