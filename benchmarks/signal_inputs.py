"""One arm's numbers in each container, encoding and layout, with the profile that reads them."""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import polars as pl
import zarr
from google.protobuf import descriptor_pb2, message_factory, text_format, timestamp_pb2
from mcap.writer import CompressionType, Writer
from rosbags.rosbag1 import Writer as BagWriter

import rig
import workloads
from containers import TABLES
from lab import Lab
from workloads import JOINTS

JOINT_STATE, TF, PLAN = "sensor_msgs/msg/JointState", "tf2_msgs/msg/TFMessage", "trajectory_msgs/msg/JointTrajectory"
LINKS = ["base", *(f"link_{number}" for number in range(1, 7))]
ARRAYS = {"state": "observations/qpos", "observations": "observations/qvel", "action": "action"}
ROWS_FPS = 50

_PROTO = """name: "arm.proto" package: "lab" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Joints"
  field { name: "timestamp" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "name" number: 2 type: TYPE_STRING label: LABEL_REPEATED }
  field { name: "position" number: 3 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "velocity" number: 4 type: TYPE_DOUBLE label: LABEL_REPEATED } }"""


class Take(NamedTuple):
    """One capture of an arm that swings each joint at its own pace."""

    number: int
    seconds: int
    hz: int

    def positions(self, seconds):
        return np.sin(np.multiply.outer(seconds, np.linspace(0.3, 1.5, len(JOINTS))) + self.number)

    def samples(self, hz, lead_s=0.0):
        """Each sample's time, positions and velocities."""
        seconds = np.arange(self.seconds * hz) / hz
        times_ns = rig.MARCH + self.number * rig.DAY + np.rint(seconds * rig.SECOND).astype(int)
        now, soon = self.positions(seconds + lead_s), self.positions(seconds + lead_s + 1e-4)
        return zip(times_ns.tolist(), now, (soon - now) / 1e-4, strict=True)

    def arrays(self):
        seconds = np.arange(self.seconds * self.hz) / ROWS_FPS
        now, soon = self.positions(seconds), self.positions(seconds + 0.05)
        return {
            "state": now.astype("f4"),
            "observations": (20 * (soon - now)).astype("f4"),
            "action": soon.astype("f4"),
        }


@cache
def protobuf_joints():
    """The message's class and its schema."""
    files = [
        descriptor_pb2.FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb),
        text_format.Parse(_PROTO, descriptor_pb2.FileDescriptorProto()),
    ]
    schema = descriptor_pb2.FileDescriptorSet(file=files).SerializeToString()
    return message_factory.GetMessages(files)["lab.Joints"], schema


def _serialized(encoding, kind, time_ns, fields):
    seconds, nanoseconds = divmod(time_ns, rig.SECOND)
    if encoding == "json":
        return json.dumps({"timestamp": {"sec": seconds, "nsec": nanoseconds}} | fields).encode()
    if encoding == "protobuf":
        return protobuf_joints()[0](timestamp={"seconds": seconds, "nanos": nanoseconds}, **fields).SerializeToString()
    store = rig.typestore(1 if encoding == "ros1" else 2)
    message = rig.build(store, kind, {"header": {"stamp": time_ns}} | fields)
    return bytes((store.serialize_ros1 if encoding == "ros1" else store.serialize_cdr)(message, kind))


def _joint_states(take, topic, hz, lead_s=0.0):
    for time_ns, position, velocity in take.samples(hz, lead_s):
        yield (
            time_ns,
            topic,
            JOINT_STATE,
            {"name": JOINTS, "position": position.tolist(), "velocity": velocity.tolist()},
        )


def _transforms(take):
    """As robot_state_publisher sends them: all links in one message, at a fifth of the joints' rate."""
    for time_ns, position, _ in take.samples(take.hz // 5):
        turns = [{"z": np.sin(angle / 2), "w": np.cos(angle / 2)} for angle in position]
        transforms = [
            {
                "header": {"stamp": time_ns, "frame_id": parent},
                "child_frame_id": child,
                "transform": {"translation": {"x": 0.1}, "rotation": turn},
            }
            for parent, child, turn in zip(LINKS, LINKS[1:], turns, strict=False)
        ]
        yield time_ns, "/tf", TF, {"transforms": transforms}


def _plans(take):
    """Ten plans a second, each of the next five setpoints."""
    for number, (time_ns, _, _) in enumerate(take.samples(10)):
        points = [
            {"positions": take.positions(number / 10 + due / 20 + 0.05), "time_from_start": due * rig.SECOND // 20}
            for due in range(1, 6)
        ]
        yield time_ns, "/command", PLAN, {"joint_names": JOINTS, "points": points}


@cache
def _messages(take, encoding, more=""):
    """Each message's log time, topic, type and bytes."""
    sent = [*_joint_states(take, "/joint_states", take.hz)]
    sent += _plans(take) if more == "plans" else _joint_states(take, "/command", 50, lead_s=0.05)
    sent += _transforms(take) if more == "tf" else ()
    return sorted((ns + 10**6, topic, kind, _serialized(encoding, kind, ns, rest)) for ns, topic, kind, rest in sent)


def _schema(encoding, kind):
    if encoding == "json":
        return "Joints", "jsonschema", b"{}"
    if encoding == "protobuf":
        return "lab.Joints", "protobuf", protobuf_joints()[1]
    return kind, "ros2msg", rig.typestore(2).generate_msgdef(kind, 2)[0].encode()


def _mcap(path, take, compression="zstd", encoding="cdr", more=""):
    with path.with_suffix(".mcap").open("wb") as file:
        writer, channels = Writer(file, compression=CompressionType[compression.upper()]), {}
        writer.start()
        for log_ns, topic, kind, data in _messages(take, encoding, more):
            if topic not in channels:
                schema = writer.register_schema(*_schema(encoding, kind))
                channels[topic] = writer.register_channel(topic, encoding, schema)
            writer.add_message(channels[topic], log_ns, data, log_ns)
        writer.finish()


def _bag(path, take):
    with BagWriter(path.with_suffix(".bag")) as bag:
        topics = ("/joint_states", "/command")
        connections = {topic: bag.add_connection(topic, JOINT_STATE, typestore=rig.typestore(1)) for topic in topics}
        for log_ns, topic, _, data in _messages(take, "ros1"):
            bag.write(connections[topic], log_ns, data)


def _db3(path, take):
    topics = {"/joint_states": 1, "/command": 2}
    with closing(sqlite3.connect(path.with_suffix(".db3"))) as db, db:
        db.executescript(TABLES)
        db.executemany(f"INSERT INTO topics VALUES (?2, ?1, '{JOINT_STATE}', 'cdr')", topics.items())
        rows = ((topics[topic], log_ns, data) for log_ns, topic, _, data in _messages(take, "cdr", ""))
        db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)


def _hdf5(path, take):
    with h5py.File(path.with_suffix(".hdf5"), "w") as file:
        file.update({ARRAYS[group]: values for group, values in take.arrays().items()})


def _zarr(path, take):
    group = zarr.open_group(path.with_suffix(".zarr"), mode="w", zarr_format=2)
    for name, values in take.arrays().items():
        group.create_array(f"data/{name}", data=values, chunks=(4096, len(JOINTS)))
    group.create_array("meta/episode_ends", data=np.array([len(values)]))


def _table(path, take, suffix):
    columns = {f"{name}_{n}": column for name, values in take.arrays().items() for n, column in enumerate(values.T)}
    table = pl.DataFrame({"time": np.arange(take.seconds * take.hz) / ROWS_FPS} | columns)
    (table.write_csv if suffix == ".csv" else table.write_parquet)(path.with_suffix(suffix))


def _each(write, **options):
    def write_all(folder, takes):
        for take in takes:
            write(folder / f"episode_{take.number}", take, **options)

    return write_all


def _exported(format_name, folder, takes):
    with tempfile.TemporaryDirectory() as root:
        lab = Lab(Path(root), _of_arrays(*ARRAYS.values()), [format_name], settle_s=0)
        _each(_hdf5)(lab.source, takes)
        lab.stages()
        shutil.copytree(lab.latest() / format_name, folder / "set")


def _of_arrays(*topics):
    mappings = (
        {name: {"topic": topic, "field": "data"}} for name, topic in zip(("arm", "qvel", "arm"), topics, strict=True)
    )
    return {"fps": ROWS_FPS, **dict(zip(ARRAYS, mappings, strict=True))}


def write_urdf(path):
    joints = "".join(
        f'<link name="{child}"/><joint name="{joint}" type="continuous"><parent link="{parent}"/>'
        f'<child link="{child}"/><origin xyz="0.1 0 0"/><axis xyz="0 0 1"/></joint>'
        for joint, parent, child in zip(JOINTS, LINKS, LINKS[1:], strict=False)
    )
    path.write_text(f'<robot name="arm"><link name="base"/>{joints}</robot>')


_ARM, _ENDS = workloads.profile(0), {"parent": LINKS[0], "child": LINKS[-1]}
_PLANNED = {name: part | {"field": "positions"} for name, part in _ARM["action"].items()}

# By name: what writes the captures into a folder, and their profile.
INPUTS = {
    "MCAP, zstd": (_each(_mcap), _ARM),
    "MCAP, lz4": (_each(_mcap, compression="lz4"), _ARM),
    "MCAP, plain": (_each(_mcap, compression="none"), _ARM),
    "ROS 1 bag": (_each(_bag), _ARM),
    "rosbag2 SQLite": (_each(_db3), _ARM),
    "JSON": (_each(_mcap, encoding="json"), _ARM),
    "protobuf": (_each(_mcap, encoding="protobuf"), _ARM),
    "tf poses": (_each(_mcap, more="tf"), _ARM | {"observations": {"tool": {"tf": _ENDS}}}),
    "URDF poses": (_each(_mcap), _ARM | {"observations": {"tool": {"urdf": "arm.urdf", **_ENDS}}}),
    "JointTrajectory": (_each(_mcap, more="plans"), _ARM | {"action": _PLANNED}),
    "HDF5": (_each(_hdf5), _of_arrays(*ARRAYS.values())),
    "Zarr": (_each(_zarr), _of_arrays(*ARRAYS)),
    "CSV": (_each(_table, suffix=".csv"), _of_arrays(*ARRAYS)),
    "Parquet": (_each(_table, suffix=".parquet"), _of_arrays(*ARRAYS)),
    "LeRobot": (partial(_exported, "lerobot"), _of_arrays("observation.state", "observation.qvel", "action")),
    "RLDS": (partial(_exported, "rlds"), _of_arrays("observation/state", "observation/qvel", "action")),
}


def captures(kept, name, number, seconds, hz):
    """Their folder. They are made once, and kept."""
    folder = kept / f"{''.join(filter(str.isalnum, name))}-{number}x{seconds}s-{hz}hz"
    if not folder.exists():
        shutil.rmtree(draft := folder.with_name("draft"), ignore_errors=True)
        draft.mkdir(parents=True)
        INPUTS[name][0](draft, [Take(index, seconds, hz) for index in range(number)])
        draft.rename(folder)
    return folder
