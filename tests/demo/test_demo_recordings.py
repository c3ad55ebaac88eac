import json
from dataclasses import dataclass
from io import BytesIO

import numpy as np
import pytest
from mcap.reader import make_reader
from PIL import Image
from rosbags.highlevel import AnyReader
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation

from bagmill.demo import project
from bagmill.demo.kinematics import JOINTS, forward, inverse
from bagmill.model.units import MILLISECOND, SECOND

TOP, WRIST = "/top/image_raw/compressed", "/wrist/image_raw/compressed"


@dataclass
class Topic:
    log_ns: np.ndarray
    messages: list

    @property
    def stamp_ns(self):
        return np.array([each.header.stamp.sec * SECOND + each.header.stamp.nanosec for each in self.messages])

    def positions(self, names):
        return np.array([[each.position[each.name.index(name)] for name in names] for each in self.messages])


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    project.make_project(directory)
    return directory


def read(demo, capture, topic):
    with AnyReader([demo / "captures" / capture]) as reader:
        rows = list(reader.messages([each for each in reader.connections if each.topic == topic]))
        messages = [reader.deserialize(data, connection.msgtype) for connection, _, data in rows]
    return Topic(np.array([log_ns for _, log_ns, _ in rows]), messages)


def labels(path):
    if path.suffix == ".bag":
        return json.loads(path.with_suffix(".json").read_text())
    with path.open("rb") as stream:
        return next(make_reader(stream).iter_metadata()).metadata


def pixels(message):
    return np.asarray(Image.open(BytesIO(message.data))).astype(int)


def red(message):
    image = pixels(message)
    return image[..., 0] - image[..., 1:].max(axis=-1) > 90


def test_inverse_kinematics_reach_the_point_with_the_hand_down():
    points = np.array([(0.25, -0.1, 0.02), (0.3, 0.15, 0.14)])
    tool = forward(inverse(points)).tool
    assert tool[:, :3, 3] == pytest.approx(points)
    assert tool[:, 2, 2] == pytest.approx(-1)


@pytest.mark.parametrize("capture", ["arm-1/pick-001.mcap", "arm-2/push-002.bag"])
@pytest.mark.parametrize(("topic", "delay_ms"), [(TOP, 60), (WRIST, 48), ("/joint_states", 1)])
def test_messages_are_logged_a_steady_time_after_their_stamps(demo, capture, topic, delay_ms):
    recorded = read(demo, capture, topic)
    lag_ms = (recorded.log_ns - recorded.stamp_ns) / MILLISECOND
    assert delay_ms <= lag_ms.min() < delay_ms + 0.5
    assert delay_ms + 1 < lag_ms.max() <= delay_ms + 6
    assert (np.diff(recorded.stamp_ns) > 0).all()


def test_a_dropout_leaves_two_usable_pieces(demo):
    times_s = read(demo, "arm-1/pick-005.mcap", TOP).stamp_ns / SECOND
    (last,) = np.flatnonzero(np.diff(times_s) > 0.05)
    assert times_s[last + 1] - times_s[last] == pytest.approx(0.6, abs=0.07)
    assert min(times_s[last] - times_s[0], times_s[-1] - times_s[last + 1]) > 1.3


@pytest.mark.parametrize(
    ("capture", "calibration"),
    [("arm-1/pick-001.mcap", "cal-01"), ("arm-1/pick-004.mcap", "cal-02"), ("arm-2/push-002.bag", "cal-03")],
)
def test_the_tool_pose_is_that_of_the_calibrated_joints(demo, capture, calibration):
    offsets = YAML(typ="safe").load(demo / "calibrations" / f"{calibration}.yaml")["joint_offsets"]
    joints, poses = read(demo, capture, "/joint_states"), read(demo, capture, "/tool_pose")
    readings = joints.positions(JOINTS)[np.isin(joints.stamp_ns, poses.stamp_ns)]
    position = np.array([[getattr(each.pose.position, axis) for axis in "xyz"] for each in poses.messages])
    quat_xyzw = [[getattr(each.pose.orientation, axis) for axis in "xyzw"] for each in poses.messages]

    tool = forward(readings + np.array([offsets.get(name, 0) for name in JOINTS])).tool
    assert np.abs(tool[:, :3, 3] - position).max() < 0.0003
    assert np.abs(tool[:, :3, :3] - Rotation.from_quat(quat_xyzw).as_matrix()).max() < 0.002
    assert np.abs(forward(readings).tool[:, :3, 3] - position).max() > 0.002


def test_the_joints_follow_their_commands_late(demo):
    joints, commands = (read(demo, "arm-2/pick-001.bag", topic) for topic in ("/joint_states", "/arm/command"))

    def error(lag_ms):
        waist = np.interp(commands.stamp_ns + lag_ms * MILLISECOND, joints.stamp_ns, joints.positions(["waist"])[:, 0])
        return np.abs(waist - commands.positions(["waist"])[:, 0]).mean()

    assert 50 <= min(range(0, 200, 10), key=error) <= 90


@pytest.mark.parametrize(("capture", "latency_s"), [("arm-1/pick-001.mcap", 0), ("arm-1/pick-004.mcap", 0.04)])
def test_the_wrist_picture_shows_the_fingers_as_they_were_when_it_was_taken(demo, capture, latency_s):
    joints, frames = read(demo, capture, "/joint_states"), read(demo, capture, WRIST)
    # The fingers are the darkest thing in view, and the left one moves right as they close.
    finger_px = [np.argmax(pixels(each)[-5].max(axis=-1) < 100) for each in frames.messages]

    def correlation(lag_s):
        opening = np.interp(frames.stamp_ns - lag_s * SECOND, joints.stamp_ns, joints.positions(["finger"])[:, 0])
        return np.corrcoef(opening, finger_px)[0, 1]

    assert min(np.arange(-0.1, 0.1, 0.005), key=correlation) == pytest.approx(latency_s, abs=0.008)


@pytest.mark.parametrize(("capture", "in_bowl"), [("arm-1/pick-001.mcap", True), ("arm-1/pick-002.mcap", False)])
def test_the_cube_is_seen_to_end_in_the_bowl_only_on_success(demo, capture, in_bowl):
    first, *_, last = read(demo, capture, TOP).messages
    assert pixels(first).shape == (240, 320, 3)
    assert min(red(first).sum(), red(last).sum()) > 150
    image = pixels(last)
    bowl = np.argwhere(image[..., 1] - image[..., 0] > 60).mean(axis=0)
    assert (np.linalg.norm(np.argwhere(red(last)).mean(axis=0) - bowl) < 15) == in_bowl


def test_every_capture_is_labelled_and_one_failed(demo):
    paths = [path for path in demo.glob("captures/*/*") if path.suffix != ".json"]
    assert len(paths) == 8
    assert all(set(labels(path)) == {"task", "instruction", "operator", "success", "objects"} for path in paths)
    assert [path.name for path in paths if labels(path)["success"] not in (True, "true")] == ["pick-002.mcap"]


def test_a_second_project_has_the_same_bytes(demo, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "CAPTURES", (project.CAPTURES[2], project.CAPTURES[-1]))
    progress = []
    project.make_project(tmp_path, lambda done, total: progress.append((done, total)))
    assert progress == [(1, 2), (2, 2)]
    for path in tmp_path.rglob("*.*"):
        assert path.read_bytes() == (demo / path.relative_to(tmp_path)).read_bytes()
