"""A row of an array as a message."""

import json
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.messages.decoders.structure import Structure, time_of
from bagmill.readers.messages.message import Channel

ENCODING = "array"
STAMP = struct.Struct("<q")  # before a row that has a time of its own


class VideoRow(bytes):
    """Stands for a frame of a video file, which is decoded only if its pixels are wanted."""

    decode_frame: Callable[[], Any]
    frame: Any = None


class ArrayDecoder:
    def __init__(self, channel: Channel) -> None:
        self._type, self._fields = channel.type, json.loads(channel.schema)
        if problem := self._fields.get("problem"):
            raise CaptureError(f"{channel.topic} {problem}")
        self._planes = self._fields.pop("planes", None)
        self._is_stamped, self._dtype = self._fields.pop("stamped"), self._fields.pop("dtype", None)

    def __call__(self, data: memoryview) -> Structure:
        fields = dict(self._fields)
        if isinstance(data.obj, VideoRow):
            fields.update(decode_frame=data.obj.decode_frame, frame=data.obj.frame)
        if self._is_stamped:
            fields["header"] = Structure("std_msgs/msg/Header", {"stamp": time_of(0, STAMP.unpack_from(data)[0])})
            data = data[STAMP.size :]
        if self._dtype == "text":
            fields["data"] = bytes(data).decode(errors="replace")
        elif self._planes:
            fields["data"] = np.frombuffer(data, np.uint8).reshape(self._planes, -1).T.tobytes()
        else:
            fields["data"] = np.frombuffer(data, self._dtype) if self._dtype else data
        return Structure(self._type, fields)
