"""Dense topics are read many messages at a time, and must give what was sent, whatever comes between."""

import numpy as np
import pytest

import containers
import rig
from bagmill.captures.messages import Channel
from bagmill.captures.ros_decoding import RosDecoder
from bagmill.project.profile import Profile
from bagmill.signals import spool
from bagmill.signals.reading import read_capture

COUNT = 3000
JOINTS = "sensor_msgs/msg/JointState"


@pytest.fixture
def decoded(monkeypatch):
    sizes, decode = [], RosDecoder.__call__
    monkeypatch.setattr(RosDecoder, "__call__", lambda self, data: sizes.append(len(data)) or decode(self, data))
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
