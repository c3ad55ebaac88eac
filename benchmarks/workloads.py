"""The captures that the speed benchmark converts. They are made once, and kept."""

import struct
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path

import av
import numpy as np
from mcap.writer import CompressionType, Writer

import rig

FOOTAGE = Path(__file__).parents[2] / "shared/recordings/lerobot-v21-g1"
CAMERAS = ("top", "wrist", "side")
JOINTS = [f"joint_{number}" for number in range(1, 7)] + ["finger"]
FPS = 30

_JOINT_STATE = "sensor_msgs/msg/JointState"
_CDR = b"\0\1\0\0"


def profile(cameras):
    def part(topic, names, field="position"):
        return {"topic": topic, "field": field, "names": names}

    parts = {"arm": JOINTS[:-1], "gripper": JOINTS[-1:]}
    return {
        "fps": FPS,
        "state": {name: part("/joint_states", names) for name, names in parts.items()},
        "action": {name: part("/command", names) for name, names in parts.items()},
        "observations": {"qvel": part("/joint_states", JOINTS, "velocity")},
        "cameras": {name: {"topic": f"/{name}/image"} for name in CAMERAS[:cameras]},
    }


@cache
def _frames(raw):
    """Each frame of the real footage as a message's type, and its bytes after the stamp."""
    store, found = rig.typestore(2), []
    kind = "sensor_msgs/msg/Image" if raw else "sensor_msgs/msg/CompressedImage"
    for path in sorted(FOOTAGE.rglob("*.mp4")):
        with av.open(str(path)) as video:
            for pixels in (frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)):
                shape = {"encoding": "rgb8", "width": 640, "height": 480, "step": 1920}
                fields = shape | {"data": pixels.tobytes()} if raw else {"format": "jpeg", "data": rig.encoded(pixels)}
                found.append(bytes(store.serialize_cdr(rig.build(store, kind, fields), kind))[12:])
    assert found, f"The benchmark needs the videos in {FOOTAGE}."
    return kind, found


def _stamped(time_ns, rest):
    return _CDR + struct.pack("<iI", *divmod(time_ns, rig.SECOND)) + rest


def _joints(times_ns, seed):
    """The last bytes of a JointState are its three arrays, so one serialized message serves as a form."""
    store, zeros = rig.typestore(2), [0] * len(JOINTS)
    fields = {"name": JOINTS, "position": zeros, "velocity": zeros, "effort": zeros}
    form = bytes(store.serialize_cdr(rig.build(store, _JOINT_STATE, fields), _JOINT_STATE))
    array, gap = 8 * len(JOINTS), struct.pack("<II", len(JOINTS), 0)
    head = form[12 : -3 * array - 2 * len(gap)]
    phase = (times_ns[:, None] - rig.MARCH) / rig.SECOND * np.linspace(0.3, 1.5, len(JOINTS)) + seed
    for time_ns, position, velocity in zip(times_ns.tolist(), np.sin(phase), np.cos(phase), strict=True):
        arrays = (position.tobytes(), velocity.tobytes(), (position * 3).tobytes())
        yield time_ns, _stamped(time_ns, head + gap.join(arrays))


@contextmanager
def _recording(path, compression):
    channels, draft = {}, path.with_suffix(".part")
    with draft.open("wb") as file:
        writer = Writer(file, compression=compression)
        writer.start("ros2", "benchmark")
        writer.add_metadata("episode", {"task": "pick", "success": "true"})

        def add(topic, kind, log_ns, data):
            if topic not in channels:
                definition = rig.typestore(2).generate_msgdef(kind, 2)[0].encode()
                channels[topic] = writer.register_channel(
                    topic, "cdr", writer.register_schema(kind, "ros2msg", definition)
                )
            writer.add_message(channels[topic], log_ns, data, log_ns)

        yield add
        writer.finish()
    draft.rename(path)


def _record(path, number, seconds, cameras, joints_hz, raw):
    start_ns, shown = rig.MARCH + number * rig.DAY, count(97 * number)
    kind, frames = _frames(raw) if cameras else ("", [])
    with _recording(path, CompressionType.ZSTD if raw or not cameras else CompressionType.NONE) as add:
        for second in range(seconds):
            sent = []
            for topic, hz in (("/joint_states", joints_hz), ("/command", 50)):
                times = start_ns + second * rig.SECOND + np.arange(hz) * (rig.SECOND // hz)
                sent += [(time + 10**6, topic, _JOINT_STATE, data) for time, data in _joints(times, number)]
            for step in range(FPS):
                time, frame = start_ns + second * rig.SECOND + step * rig.SECOND // FPS + 10**6, next(shown)
                for index, camera in enumerate(CAMERAS[:cameras]):
                    data = _stamped(time, frames[(frame + 350 * index) % len(frames)])
                    sent.append((time + 30 * 10**6, f"/{camera}/image", kind, data))
            for log_ns, topic, each_kind, data in sorted(sent, key=lambda each: each[0]):
                add(topic, each_kind, log_ns, data)


def captures(folder, number=12, seconds=15, cameras=2, joints_hz=100, raw=False):
    """640x480 cameras at 30 fps, as JPEG at quality 90 or as rgb8; seven joints, and commands at 50 Hz."""
    folder /= f"{number}x{seconds}s-{cameras}{'rgb' if raw else 'jpeg'}-{joints_hz}hz"
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(number):
        if not (path := folder / f"{index:02d}.mcap").exists():
            _record(path, index, seconds, cameras, joints_hz, raw)
    _frames.cache_clear()
    return folder
