"""Decodes messages by the type definitions that their capture carries."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from rosbags.interfaces.typing import Typesdict
from rosbags.serde import SerdeError
from rosbags.typesys import TypesysError, get_types_from_idl, get_types_from_msg
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore
from rosbags.typesys.stores import empty

from bagmill.captures.messages import Channel
from bagmill.errors import CaptureError

Decoder = Callable[[memoryview], Any]


class MalformedMessageError(Exception):
    """One message does not fit its type."""


@lru_cache(maxsize=256)
def decoder(channel: Channel) -> Decoder:
    if channel.encoding not in ("cdr", "ros1") or channel.schema_encoding not in ("ros1msg", "ros2msg", "ros2idl"):
        raise CaptureError(
            f"{channel.topic} holds {channel.encoding} messages with {channel.schema_encoding or 'no'} definitions, "
            "but bagmill decodes CDR and ROS 1 messages that carry theirs. Choose another topic."
        )
    name = normalize_msgtype(channel.type)
    try:
        types = _typestore(name, channel.schema_encoding, channel.schema)
    except (TypesysError, KeyError, SyntaxError, RecursionError, AssertionError) as error:
        raise CaptureError(
            f"{channel.topic} has type {channel.type}, whose definition in the capture cannot be used "
            f"({type(error).__name__}: {str(error).splitlines()[0]:.80}). Choose another topic."
        ) from error
    deserialize = types.deserialize_cdr if channel.encoding == "cdr" else types.deserialize_ros1

    def decode(data: memoryview) -> Any:
        try:
            return deserialize(data, name)
        except (SerdeError, IndexError, AssertionError) as error:
            raise MalformedMessageError(str(error)) from error

    return decode


@lru_cache(maxsize=256)
def _typestore(name: str, encoding: str, schema: bytes) -> Typestore:
    # A store for each definition, since one capture can hold two versions of a type.
    text = schema.decode(errors="replace").replace("\r\n", "\n")
    found: Typesdict = {}
    if encoding == "ros2idl":
        for part in re.split(r"^={80}\nIDL: .*\n", text, flags=re.MULTILINE):
            found.update(get_types_from_idl(part) if part.strip() else {})
    else:
        found = get_types_from_msg(text.replace("MSG: roslib/Header", "MSG: std_msgs/Header"), name)
    types = Typestore(empty)
    types.register(found)
    types.get_msgdef(name)
    return types
