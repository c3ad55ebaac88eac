"""What a careful person writes in place of bagmill: at each step, every topic's latest message by log time.

One function makes the observations for training and on the robot, so the two cannot differ.
"""

from collections import defaultdict
from io import BytesIO

import numpy as np
from PIL import Image
from rosbags.highlevel import AnyReader

from policy_rig import FPS, SIZE

ARM = ["waist", "shoulder", "elbow", "wrist"]
CAMERAS = {"top": "/top/image_raw/compressed", "wrist": "/wrist/image_raw/compressed"}
OPEN_M = 0.07  # the gripper's command is sent only on change, and it starts open


class PlainScript:
    def __init__(self, by_name):
        self.by_name = by_name

    def observation(self, latest):
        joints = latest["/joint_states"]
        order = [joints.name.index(name) for name in [*ARM, "finger"]] if self.by_name else slice(None)
        seen = {"state": np.array(joints.position[order], np.float32)}
        for camera, topic in CAMERAS.items():
            seen[camera] = np.asarray(Image.open(BytesIO(latest[topic].data)).resize(SIZE, Image.Resampling.BILINEAR))
        return seen

    def command(self, chunk, seen):
        return [{"arm": dict(zip(ARM, action[:4], strict=True)), "gripper": {"finger": action[4]}} for action in chunk]

    def items(self, path, horizon):
        observations, actions = [], []
        for latest in _steps(path):
            observations.append(self.observation(latest))
            gripper = latest["/gripper/command"].data if "/gripper/command" in latest else OPEN_M
            actions.append([*latest["/arm/command"].position, gripper])
        actions = np.array(actions + actions[-1:] * horizon, np.float32)
        return [{"obs": seen, "action": actions[step : step + horizon]} for step, seen in enumerate(observations)]


def _steps(path):
    times, messages = defaultdict(list), defaultdict(list)
    with AnyReader([path]) as reader:
        for connection, log_ns, data in reader.messages():
            times[connection.topic].append(log_ns)
            messages[connection.topic].append(reader.deserialize(data, connection.msgtype))
    steady = [times[topic] for topic in ("/joint_states", "/arm/command", *CAMERAS.values())]
    for step_ns in range(max(own[0] for own in steady), min(own[-1] for own in steady), 10**9 // FPS):
        counts = {topic: np.searchsorted(own, step_ns, side="right") for topic, own in times.items()}
        yield {topic: messages[topic][count - 1] for topic, count in counts.items() if count}
