"""Builds single messages, and small captures from them."""

import numpy as np
from scipy.spatial.transform import Rotation

import rig
from rig import MARCH, SECOND, Sent

JOINTS = "sensor_msgs/msg/JointState"


def at(t):
    return MARCH + round(t * SECOND)


def joints(t, topic="/joint_states", field="position", **values):
    fields = {"header": {"stamp": at(t)}, "name": list(values), field: list(values.values())}
    return Sent(topic, JOINTS, at(t + 0.001), fields)


def record(tmp_path, *streams):
    return rig.write(
        tmp_path / "run.mcap", sorted((each for stream in streams for each in stream), key=lambda m: m.log_ns)
    )


def state_only(**source):
    return {"fps": 30, "state": {"arm": {"topic": "/joint_states", "field": "position", **source}}}


def seconds(piece):
    return (piece.episode.time_ns - MARCH) / SECOND


def ticks(hz, end=2.0, first=0.0):
    return np.arange(first, end + 1e-9, 1 / hz).tolist()


def plan(t, points, stamp=0, names=("a", "b")):
    points = [{"positions": values, "time_from_start": round(due * SECOND)} for due, values in points]
    fields = {"header": {"stamp": stamp}, "joint_names": names, "points": points}
    return Sent("/plan", "trajectory_msgs/msg/JointTrajectory", at(t), fields)


def transform(parent, child, t, xyz, turn):
    numbers = {
        "translation": dict(zip("xyz", xyz, strict=True)),
        "rotation": dict(zip("xyzw", turn.as_quat(), strict=True)),
    }
    return {"header": {"stamp": at(t), "frame_id": parent}, "child_frame_id": child, "transform": numbers}


def tf(t, *transforms, topic="/tf"):
    return Sent(topic, "tf2_msgs/msg/TFMessage", at(t + 0.001), {"transforms": transforms})


def about_z(angle):
    return Rotation.from_rotvec(np.multiply.outer(angle, [0, 0, 1]))


def said(topic, *timed):
    kinds = {bool: "Bool", str: "String", int: "Int32", type(None): "Empty"}
    return [Sent(topic, f"std_msgs/msg/{kinds[type(value)]}", at(t), {"data": value}) for t, value in timed]
