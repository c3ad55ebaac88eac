"""Gives a live message the form that a recorded one has once it is decoded."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np

from bagmill.readers.fields import is_structure
from bagmill.readers.names import same_topic
from bagmill.readers.structure import Structure, time_of_fields

Messages = dict[str, list[Any]]  # by topic, as `same_topic` gives it; oldest first


def by_topic(messages: Mapping[str, Any], wanted: set[str]) -> Messages:
    """The messages of the wanted topics. A topic may have one message, or several."""
    given = ((same_topic(topic), value) for topic, value in messages.items() if value is not None)
    return {topic: [_message(item) for item in _several(value)] for topic, value in given if topic in wanted}


def _several(value: Any) -> list[Any]:
    is_list = isinstance(value, list | tuple) or type(value).__name__ == "deque"
    return list(value) if is_list and not (value and isinstance(value[0], int | float | np.number)) else [value]


def _message(value: Any) -> Any:
    """An array or a number by itself stands for a row of a set."""
    decoded = _decoded(value)
    return decoded if is_structure(decoded) else Structure("array", {"data": np.atleast_1d(decoded)})


def _decoded(value: Any) -> Any:
    if is_structure(value) or isinstance(value, str | int | float | np.generic | np.ndarray):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return np.frombuffer(value, np.uint8)
    if isinstance(value, array) or hasattr(value, "__array_interface__") or hasattr(value, "__array__"):
        return np.asarray(value)
    if value is None:
        return np.nan
    if (fields := _fields(value)) is not None:
        name = f"{type(value).__module__.partition('.')[0]}/msg/{type(value).__name__}"
        return time_of_fields(fields) or Structure(name, {key: _decoded(member) for key, member in fields.items()})
    items = [_decoded(item) for item in value]
    return np.array(items) if all(isinstance(item, int | float | np.number) for item in items) else items


def _fields(value: Any) -> Mapping[str, Any] | None:
    """Of a dict, or a message of rclpy, rospy or protobuf. None for a list."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "get_fields_and_field_types"):
        names = value.get_fields_and_field_types()
    elif hasattr(value, "DESCRIPTOR"):
        names = value.DESCRIPTOR.fields_by_name
    elif hasattr(value, "__iter__"):
        return None
    else:
        names = getattr(value, "__slots__", None) or getattr(value, "__dict__", ())
    return {name: getattr(value, name) for name in names}
