"""Chooses the decoder of a channel. Whatever the encoding, a decoded message looks like one of ROS."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from bagmill.errors import CaptureError
from bagmill.readers.limits import MAX_SCHEMA
from bagmill.readers.message import Channel, MalformedMessageError
from bagmill.readers.messages.decoders.definitions import ROS_ENCODINGS
from bagmill.readers.messages.decoders.events import EventDecoder, is_event
from bagmill.readers.messages.decoders.json_decoding import JsonDecoder
from bagmill.readers.messages.decoders.ros_decoding import RosDecoder

__all__ = ["Decoder", "MalformedMessageError", "decoder"]

Decoder = Callable[[memoryview], Any]


@lru_cache(maxsize=256)
def decoder(channel: Channel) -> Decoder:
    if len(channel.schema) > MAX_SCHEMA:
        raise CaptureError(
            f"the definitions of {channel.topic} are over the limit of {MAX_SCHEMA >> 20} MiB. Choose another topic."
        )
    if channel.schema_encoding == "omgidl":
        raise CaptureError(
            f"{channel.topic} is defined in `omgidl`, as plain DDS is, but bagmill decodes CDR only by the `ros2msg` "
            "and `ros2idl` definitions of ROS 2. Choose another topic."
        )
    if channel.encoding in ROS_ENCODINGS:
        return EventDecoder(channel) if is_event(channel) else RosDecoder(channel)
    if channel.encoding == "json":
        return JsonDecoder(channel)
    if channel.encoding == "protobuf":
        # Loading protobuf takes a while, and most captures have none.
        from bagmill.readers.messages.decoders.protobuf_decoding import ProtobufDecoder

        return ProtobufDecoder(channel)
    raise CaptureError(
        f"{channel.topic} holds {channel.encoding:.40} messages with {channel.schema_encoding or 'no':.40} "
        "definitions, but bagmill decodes ROS 1, ROS 2, protobuf and JSON messages. Choose another topic."
    )
