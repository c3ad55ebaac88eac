"""ROS messages, serialized as either version of ROS would send them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from rosbags.typesys import Stores, get_typestore

from bagmill.demo.kinematics import Floats
from bagmill.model.units import SECOND


class Payload(NamedTuple):
    type_name: str
    data: bytes


class DemoMessage(NamedTuple):
    log_time_ns: int
    topic: str
    payload: Payload


class Ros:
    def __init__(self, version: Literal[1, 2]) -> None:
        self.version = version
        self.typestore = get_typestore(Stores.ROS1_NOETIC if version == 1 else Stores.ROS2_HUMBLE)

    def joint_state(self, stamp_ns: int, names: Sequence[str], position: Floats, velocity: Floats) -> Payload:
        header = self._header(stamp_ns, "")
        return self._payload("sensor_msgs/msg/JointState", header, list(names), position, velocity, np.empty(0))

    def pose(self, stamp_ns: int, pose: Floats) -> Payload:
        position = self._new("geometry_msgs/msg/Point", *pose[:3])
        orientation = self._new("geometry_msgs/msg/Quaternion", *pose[3:])
        body = self._new("geometry_msgs/msg/Pose", position, orientation)
        return self._payload("geometry_msgs/msg/PoseStamped", self._header(stamp_ns, "base_link"), body)

    def image(self, stamp_ns: int, camera: str, jpeg: bytes) -> Payload:
        header, data = self._header(stamp_ns, f"{camera}_optical_frame"), np.frombuffer(jpeg, np.uint8)
        return self._payload("sensor_msgs/msg/CompressedImage", header, "rgb8; jpeg compressed bgr8", data)

    def number(self, value: float) -> Payload:
        return self._payload("std_msgs/msg/Float64", value)

    def decoded(self, payload: Payload) -> Any:
        deserialize = self.typestore.deserialize_ros1 if self.version == 1 else self.typestore.deserialize_cdr
        return deserialize(payload.data, payload.type_name)

    def _header(self, stamp_ns: int, frame_id: str) -> object:
        stamp = self._new("builtin_interfaces/msg/Time", *divmod(stamp_ns, SECOND))
        seq = (0,) if self.version == 1 else ()
        return self._new("std_msgs/msg/Header", *seq, stamp, frame_id)

    def _new(self, type_name: str, *fields: Any) -> object:
        return self.typestore.types[type_name](*fields)

    def _payload(self, type_name: str, *fields: Any) -> Payload:
        serialize = self.typestore.serialize_ros1 if self.version == 1 else self.typestore.serialize_cdr
        return Payload(type_name, bytes(serialize(self._new(type_name, *fields), type_name)))
