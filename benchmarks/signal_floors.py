"""The least that reading each input takes: hash its files, and take its values with the bare library."""

import hashlib
import json
import sqlite3
import struct
from collections import defaultdict
from contextlib import closing

import h5py
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import zarr
from google.protobuf import descriptor_pb2, message_factory, text_format
from mcap.reader import make_reader
from rosbags.rosbag1 import Reader as BagReader

import rig
from signal_inputs import ARRAYS, JOINT_STATE, PLAN, TF, protobuf_joints

# tf.train.Example, whose map of features is a list of pairs on the wire.
_EXAMPLE = """name: "example.proto" syntax: "proto3"
message_type { name: "Floats" field { name: "value" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED } }
message_type { name: "Feature" field { name: "floats" number: 2 type_name: "Floats" } }
message_type { name: "Pair"
  field { name: "key" number: 1 type: TYPE_STRING } field { name: "value" number: 2 type_name: "Feature" } }
message_type { name: "Features" field { name: "pairs" number: 1 type_name: "Pair" label: LABEL_REPEATED } }
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }"""


def _ros_row(message, kind):
    if kind == TF:
        poses = [(link.transform.translation, link.transform.rotation) for link in message.transforms]
        return [(at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w) for at, turn in poses]
    if kind == PLAN:
        return [point.positions for point in message.points]
    return message.position, message.velocity


def _mcap_rows(path):
    store, (joints, _) = rig.typestore(2), protobuf_joints()
    with path.open("rb") as file:
        for schema, channel, message in make_reader(file).iter_messages(log_time_order=False):
            if channel.message_encoding == "json":
                fields = json.loads(message.data)
                row = fields["position"], fields["velocity"]
            elif channel.message_encoding == "protobuf":
                decoded = joints.FromString(message.data)
                row = decoded.position[:], decoded.velocity[:]
            else:
                row = _ros_row(store.deserialize_cdr(message.data, schema.name), schema.name)
            yield channel.topic, row


def _bag_rows(path):
    store = rig.typestore(1)
    with BagReader(path) as bag:
        for connection, _, data in bag.messages():
            yield connection.topic, _ros_row(store.deserialize_ros1(data, JOINT_STATE), JOINT_STATE)


def _db3_rows(path):
    store = rig.typestore(2)
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as db:
        for topic, data in db.execute("SELECT topic_id, data FROM messages"):
            yield topic, _ros_row(store.deserialize_cdr(data, JOINT_STATE), JOINT_STATE)


def _by_topic(rows):
    topics = defaultdict(list)
    for topic, row in rows:
        topics[topic].append(row)
    return [np.array(values) for values in topics.values()]


def _hdf5(path):
    with h5py.File(path) as file:
        return [file[name][:] for name in ARRAYS.values()]


def _parquet(path):
    return [column.to_numpy() for column in pq.read_table(path, use_threads=False).flatten().columns]


def _tfrecord(path):
    example = message_factory.GetMessages([text_format.Parse(_EXAMPLE, descriptor_pb2.FileDescriptorProto())])[
        "Example"
    ]
    arrays = []
    with path.open("rb") as file:
        while head := file.read(12):
            pairs = example.FromString(file.read(struct.unpack_from("<Q", head)[0] + 4)[:-4]).features.pairs
            arrays += [np.array(pair.value.floats.value[:], np.float32) for pair in pairs]
    return arrays


_READERS = {
    "*.mcap": lambda path: _by_topic(_mcap_rows(path)),
    "*.bag": lambda path: _by_topic(_bag_rows(path)),
    "*.db3": lambda path: _by_topic(_db3_rows(path)),
    "*.hdf5": _hdf5,
    "*.zarr": lambda path: [zarr.open_array(path / "data" / name, mode="r")[:] for name in ARRAYS],
    "*.csv": lambda path: [pl.read_csv(path).to_numpy()],
    "*.parquet": _parquet,
    "set/data/*/*.parquet": _parquet,
    "set/**/*.tfrecord-*": _tfrecord,
}


def read(folder):
    """Returns how many values it read."""
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha256")
    arrays = (array for pattern, reader in _READERS.items() for path in folder.glob(pattern) for array in reader(path))
    return sum(array.size for array in arrays)
