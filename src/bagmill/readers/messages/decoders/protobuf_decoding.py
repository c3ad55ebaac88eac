"""Protobuf messages, decoded by the descriptors in their channel.

`Timestamp` and `Duration` become times, and an `optional` float that is not set becomes NaN.
"""

from importlib import import_module
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import-untyped]
from google.protobuf.descriptor import FieldDescriptor  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from bagmill.errors import CaptureError
from bagmill.readers import limits
from bagmill.readers.message import Channel, MalformedMessageError
from bagmill.readers.messages.decoders.protobuf_form import ProtobufForm
from bagmill.readers.structure import Structure, time_of

_TIMES = {"google.protobuf.Timestamp": "Time", "google.protobuf.Duration": "Duration"}
_WELL_KNOWN = {f"google/protobuf/{name}.proto": name for name in ("timestamp", "duration", "wrappers", "empty", "any")}
_DTYPES = {
    FieldDescriptor.CPPTYPE_DOUBLE: np.float64,
    FieldDescriptor.CPPTYPE_FLOAT: np.float32,
    FieldDescriptor.CPPTYPE_INT32: np.int32,
    FieldDescriptor.CPPTYPE_INT64: np.int64,
    FieldDescriptor.CPPTYPE_UINT32: np.uint32,
    FieldDescriptor.CPPTYPE_UINT64: np.uint64,
    FieldDescriptor.CPPTYPE_BOOL: np.bool_,
    FieldDescriptor.CPPTYPE_ENUM: np.int32,
}


class ProtobufDecoder:
    def __init__(self, channel: Channel) -> None:
        self._topic = channel.topic
        try:
            self._class = message_factory.GetMessageClass(_pool(channel.schema).FindMessageTypeByName(channel.type))
        except (DecodeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise CaptureError(
                f"{channel.topic} has type {channel.type}, whose protobuf descriptors cannot be used "
                f"({error!s:.100}). Record it with a FileDescriptorSet that includes its imports."
            ) from error

    def __call__(self, data: memoryview) -> Any:
        try:
            return self._structure(self._class.FromString(bytes(data)), (), [limits.MAX_OBJECTS])
        except (DecodeError, UnicodeDecodeError, OverflowError) as error:
            raise MalformedMessageError(str(error)) from error

    def form(self, data: memoryview) -> ProtobufForm | None:
        try:
            return ProtobufForm(self._class.DESCRIPTOR, data, self)
        except (MalformedMessageError, ValueError):
            return None

    def _structure(self, message: Any, within: tuple[str, ...], allowance: list[int]) -> Structure:
        name, fields = message.DESCRIPTOR.full_name, message.DESCRIPTOR.fields
        if name in _TIMES and [field.name for field in fields] == ["seconds", "nanos"]:
            return time_of(message.seconds, message.nanos, _TIMES[name])
        if len(within) == limits.MAX_DEPTH:
            raise limits.too_deep(self._topic)
        self._spend(allowance, 1 + len(fields))
        within = (*within, name)
        return Structure(name, {field.name: self._field(message, field, within, allowance) for field in fields})

    def _field(self, message: Any, field: Any, within: tuple[str, ...], allowance: list[int]) -> Any:
        value, kind = getattr(message, field.name), field.message_type
        # protobuf 7 has only the first, and protobuf 5 only the second.
        if not (field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED):
            # An unset message reads as its defaults, which for a type that holds itself would never end.
            if kind and kind.full_name in within and not message.HasField(field.name):
                return None
            # An `optional` number that was left out is not reported, which is not zero.
            if isinstance(value, float) and field.containing_oneof and not message.HasField(field.name):
                return np.nan
            return self._value(value, within, allowance)
        if field.cpp_type in _DTYPES:
            return np.fromiter(value, _DTYPES[field.cpp_type], len(value))
        self._spend(allowance, len(value))
        if kind and kind.GetOptions().map_entry:
            entries = ({"key": key, "value": self._value(value[key], within, allowance)} for key in sorted(value))
            return [Structure(kind.full_name, entry) for entry in entries]
        return [self._value(item, within, allowance) for item in value]

    def _value(self, value: Any, within: tuple[str, ...], allowance: list[int]) -> Any:
        if isinstance(value, bytes):
            return np.frombuffer(value, np.uint8)
        return value if isinstance(value, int | float | str) else self._structure(value, within, allowance)

    def _spend(self, allowance: list[int], objects: int) -> None:
        allowance[0] -= objects
        if allowance[0] < 0:
            raise limits.too_many(self._topic)


def _pool(schema: bytes) -> Any:
    """The descriptors in a schema. Writers list the files in any order, some twice, and some leave Google's own out."""
    files = {file.name: file for file in descriptor_pb2.FileDescriptorSet.FromString(schema).file}
    pool, added = descriptor_pool.DescriptorPool(), set()

    def add(name: str) -> None:
        if name in added:
            return
        added.add(name)
        if name not in files and name in _WELL_KNOWN:
            pool.AddSerializedFile(import_module(f"google.protobuf.{_WELL_KNOWN[name]}_pb2").DESCRIPTOR.serialized_pb)
            return
        for dependency in files[name].dependency:
            add(dependency)
        pool.Add(files[name])

    for name in files:
        add(name)
    return pool
