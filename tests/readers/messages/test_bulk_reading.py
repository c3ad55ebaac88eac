"""Dense topics are read many messages at a time, and must give what was sent, whatever comes between."""

import json

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format, timestamp_pb2

import containers
import rig
from bagmill import spool
from bagmill.project.profile import Profile
from bagmill.readers.captures import read_capture
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.json_decoding import JsonDecoder
from bagmill.readers.messages.decoders.protobuf_decoding import ProtobufDecoder
from bagmill.readers.messages.decoders.ros_decoding import RosDecoder
from messages import about_z, tf, transform

COUNT = 3000
JOINTS = "sensor_msgs/msg/JointState"


@pytest.fixture
def decoded(monkeypatch):
    sizes = []
    for kind in (RosDecoder, JsonDecoder, ProtobufDecoder):
        monkeypatch.setattr(kind, "__call__", lambda *given, decode=kind.__call__: sizes.append(1) or decode(*given))
    return sizes


def sent(number, topic, kind, fields):
    time_ns = rig.MARCH + number * 10**6
    return rig.Sent(topic, kind, time_ns + 500, {"header": {"stamp": time_ns}} | fields)


def track(path, **source):
    [found] = read_capture([path], Profile(fps=30, state={"part": source})).signals["state.part"].tracks
    assert np.all(np.diff(found.order) > 0)
    return found


@pytest.mark.parametrize("name", ["a.mcap", "a.bag", "a.db3"])
def test_joints_are_matched_by_name_in_bulk_too(tmp_path, decoded, name):
    random, messages, truth = np.random.default_rng(0), [], []
    for number in range(COUNT):
        # Two orders of the same length, another node's joints, and now and then something odd.
        names = [["j1", "j2", "j3"], ["j3", "j1", "j2"], ["k1", "k2", "k3"]][random.integers(3)]
        values = dict(zip(names, random.normal(size=3), strict=True))
        fields = {"name": names, "position": list(values.values())[: 2 if number % 701 == 700 else 3]}
        fields["velocity"] = [1.0] * (number % 997 == 0)
        messages.append(sent(number, "/joints", JOINTS, fields))
        truth += [(number, values["j2"], values["j1"])] if "j1" in names and number % 701 != 700 else []
    path = containers.write_part(tmp_path / name, messages)
    found, truth = track(path, topic="/joints", field="position", names=["j2", "j1"]), np.array(truth)
    assert np.array_equal(found.values[:, np.argsort(found.columns)], truth[:, 1:])
    assert np.array_equal(found.stamp_ns, rig.MARCH + truth[:, 0].astype(int) * 10**6)
    assert np.array_equal(found.log_ns, found.stamp_ns + 500)
    assert len(decoded) < COUNT / 3


def pose(number):
    position, orientation = {"x": number, "y": -1.5, "z": 0.25}, {"x": 0.6, "w": 0.8}
    return {"child_frame_id": "odd", "pose": {"pose": {"position": position, "orientation": orientation}}}


@pytest.mark.parametrize("ros", [1, 2])
@pytest.mark.parametrize(
    ("kind", "field", "fields", "expected"),
    [
        ("nav_msgs/msg/Odometry", "pose.pose", pose, lambda n: [n, -1.5, 0.25, 0.6, 0, 0, 0.8]),
        ("sensor_msgs/msg/Joy", "axes[1:]", lambda n: {"axes": [7, n, -n]}, lambda n: [n, -n]),
        ("sensor_msgs/msg/Joy", "buttons[0]", lambda n: {"axes": [1], "buttons": [-n]}, lambda n: [-n]),
        ("vendor/msg/Status", "contact", lambda n: {"mode": n, "contact": n % 3 == 0}, lambda n: [n % 3 == 0]),
        ("vendor/msg/SingleCommand", "cmd", lambda n: {"name": "waist", "cmd": n / 4}, lambda n: [n / 4]),
    ],
)
def test_any_field_is_read_in_bulk(tmp_path, decoded, ros, kind, field, fields, expected):
    messages = [sent(number, "/it", kind, fields(number)) for number in range(1200)]
    path = rig.write(tmp_path / "a.mcap", messages, ros=ros, chunk_size=200 * len(containers.payload(messages[0])))
    assert track(path, topic="/it", field=field).values.tolist() == [expected(n) for n in range(1200)]
    assert len(decoded) < 1200


def test_big_endian_messages_and_broken_ones_among_them(tmp_path):
    store = rig.typestore(2)
    channel = Channel("/joints", JOINTS, "cdr", "ros2msg", store.generate_msgdef(JOINTS, 2)[0].encode())
    payloads = []
    for number in range(1500):
        message = rig.build(store, JOINTS, sent(number, "", "", {"name": ["j1"], "position": [number]}).fields)
        payloads.append(bytes(store.serialize_cdr(message, JOINTS, little_endian=number % 2 == 0)))
    payloads[1400] = payloads[1400][:24] + b"\xff" * 4 + payloads[1400][28:]
    path = containers.write_mcap(tmp_path / "a.mcap", [(channel, each) for each in payloads], chunk_size=10_000)
    found = track(path, topic="/joints", field="position")
    assert found.values[:, 0].tolist() == [number for number in range(1500) if number != 1400]
    assert np.array_equal(found.stamp_ns, rig.MARCH + found.values[:, 0].astype(int) * 10**6)


def test_samples_that_lie_on_disk_give_the_same_steps(lab, monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_BYTES", 1000)
    lab.profile["cameras"] = {}
    lab.record("a.mcap", seconds=3, joints_hz=1000, shuffle=True)
    lab.stages()
    with lab.hdf5() as file:
        seconds = (file["time_ns"][:] - rig.MARCH - 3600 * rig.SECOND) / rig.SECOND
        assert len(seconds) > 80
        assert np.allclose(file["observations/qpos"], np.transpose(list(rig.joints_at(seconds).values())), atol=1e-5)


NUMBERS = ["bool", "byte", "char", "float32", "float64"] + [f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]
EDGES = [0, 1, 2, 127, 128, 255]


def odd_type(random, ros):
    """Its definition, the paths of its fields, and a function that packs one with any bytes for its numbers."""
    inner = [(str(kind), "") for kind in random.choice(NUMBERS, 3)]
    kinds = [*NUMBERS, "string", "Inner", "Inner"]
    outer = [(str(random.choice(kinds)), str(random.choice(["", "", "[]", "[3]"]))) for _ in range(6)]

    def pack(is_tame, lengths):
        data = bytearray()

        def put(content, size):
            data.extend(bytes(-len(data) % size if ros == 2 else 0) + content)

        def field(kind, form, length):
            put(length.to_bytes(4, "little"), 4) if form == "[]" else None
            for _ in range({"": 1, "[]": length, "[3]": 3}[form]):
                if kind == "Inner":
                    [field(*each, 0) for each in inner]
                elif kind == "string":
                    put((length + ros - 1).to_bytes(4, "little") + b"a" * length + bytes(ros - 1), 4)
                else:
                    size = int("".join(filter(str.isdigit, kind)) or 8) // 8
                    put(bytes(size) if is_tame else bytes(EDGES[each] for each in random.integers(6, size=size)), size)

        [field(*each, length) for each, length in zip(outer, lengths, strict=True)]
        return b"\0\1\0\0" * (ros - 1) + bytes(data)

    def text(fields):
        return "".join(f"{kind}{form} f{number}\n" for number, (kind, form) in enumerate(fields))

    paths = [f"f{n}" for n, (kind, _) in enumerate(outer) if kind != "string"]
    paths += [f"f{n}[-1]" for n, (kind, form) in enumerate(outer) if kind != "string" and form]
    paths += [f"f{n}.f1" for n, (kind, _) in enumerate(outer) if kind == "Inner"]
    return f"{text(outer)}{'=' * 80}\nMSG: odd/Inner\n{text(inner)}", paths, pack


def content(track):
    arrays = track.order, track.log_ns, track.stamp_ns, track.values
    return track.topic, track.columns, [(each.dtype, (each + 0).tobytes()) for each in arrays]


def read_both_ways(monkeypatch, files, sources):
    found = []
    for least in (1, 10**9):
        monkeypatch.setattr("bagmill.readers.messages.collectors.delivery.LEAST_BATCH", least)
        signals = read_capture(files, Profile(fps=30, state=sources)).signals
        found.append({name: (each.names, each.dropped, [*map(content, each.tracks)]) for name, each in signals.items()})
    return found


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("seed", range(24))
def test_odd_types_read_the_same_in_bulk(tmp_path, monkeypatch, decoded, seed):
    """A shape is learnt from zeros, which look alike in any type, and then meets the edges of each."""
    monkeypatch.setattr("bagmill.readers.messages.collectors.bulk._LEAST_SEEN", 1)
    random, ros = np.random.default_rng(seed), 1 + seed % 2
    text, paths, pack = odd_type(random, ros)
    about = ("odd/msg/Outer", "cdr", "ros2msg") if ros == 2 else ("odd/Outer", "ros1", "ros1msg")
    channels, lengths = [Channel(topic, *about, text.encode()) for topic in ("/a", "/b")], random.integers(3, size=6)
    paths = [each for each in paths if lengths[int(each[1])]]
    messages = [(channels[random.integers(2)], pack(number < 12, lengths.tolist())) for number in range(60)]
    path = containers.write_mcap(tmp_path / "a.mcap", messages, chunk_size=1000)
    sources = {f"p{number}": {"topic": ["/a", "/b"], "field": each} for number, each in enumerate(paths)}
    for name, source in sources.items():
        in_bulk, singly = read_both_ways(monkeypatch, [path], {name: source})
        assert in_bulk == singly, f"{source} of\n{text}"
    assert len(decoded) < 120 * len(sources)


def same_both_ways(tmp_path, monkeypatch, decoded, channel, payloads, field):
    """Returns the share of the messages that were decoded even in bulk."""
    path = containers.write_mcap(tmp_path / "a.mcap", [(channel, each) for each in payloads])
    in_bulk, singly = read_both_ways(monkeypatch, [path], {"part": {"topic": channel.topic, "field": field}})
    assert in_bulk == singly
    return len(decoded) / len(payloads) - 1


@pytest.mark.parametrize("field", ["q", "q[1]", "n", "on", "at", "ns"])
def test_json_reads_the_same_in_bulk(tmp_path, monkeypatch, decoded, field):
    random, whole = np.random.default_rng(0), {"type": "integer"}
    schema = json.dumps({"properties": {"n": whole, "ns": whole, "q": {"items": {"type": "number"}}}})
    form = (
        '{"stamp":{"sec":%s,"nsec":%s},"name":["j1","j\\"2"],"q":[%s, %s],"n":%s,"on":%s,"at":{"x":%s,"y":1},"ns":%s}'
    )
    odd = ["-0", "-0.0", "0", "1e3", "1E-400", "1e999", "01", "1.", "2.5", "null", "NaN", "true", "9" * 19, "9" * 400]
    payloads = []
    for number in range(600):
        values = [1_772_323_200, number * 10**6, *random.normal(size=2), -number, json.dumps(number % 3 == 0), number]
        values.append(rig.MARCH + number)
        if number >= 100 and number % 4 == 0:
            values[number // 4 % 8] = odd[number // 32 % len(odd)]
        payloads.append((form % tuple(values)).encode())
    channel = Channel("/it", "It", "json", "jsonschema", schema.encode())
    assert same_both_ways(tmp_path, monkeypatch, decoded, channel, payloads, field) < 0.4


PROTO = """name: "it.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type { name: "At"
  field { name: "x" number: 1 type: TYPE_FLOAT } field { name: "y" number: 2 type: TYPE_DOUBLE } }
message_type { name: "It"
  field { name: "timestamp" number: 1 type_name: ".google.protobuf.Timestamp" }
  field { name: "q" number: 2 type: TYPE_DOUBLE label: LABEL_REPEATED }
  field { name: "n" number: 3 type: TYPE_INT32 label: LABEL_REPEATED }
  field { name: "on" number: 4 type: TYPE_BOOL } field { name: "at" number: 5 type_name: "At" } }"""


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("field", ["q", "n", "on", "at"])
def test_protobuf_reads_the_same_in_bulk(tmp_path, monkeypatch, decoded, field):
    """Zeros are left out, varints differ in length, and each byte of a message is changed once."""
    monkeypatch.setattr("bagmill.readers.messages.collectors.bulk._LEAST_SEEN", 1)
    google = descriptor_pb2.FileDescriptorProto.FromString(timestamp_pb2.DESCRIPTOR.serialized_pb)
    files = [google, text_format.Parse(PROTO, descriptor_pb2.FileDescriptorProto())]
    kind, payloads = message_factory.GetMessages(files)["It"], []
    for number in range(600):
        stamp, at = {"seconds": 1_772_323_200, "nanos": number * 10**6}, {"x": number % 2 / 3, "y": number + 1}
        message = kind(timestamp=stamp, q=[number, 0], n=[-number - 1, 300], on=number % 2, at=at)
        payloads.append(message.SerializeToString())
    sound = payloads[-1]
    changed = (sound[:place] + bytes([sound[place] ^ 0x60]) + sound[place + 1 :] for place in range(len(sound)))
    payloads += (each for each in changed if each[12:16] == sound[12:16])  # `q` keeps its length
    channel = Channel(
        "/it", "It", "protobuf", "protobuf", descriptor_pb2.FileDescriptorSet(file=files).SerializeToString()
    )
    assert same_both_ways(tmp_path, monkeypatch, decoded, channel, payloads, field) < 0.4


def test_transforms_read_the_same_in_bulk(tmp_path, monkeypatch, decoded):
    """Each transform has a stamp of its own, and another broadcaster sends frames that are not needed."""
    messages = []
    for t in np.arange(200) / 100:
        links = (
            transform("base", "arm", t, (t, 0, 0), about_z(t)),
            transform("arm", "tool", t - 0.004, (0, t, 1), about_z(1)),
        )
        messages += tf(t, *links), tf(t, transform("base", "cup", t, (1, 2, t), about_z(0)))
    path = rig.write(tmp_path / "a.mcap", messages)
    in_bulk, singly = read_both_ways(monkeypatch, [path], {"tool": {"tf": {"parent": "base", "child": "tool"}}})
    assert in_bulk == singly
    assert len(decoded) < 1.2 * len(messages)


def test_batches_that_are_read_ahead_give_the_same(tmp_path, monkeypatch):
    messages = [sent(number, "/joints", JOINTS, {"name": ["j1"], "position": [number]}) for number in range(300)]
    monkeypatch.setattr("bagmill.readers.messages.read_ahead._SIZES", range(10**9))
    for name in ("a.mcap", "a.db3"):
        found = track(containers.write_part(tmp_path / name, messages), topic="/joints", field="position")
        assert found.values[:, 0].tolist() == list(range(300))


@pytest.mark.parametrize(
    ("name", "topic", "fields"),
    [
        ("wx250-puppet-ros1", "/wx250/commands/joint_group", ["cmd", "cmd[1:3]"]),
        ("pr2-joints-ros1", "joint_states", ["position", "effort[3]"]),
        ("turtlesim-lz4-ros1", ["/turtle1/pose", "/turtle2/pose"], ["x", "theta"]),
        ("mobile-arm-sim-mcap", "/imu/data", ["orientation", "angular_velocity.z"]),
        ("old-format-db3", "/pose", ["pose"]),
    ],
)
def test_real_recordings_read_the_same_in_bulk(recordings, monkeypatch, decoded, name, topic, fields):
    path = min(each for each in (recordings / name).rglob("*") if each.suffix in (".bag", ".mcap", ".db3"))
    sources = {f"p{number}": {"topic": topic, "field": each} for number, each in enumerate(fields)}
    in_bulk, singly = read_both_ways(monkeypatch, [path], sources)
    assert in_bulk == singly
    assert decoded


def test_threads_that_share_a_decoder_each_find_all_its_layouts():
    """A stub definition needs the standard one, which a second thread may be the first to store."""
    decoder = RosDecoder(Channel("/joints", JOINTS, "cdr", "ros2msg", b"uint8 stub"))
    first, second = (RosDecoder._others.func(decoder) for _ in range(2))
    assert len(first) == len(second) > 0
