"""Every recording from other people's tools, against a reading that shares no code with bagmill's containers."""

import base64
import io
import json
import sqlite3
import struct
from contextlib import closing, suppress
from dataclasses import is_dataclass

import numpy as np
import pytest
import zstandard
from google.protobuf import descriptor_pb2, message_factory
from mcap.exceptions import EndOfFile
from mcap.reader import NonSeekingReader
from rosbags.highlevel import AnyReader
from rosbags.rosbag1 import Reader
from rosbags.typesys import Stores, get_typestore

from bagmill.errors import CaptureError
from bagmill.readers.discovery.folders import list_source
from bagmill.readers.messages.decoders.choice import decoder
from bagmill.readers.messages.recording import Recording
from containers import read

COUNTS = {
    "all-types/db3": 188,
    "all-types/mcap": 188,
    "camera-codecs-ros1/compressed.bag": 4,
    "camera-codecs-ros1/compressedDepth.bag": 1,
    "camera-codecs-ros1/raw.bag": 4,
    "cut-off-files/test_sample.bag": 14,
    "cut-off-files/test_sample.mcap": 14,
    "cut-off-files/test_sample_truncated.mcap": 14,
    "cut-off-files/test_truncated.bag": 3,
    "cut-off-files/test_unindexed.bag": 14,
    "defs-db3": 20,
    "foxglove-json-mcap/custom-camera-model.mcap": 30,
    "foxglove-protobuf-mcap/demo.mcap": 330,
    "h264-mcap/video_h264.mcap": 20,
    "mobile-arm-sim-mcap": 6578,
    "neato-cmdvel-db3": 5670,
    "old-format-db3": 4695,
    "pr2-joints-ros1/joint_states_indexed.bag": 1598,
    "reem-wave-ros1/wave.bag": 521,
    "rgb8-zstd-mcap": 2,
    "sensor-msgs-mcap/rosbag2_2025_09_10-13_03_56_0.mcap": 194,
    "split-db3": 6074,
    "split-mcap": 6074,
    "turtlesim-lz4-ros1/example-bz2.bag": 8647,
    "turtlesim-lz4-ros1/example-lz4.bag": 8647,
    "unsorted-chunks-ros1/example-unsorted-chunks.bag": 3,
    "unsorted-chunks-ros1/no-messages.bag": 0,
    "wx200-diag-ros1/waist_diagnostics.bag": 11621,
    "wx250-puppet-ros1/duck_dunk.bag": 2388,
    "zstd-file/db3": 6,
    "zstd-file/mcap": 6,
    "zstd-message-db3": 1127,
}
CUT_BAGS = ("cut-off-files/test_truncated.bag", "cut-off-files/test_unindexed.bag")
INCOMPLETE = (*CUT_BAGS, "cut-off-files/test_sample_truncated.mcap", "rgb8-zstd-mcap")


@pytest.fixture(scope="module")
def captures(recordings):
    return {found.name: found.files for found in list_source(recordings).captures}


def unpacked(data):
    is_packed = data[:4] == b"\x28\xb5\x2f\xfd"
    return zstandard.ZstdDecompressor().stream_reader(data).read() if is_packed else data


def theirs(path, tmp_path):
    if path.suffix == ".bag":
        with Reader(path) as reader:
            for connection, time, data in reader.messages():
                yield connection.topic, time, data
    elif ".db3" in path.suffixes:
        (copy := tmp_path / path.name).write_bytes(unpacked(path.read_bytes()))
        with closing(sqlite3.connect(copy)) as db:
            yield from db.execute("SELECT name, timestamp, data FROM messages JOIN topics ON topics.id = topic_id")
    elif ".mcap" in path.suffixes:
        with suppress(EndOfFile, struct.error):
            reader = NonSeekingReader(io.BytesIO(unpacked(path.read_bytes())))
            for _, channel, message in reader.iter_messages(log_time_order=False):
                yield channel.topic, message.log_time, message.data


def unindexed(content, topics):
    """No library reads a bag without its index, so this follows the format's description, for plain chunks."""
    file = io.BytesIO(content)
    while len(length := file.read(4)) == 4:
        raw, header = io.BytesIO(file.read(int.from_bytes(length, "little"))), {}
        size = int.from_bytes(length := file.read(4), "little")
        if len(length) < 4:
            return
        while field := raw.read(int.from_bytes(raw.read(4), "little")):
            header.update([field.split(b"=", 1)])
        data = file.read(size)
        if header[b"op"] == b"\5":
            yield from unindexed(data, topics)
        elif header[b"op"] == b"\7":
            topics[header[b"conn"]] = header[b"topic"].decode()
        elif header[b"op"] == b"\2" and len(data) == size:
            seconds, nanoseconds = np.frombuffer(header[b"time"], "<u4").tolist()
            yield topics[header[b"conn"]], seconds * 10**9 + nanoseconds, data


def decoded(files, topic=None, definitions=None):
    with Recording(files, definitions) as recording:
        messages = recording.messages(lambda channel: topic in (None, channel.topic))
        return [(each, decoder(each.channel)(each.data)) for each in messages]


def plain(value):
    if is_dataclass(value):
        return {name: plain(each) for name, each in vars(value).items() if not name.isupper()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)


def test_every_recording_is_listed_once(captures):
    sets = ("lerobot-", "rlds-", "openarm-episodes")
    assert {name for name in captures if not name.startswith(sets)} == COUNTS.keys()


@pytest.mark.parametrize("name", COUNTS)
def test_its_messages_are_those_of_an_independent_reading(captures, name, tmp_path):
    messages, recording = read(*captures[name])
    assert len(messages) == COUNTS[name]
    if name in CUT_BAGS:
        assert messages == list(unindexed(captures[name][0].read_bytes()[13:], {}))
    else:
        assert sorted(messages) == sorted(each for path in captures[name] for each in theirs(path, tmp_path))
    with recording:
        assert bool(recording.damage) == (name in INCOMPLETE) != recording.was_closed()


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in COUNTS
        if not name.startswith(("foxglove", "cut", "pr2", "neato", "defs", "rgb8", "zstd", "h264"))
    ],
)
def test_its_values_are_those_that_rosbags_decodes(recordings, captures, name):
    with Recording(captures[name]) as recording:
        ours = {(each.channel.topic, each.log_ns, bytes(each.data)): each.channel for each in recording.messages()}
    with AnyReader([recordings / name], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        for connection, time, data in list(reader.messages())[:: 1 + COUNTS[name] // 200]:
            decode = decoder(ours[connection.topic, time, bytes(data)])
            assert plain(decode(memoryview(data))) == plain(reader.deserialize(data, connection.msgtype))


@pytest.mark.parametrize("name", ["defs-db3", "rgb8-zstd-mcap", "zstd-file/db3", "zstd-file/mcap", "zstd-message-db3"])
def test_stubs_and_compressed_messages_decode_as_the_standard_types(captures, name):
    store = get_typestore(Stores.ROS2_HUMBLE)
    for message, value in decoded(captures[name]):
        assert plain(value) == plain(store.deserialize_cdr(unpacked(bytes(message.data)), value.__msgtype__))


def test_a_bag_with_the_header_of_2010_decodes(captures):
    store = get_typestore(Stores.ROS1_NOETIC)
    for message, value in decoded(captures["pr2-joints-ros1/joint_states_indexed.bag"])[::50]:
        assert plain(value) == plain(store.deserialize_ros1(message.data, "sensor_msgs/msg/JointState"))


def test_a_custom_type_matters_only_when_asked_for_and_can_be_supplied(captures):
    files = captures["neato-cmdvel-db3"]
    assert len(decoded(files, "/odom")) == 324
    with pytest.raises(CaptureError, match=r"neato2_interfaces/msg/Accel.*`messages: \[folders of .msg\]`"):
        decoded(files, "/accel")
    message, value = decoded(files, "/accel", {"neato2_interfaces/msg/Accel": "float32 x\nfloat32 y\nfloat32 z"})[9]
    assert [value.x, value.y, value.z] == np.frombuffer(message.data, "<f4", 3, 4).tolist()


def test_protobuf_and_json_in_one_file_decode_as_their_libraries_do(captures):
    files = captures["foxglove-protobuf-mcap/demo.mcap"]
    message, value = decoded(files, "/camera/front/image")[3]
    descriptors = descriptor_pb2.FileDescriptorSet.FromString(message.channel.schema).file
    expected = message_factory.GetMessages(descriptors)[message.channel.type].FromString(bytes(message.data))
    assert (value.format, value.data.tobytes()) == (expected.format, expected.data)
    for message, value in decoded(files, "/imu/front"):
        assert value.linear_acceleration.x == json.loads(bytes(message.data))["linear_acceleration"]["x"]


def test_json_pictures_are_bytes_with_a_time(captures):
    for message, value in decoded(captures["foxglove-json-mcap/custom-camera-model.mcap"], "/image/compressed"):
        expected = json.loads(bytes(message.data))
        assert value.data.tobytes() == base64.b64decode(expected["data"])
        assert {"sec": value.timestamp.sec, "nsec": value.timestamp.nanosec} == expected["timestamp"]
