"""JSON messages. Their schema, where there is one, tells integers from floats and bytes from text."""

import base64
import json
import math
from typing import Any

import numpy as np

from bagmill.readers import limits
from bagmill.readers.message import Channel, MalformedMessageError
from bagmill.readers.messages.decoders.json_form import JsonForm
from bagmill.readers.structure import Structure, time_of_fields

Schema = dict[str, Any]

_INTEGER = {"type": "integer"}
_SIZED = dict.fromkeys(("width", "height", "step", "is_bigendian", "binning_x", "binning_y"), _INTEGER)
_WITH_BYTES = _SIZED | {"data": {"type": "string", "contentEncoding": "base64"}}
# Foxglove's types, and the ROS types that bridges write as JSON, often come with an empty schema.
_WELL_KNOWN = {
    **dict.fromkeys(("CompressedImage", "RawImage", "Image", "CompressedVideo", "RawAudio"), _WITH_BYTES),
    **dict.fromkeys(("PointCloud", "PointCloud2", "Grid"), _WITH_BYTES),
    **dict.fromkeys(("CameraCalibration", "CameraInfo"), _SIZED),
}


def _object(value: Any) -> Schema:
    return value if isinstance(value, dict) else {}


def _kinds(schema: Schema) -> list[Any]:
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [kind] if kind else []


class JsonDecoder:
    def __init__(self, channel: Channel) -> None:
        self._topic, self._type = channel.topic, channel.type or "json"
        try:
            self._root = _object(json.loads(channel.schema))
        except (ValueError, RecursionError):
            self._root = {}  # the messages describe themselves
        schema, path = self._resolved(self._root), channel.type.replace("/", ".").replace("::", ".").split(".")
        known = _WELL_KNOWN.get(path[-1], {}) if path[0] in ("foxglove", "foxglove_msgs", "sensor_msgs") else {}
        self._schema = schema | {"properties": _object(schema.get("properties")) | known}

    def __call__(self, data: memoryview) -> Any:
        text = bytes(data)
        if len(text) > limits.MAX_OBJECTS and sum(map(text.count, (b",", b"[", b"{"))) > limits.MAX_OBJECTS:
            raise limits.too_many(self._topic)
        try:
            value = json.loads(text)
            if isinstance(value, dict):
                return self._structure(value, self._schema, self._type, 1)
            return Structure(self._type, {"data": self._value(value, self._root, 1)})
        except RecursionError:
            raise limits.too_deep(self._topic) from None
        except (ValueError, OverflowError) as error:
            raise MalformedMessageError(str(error)) from error

    def form(self, data: memoryview) -> JsonForm | None:
        try:
            return JsonForm(data, self)
        except MalformedMessageError:
            return None

    def _resolved(self, schema: Any) -> Schema:
        """Follows references within the schema, and takes the one choice that is not null."""
        for _ in range(limits.MAX_DEPTH):
            schema = _object(schema)
            choices = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
            if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
                schema = self._root
                for key in reference.split("/")[1:]:
                    schema = _object(schema).get(key)
            elif isinstance(choices, list) and "type" not in schema:
                real = [choice for choice in choices if _object(choice).get("type") != "null"]
                schema = real[0] if len(real) == 1 else {}
            else:
                return _object(schema)
        return {}

    def _structure(self, value: dict[str, Any], schema: Schema, name: str, depth: int) -> Structure:
        if time := time_of_fields(value):
            return time
        properties = _object(schema.get("properties"))
        return Structure(name, {key: self._value(member, properties.get(key), depth) for key, member in value.items()})

    def _value(self, value: Any, schema: Any, depth: int) -> Any:
        schema = self._resolved(schema) if schema else {}
        kinds = _kinds(schema)
        if isinstance(value, dict | list):
            if depth == limits.MAX_DEPTH:
                raise limits.too_deep(self._topic)
            if isinstance(value, list):
                return self._list(value, schema, depth + 1)
            return self._structure(value, schema, str(schema.get("title", "object")), depth + 1)
        if isinstance(value, str):
            if schema.get("contentEncoding") == "base64":
                return np.frombuffer(base64.b64decode(value), np.uint8)
            # JSON has no way to write NaN or infinity, so some writers quote them.
            return float(value) if "number" in kinds and "string" not in kinds else value
        if value is None:
            if not kinds or "number" in kinds or "integer" in kinds:
                return math.nan
            return "" if "string" in kinds else [] if "array" in kinds else None
        if isinstance(value, bool):
            return value
        is_integer = "integer" in kinds and "number" not in kinds and value == int(value) and abs(value) < 1 << 63
        return int(value) if is_integer else float(value)

    def _list(self, values: list[Any], schema: Schema, depth: int) -> Any:
        items = self._resolved(schema.get("items"))
        kinds = _kinds(items)
        if schema.get("contentEncoding") == "base64":
            if not all(isinstance(value, int) for value in values):
                raise ValueError("bytes are neither base64 nor numbers")
            return np.array(values, np.uint8)
        if not values:
            return np.empty(0) if "number" in kinds or "integer" in kinds else []
        converted = [self._value(value, items, depth) for value in values]
        return np.array(converted) if all(isinstance(item, int | float) for item in converted) else converted
