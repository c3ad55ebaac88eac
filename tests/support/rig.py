"""Records a robot whose every value is a known function of time, with the official MCAP and bag writers."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from PIL import Image
from rosbags.rosbag1 import Writer as BagWriter
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

SECOND = 10**9
MARCH = 1_772_323_200 * SECOND  # 2026-03-01 00:00 UTC
DAY = 86_400 * SECOND
RAMP = 0.02  # j1 is this times the true time, so a state tells when it was measured
BITS = 18
CUSTOM_TYPES = {
    "vendor/msg/SingleCommand": "string name\nfloat32 cmd",
    "vendor/msg/Status": "std_msgs/Header header\nint32 mode\nbool contact\nfloat64[] temperatures",
}


def joints_at(t):
    return {"j1": RAMP * t, "j2": np.sin(2 * t), "finger": 0.5 + 0.1 * np.cos(t)}


def command_at(t):
    return {"j1": RAMP * t + 0.5, "j2": np.sin(2 * t + 0.2)}


def picture_at(t, size=(96, 64)):
    """The true time in milliseconds as black and white blocks, above a red and a blue patch."""
    pixels = np.zeros((64, 96, 3), np.uint8)
    for bit in range(BITS):
        row, column = divmod(bit, 6)
        pixels[16 * row : 16 * row + 16, 16 * column : 16 * column + 16] = 255 * (round(t * 1000) >> bit & 1)
    pixels[48:, :48], pixels[48:, 48:] = (220, 20, 20), (20, 20, 220)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))


def time_shown(pixels):
    pixels = np.asarray(Image.fromarray(pixels).resize((96, 64), Image.Resampling.NEAREST))
    return sum(int(pixels[16 * (bit // 6) + 8, 16 * (bit % 6) + 8].mean() > 128) << bit for bit in range(BITS)) / 1000


def encoded(pixels, kind="JPEG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=90)
    return file.getvalue()


class Sent(NamedTuple):
    topic: str
    type: str
    log_ns: int
    fields: dict
    true_s: float = 0


@cache
def typestore(ros):
    store = get_typestore(Stores.ROS1_NOETIC if ros == 1 else Stores.ROS2_HUMBLE)
    for name, text in CUSTOM_TYPES.items():
        store.register(get_types_from_msg(text, name))
    return store


def build(store, name, fields):
    """A message from nested dicts, with zeros for whatever is not given."""
    values = {}
    for key, (kind, about) in store.fielddefs[name][1]:
        given = fields.get(key)
        if kind.name == "BASE":
            values[key] = given if given is not None else "" if about[0] == "string" else 0
        elif kind.name == "NAME":
            if isinstance(given, int):
                given = dict(zip(("sec", "nanosec"), divmod(given, SECOND), strict=True))
            values[key] = build(store, about, given or {})
        else:
            (inner_kind, inner), length = about
            items = given if given is not None else [0] * length * (kind.name == "ARRAY")
            if inner_kind.name == "NAME":
                values[key] = [build(store, inner, item) for item in items]
            elif inner[0] == "string":
                values[key] = list(items)
            else:
                values[key] = np.frombuffer(items, np.uint8) if isinstance(items, bytes) else np.array(items, inner[0])
    return store.types[name](**values)


def write(path, messages, *, metadata=None, ros=None, compression="zstd", chunk_size=20_000):
    """Messages go in the order given. The suffix chooses the container, and `ros` the encoding within MCAP."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    ros = ros or (1 if path.suffix == ".bag" else 2)
    store, channels = typestore(ros), {}
    serialize = store.serialize_ros1 if ros == 1 else store.serialize_cdr
    payloads = ((each, bytes(serialize(build(store, each.type, each.fields), each.type))) for each in messages)
    if path.suffix == ".bag":
        bag = BagWriter(path)
        bag.chunk_threshold = chunk_size
        if compression in ("bz2", "lz4"):
            bag.set_compression(BagWriter.CompressionFormat[compression.upper()])
        with bag:
            for each, payload in payloads:
                if each.topic not in channels:
                    channels[each.topic] = bag.add_connection(each.topic, each.type, typestore=store)
                bag.write(channels[each.topic], each.log_ns, payload)
        return path
    with path.open("wb") as file:
        kind = CompressionType[(compression or "none").upper()]
        mcap = McapWriter(file, chunk_size=chunk_size or 1, compression=kind, use_chunking=bool(chunk_size))
        mcap.start(f"ros{ros}", "rig")
        if metadata:
            mcap.add_metadata("episode", metadata)
        for each, payload in payloads:
            if each.topic not in channels:
                name = each.type.replace("/msg/", "/") if ros == 1 else each.type
                schema = mcap.register_schema(name, f"ros{ros}msg", store.generate_msgdef(each.type, ros)[0].encode())
                channels[each.topic] = mcap.register_channel(each.topic, "ros1" if ros == 1 else "cdr", schema)
            mcap.add_message(channels[each.topic], each.log_ns, payload, each.log_ns)
        mcap.finish()
    return path


def on_time(t):
    return t


@dataclass
class Rig:
    """Each clock turns true seconds since the start into what it reads, in seconds since `start_ns`."""

    seconds: float = 2.0
    start_ns: int = MARCH
    joints_hz: float = 100
    camera_hz: float = 30
    cameras: tuple = ("top",)
    camera_delay: float | Callable = 0.06
    jitter: float = 0.0  # the most that any message is delayed further
    robot_clock: Callable | None = on_time  # None gives zero stamps
    camera_clock: Callable | None = on_time
    log_clock: Callable = on_time
    shuffle: bool = False
    encoding: str = "jpeg"
    size: tuple = (96, 64)
    silent: dict = field(default_factory=dict)  # by topic, a span of true time
    gripper: tuple = ((0.705, 0.1), (1.405, 0.9))
    pose: bool = False
    seed: int = 0

    def ns(self, seconds):
        return self.start_ns + round(seconds * SECOND)

    def sent(self, topic, kind, t, fields, clock=on_time, delay=0.001):
        header = {"header": {"stamp": self.ns(clock(t)) if clock else 0}}
        arrives = t + delay + self.random.uniform(0, self.jitter)
        return arrives, Sent(topic, kind, self.ns(self.log_clock(arrives)), header | fields, t)

    def ticks(self, hz, first=0.0):
        return [first + k / hz for k in range(math.floor((self.seconds - first) * hz + 1e-6) + 1)]

    def messages(self):
        self.random = np.random.default_rng(self.seed)
        timed = []
        for t in self.ticks(self.joints_hz):
            joints = joints_at(t)
            names = self.random.permutation(list(joints)).tolist() if self.shuffle else list(joints)
            fields = {"name": names, "position": [joints[name] for name in names]}
            timed.append(self.sent("/joint_states", "sensor_msgs/msg/JointState", t, fields, self.robot_clock))
            if self.pose:
                # A turn about z whose sign flips in every other message, as real drivers' do.
                sign = (-1) ** round(t * self.joints_hz)
                pose = {
                    "position": {"x": t, "y": 2.0},
                    "orientation": {"z": sign * math.sin(t), "w": sign * math.cos(t)},
                }
                timed.append(
                    self.sent("/tool_pose", "geometry_msgs/msg/PoseStamped", t, {"pose": pose}, self.robot_clock)
                )
        for t in self.ticks(50, 0.007):
            fields = {"name": list(command_at(t)), "position": list(command_at(t).values())}
            timed.append(self.sent("/arm/command", "sensor_msgs/msg/JointState", t, fields, self.robot_clock))
        for t, value in self.gripper:
            timed.append(self.sent("/gripper/command", "std_msgs/msg/Float64", t, {"data": value}, delay=0.001))
        for number, camera in enumerate(self.cameras):
            for t in self.ticks(self.camera_hz, 0.013 + 0.011 * number):
                delay = self.camera_delay(t) if callable(self.camera_delay) else self.camera_delay
                kind, fields = self.frame(picture_at(t, self.size))
                timed.append(self.sent(f"/{camera}/image", kind, t, fields, self.camera_clock, delay))
        timed.sort(key=lambda pair: pair[0])
        return [each for _, each in timed if not self.is_silent(each)]

    def is_silent(self, sent):
        start, end = self.silent.get(sent.topic, (0, 0))
        return start < sent.true_s < end

    def frame(self, pixels):
        if self.encoding in ("jpeg", "png"):
            data = encoded(pixels, self.encoding)
            return "sensor_msgs/msg/CompressedImage", {"format": f"rgb8; {self.encoding} compressed bgr8", "data": data}
        rows = {"rgb8": pixels, "bgr8": pixels[..., ::-1], "mono8": pixels[..., 0]}[self.encoding]
        padded = np.pad(rows.reshape(len(rows), -1), ((0, 0), (0, 5)), constant_values=77)
        shape = {"width": self.size[0], "height": self.size[1], "step": padded.shape[1]}
        return "sensor_msgs/msg/Image", {"encoding": self.encoding, "data": padded.tobytes(), **shape}

    def write(self, path, **options):
        return write(path, self.messages(), **options)


def profile(cameras=("top",), **changes):
    return {
        "fps": 30,
        "state": {
            "arm": {"topic": "/joint_states", "field": "position", "names": ["j1", "j2"]},
            "gripper": {"topic": "/joint_states", "field": "position", "names": ["finger"]},
        },
        "action": {
            "arm": {"topic": "/arm/command", "field": "position", "names": ["j1", "j2"]},
            "gripper": {"topic": "/gripper/command", "field": "data", "names": ["finger"]},
        },
        "cameras": {name: {"topic": f"/{name}/image"} for name in cameras},
    } | changes
