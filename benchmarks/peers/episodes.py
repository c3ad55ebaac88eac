"""The reading half of the usual converter script: rosbags, OpenCV, and the nearest sample to each frame."""

from pathlib import Path

import cv2
import numpy as np
from rosbags.highlevel import AnyReader

CAMERAS = ("top", "wrist")
SHAPE = (480, 640, 3)


def paths(folder):
    return sorted(Path(folder).glob("*.mcap"))


def _pixels(message):
    if hasattr(message, "encoding"):
        return message.data.reshape(SHAPE)
    return cv2.cvtColor(cv2.imdecode(message.data, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def steps(path):
    topics = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            topics.setdefault(connection.topic, []).append(reader.deserialize(data, connection.msgtype))
    times = {
        topic: np.array([each.header.stamp.sec + each.header.stamp.nanosec / 1e9 for each in messages])
        for topic, messages in topics.items()
    }
    for time in times[f"/{CAMERAS[0]}/image"]:
        near = {topic: messages[abs(times[topic] - time).argmin()] for topic, messages in topics.items()}
        yield {
            "state": near["/joint_states"].position.astype("f4"),
            "qvel": near["/joint_states"].velocity.astype("f4"),
            "action": near["/command"].position.astype("f4"),
        } | {camera: _pixels(near[f"/{camera}/image"]) for camera in CAMERAS}
