"""Messages of every encoding look alike once decoded, and none can ask for more than the limits."""

import json
import math
import struct

import numpy as np
import pytest
import zstandard
from google.protobuf import descriptor_pb2, message_factory, text_format, timestamp_pb2
from rosbags.typesys import Stores, get_typestore

import rig
from bagmill.errors import CaptureError
from bagmill.overview.capture import take_overview
from bagmill.project.profile import Profile
from bagmill.readers import limits
from bagmill.readers.captures import read_capture
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.choice import MalformedMessageError, decoder
from containers import read, write_mcap

CDR = b"\0\1\0\0"
RULE = "=" * 80
PROTO = """name: "arm.proto" package: "lab" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "Arm"
  field { name: "timestamp" number: 1 type: TYPE_MESSAGE type_name: ".google.protobuf.Timestamp" }
  field { name: "names" number: 2 type: TYPE_STRING label: LABEL_REPEATED }
  field { name: "position" number: 3 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "data" number: 4 type: TYPE_BYTES }
  field { name: "force" number: 5 type: TYPE_FLOAT }
  field { name: "next" number: 6 type: TYPE_MESSAGE type_name: ".lab.Arm" } }"""


def decode(data, kind="lab/msg/A", schema="", encoding="cdr", schema_encoding="ros2msg"):
    schema = schema.encode() if isinstance(schema, str) else schema
    return decoder(Channel("/a", kind, encoding, schema_encoding, schema))(memoryview(data))


def from_json(value, schema=None, kind="A"):
    return decode(json.dumps(value).encode(), kind, json.dumps(schema or {}), "json", "jsonschema")


def protobuf_arm():
    own = text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto())
    google = descriptor_pb2.FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb)
    schema = descriptor_pb2.FileDescriptorSet(file=[own]).SerializeToString()
    return message_factory.GetMessages([google, own])["lab.Arm"], schema


def test_protobuf_looks_like_ros():
    arm, schema = protobuf_arm()
    sent = arm(timestamp={"seconds": 3, "nanos": 4}, names=["a", "b"], position=[1, 2], data=b"xy")
    found = decode(sent.SerializeToString(), "lab.Arm", schema, "protobuf", "protobuf")
    assert (found.__msgtype__, found.timestamp.sec, found.timestamp.nanosec) == ("lab.Arm", 3, 4)
    assert (found.names, found.position.tolist(), found.force, found.next) == (["a", "b"], [1, 2], 0, None)
    assert (found.data.dtype, found.data.tobytes()) == (np.uint8, b"xy")
    with pytest.raises(MalformedMessageError):
        decode(b"\xff\xff", "lab.Arm", schema, "protobuf", "protobuf")


def test_json_looks_like_ros():
    blob = {"type": "string", "contentEncoding": "base64"}
    schema = {"properties": {"n": {"type": "integer"}, "blob": {"$ref": "#/$defs/blob"}}, "$defs": {"blob": blob}}
    sent = {"stamp": {"sec": 3, "nsec": 4}, "n": 2, "x": 1, "gone": None, "q": [1, None], "blob": "eHk=", "s": ["a"]}
    found = from_json(sent | {"points": [{"x": 1}], "__msgtype__": 5}, schema)
    assert (found.__msgtype__, found.stamp.sec, found.stamp.nanosec, found.s) == ("A", 3, 4, ["a"])
    assert (type(found.n), type(found.x), found.points[0].x, found.blob.tobytes()) == (int, float, 1, b"xy")
    assert math.isnan(found.gone)
    np.testing.assert_equal(found.q, [1, np.nan])
    picture = from_json({"data": "eHk=", "width": 2}, kind="foxglove.RawImage")
    assert (picture.data.tobytes(), type(picture.width)) == (b"xy", int)


def test_idl_definitions_come_in_any_order():
    inner = "module lab { module msg { struct B { double x; }; }; };"
    outer = '#include "lab/msg/B.idl"\nmodule lab { module msg { struct A { lab::msg::B b; sequence<float> f; }; }; };'
    schema = f"{RULE}\nIDL: lab/msg/B\n{inner}\n{RULE}\nIDL: lab/msg/A\n{outer}\n"
    found = decode(CDR + struct.pack("<dIf", 1.5, 1, 2), schema=schema, schema_encoding="ros2idl")
    assert (found.b.x, found.f.tolist()) == (1.5, [2])


@pytest.mark.parametrize("distribution", [Stores.ROS2_FOXY, Stores.ROS2_JAZZY])
def test_a_standard_type_that_changed_decodes_from_either_side(distribution):
    store, kind = get_typestore(distribution), "sensor_msgs/msg/Range"
    found = decode(store.serialize_cdr(rig.build(store, kind, {"range": 2.5}), kind), kind)
    assert (found.range, hasattr(found, "variance")) == (2.5, distribution == Stores.ROS2_JAZZY)


def test_supplied_definitions_mend_a_stub_and_travel_with_the_channel(tmp_path):
    data = CDR + struct.pack("<iIdd", 3, 4, 1.5, 2.5)
    path = write_mcap(tmp_path / "a.mcap", [(Channel("/a", "lab/msg/A", "cdr", "ros2msg", b"int32 x"), data)])
    definitions = {"lab/msg/A": "builtin_interfaces/Time t\nuint8 slow=1\nB[2] b # two", "lab/msg/B": "float64 x 0.5"}
    [channel] = read(path, definitions=definitions)[1].channels
    assert [each.x for each in decoder(channel)(memoryview(data)).b] == [1.5, 2.5]


def test_a_folder_of_definitions_need_not_be_named_for_its_package(tmp_path):
    kinds = ("lab/msg/Point", "geometry_msgs/msg/Point")
    channels = [
        (Channel(f"/{n}", kind, "cdr", "", b""), CDR + struct.pack("<3d", 1, 2, 3)) for n, kind in enumerate(kinds)
    ]
    definitions = {"copied/msg/Point": "Part[3] parts", "copied/msg/Part": "float64 size"}
    found = read(write_mcap(tmp_path / "a.mcap", channels), definitions=definitions)[1].channels
    ours, standard = (decoder(each)(memoryview(channels[0][1])) for each in found)
    assert ([each.size for each in ours.parts], standard.z) == ([1, 2, 3], 3)


def test_an_encoding_that_is_not_read_says_which_are():
    with pytest.raises(CaptureError, match=r"holds flatbuffer messages.*protobuf and JSON"):
        decode(b"", encoding="flatbuffer")


@pytest.mark.parametrize("field", ["float64[] a", "string[] a", "geometry_msgs/Point[] a", "std_msgs/Empty[] a"])
@pytest.mark.parametrize("encoding", ["cdr", "ros1"])
@pytest.mark.parametrize("count", [2**31 - 1, 2**32 - 1])
def test_a_huge_count_in_a_tiny_message_is_refused(field, encoding, count):
    with pytest.raises((MalformedMessageError, CaptureError)):
        decode(CDR * (encoding == "cdr") + struct.pack("<I", count), schema=field, encoding=encoding)


def chain(levels, line):
    return "\n".join(f"{line.format(n + 1)}\n{RULE}\nMSG: lab/T{n + 1}" for n in range(levels)) + "\nuint8 x"


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ("A again", "nested deeper"),
        (chain(40, "T{} a"), "nested deeper"),
        (chain(30, "T{0} a\nT{0} b"), "20,000 fields"),
        ("string[4000000000] a", "20,000 fields"),
        ("#" * (2 << 20), "limit of 1 MiB"),
    ],
    ids=range(5),
)
def test_a_type_past_a_limit_is_refused(schema, said):
    with pytest.raises(CaptureError, match=said):
        decode(CDR, schema=schema)


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deep_json_is_refused(depth):
    with pytest.raises(CaptureError, match="nested deeper"):
        decode(b"[" * depth + b"]" * depth, encoding="json")


def test_a_message_that_unpacks_or_decodes_to_too_much_is_refused(monkeypatch):
    with pytest.raises(CaptureError, match="4,000,000 objects"):
        decode(CDR + struct.pack("<I", 5_000_000) + bytes(5_000_000), schema="std_msgs/UInt8[] a")
    monkeypatch.setattr(limits, "MAX_MESSAGE", 1 << 20)
    packer = zstandard.ZstdCompressor().compressobj()
    with pytest.raises(CaptureError, match="over the limit of 1 MiB"):
        decode(packer.compress(bytes(16 << 20)) + packer.flush(), schema="uint8[] a")


@pytest.mark.parametrize(("encoding", "byte"), [("cdr", 200), ("ros1", -56)])
def test_a_byte_is_signed_only_in_ros_1_and_a_char_never(encoding, byte):
    data = CDR * (encoding == "cdr") + b"\xc8" * 4 + struct.pack("<I", 1) + b"\xc8"
    found = decode(data, schema="byte a\nchar b\nchar[2] c\nbyte[] d", encoding=encoding)
    assert [found.a, found.b, *found.c, *found.d] == [byte, 200, 200, 200, byte]


@pytest.mark.parametrize(
    ("schema_encoding", "schema", "head", "said"),
    [
        ("ros2msg", "wstring<=4[] a", CDR, "has a wstring"),
        ("ros2idl", "module lab { module msg { struct A { wchar a; }; }; };", CDR, "has a wchar"),
        ("omgidl", "struct A { double a; };", CDR, "defined in `omgidl`"),
        ("ros2msg", "float64 a", b"\0\7\0\0", "XCDR2"),
    ],
)
def test_what_is_not_decoded_is_named_and_matters_only_if_it_is_read(tmp_path, schema_encoding, schema, head, said):
    odd = Channel("/odd", "lab/msg/A", "cdr", schema_encoding, schema.encode())
    plain = Channel("/plain", "std_msgs/msg/Float64", "cdr", "ros2msg", b"float64 data")
    path = write_mcap(tmp_path / "a.mcap", [(odd, head + bytes(8)), (plain, CDR + struct.pack("<d", 2))])
    signals = read_capture([path], Profile(fps=30, state={"a": {"topic": "/plain"}})).signals
    assert signals["state.a"].tracks[0].values.tolist() == [[2]]
    with pytest.raises(CaptureError, match=said):
        read_capture([path], Profile(fps=30, state={"a": {"topic": "/odd"}}))
    assert said in take_overview([path]).topics[0].problem
