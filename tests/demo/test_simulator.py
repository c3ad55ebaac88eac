"""The simulator in which policies are scored."""

from datetime import UTC, datetime
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from bagmill.demo.captures import DemoCapture, DemoRobot
from bagmill.demo.kinematics import JOINTS
from bagmill.demo.messages import Ros
from bagmill.demo.physics import joint_commands, simulate
from bagmill.demo.rig import record
from bagmill.demo.simulator import Simulator, latest_messages
from bagmill.demo.tasks import OPEN_M, pick

TIMES_S = np.arange(0, 5.2, 0.1)


def replayed(scene, aside_rad=0.0, grips=None):
    """The scene after its own demonstration, with the waist turned aside."""
    for time_s, joints in zip(TIMES_S, joint_commands(scene.script, TIMES_S), strict=True):
        opening_m = [OPEN_M, *(asked for at_s, asked in scene.script.grips[:grips] if at_s <= time_s)][-1]
        joints[0] += aside_rad
        scene.send({"arm": dict(zip(JOINTS, joints, strict=True)), "gripper": {"finger": opening_m}})
        scene.wait(0.1)
    return scene


def seconds(message):
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


@pytest.mark.parametrize("seed", range(3))
def test_only_a_grasp_near_the_cube_and_a_release_succeed(seed):
    assert not Simulator(seed).succeeded
    assert replayed(Simulator(seed), aside_rad=0.03).succeeded  # under 10 mm
    assert not replayed(Simulator(seed), aside_rad=0.08).succeeded  # over 20 mm
    assert not replayed(Simulator(seed), grips=1).succeeded


def test_the_arm_moves_as_in_the_recordings():
    scene = Simulator(0)
    commands = joint_commands(scene.script, TIMES_S)
    recorded = simulate(scene.script, TIMES_S, commands).at(TIMES_S[1:])
    for command, expected in zip(commands[:40], recorded.joints, strict=False):
        scene.send({"arm": dict(zip(JOINTS, command, strict=True)), "gripper": {"finger": OPEN_M}})
        scene.wait(0.1)
        [messages] = latest_messages([scene], cameras=[])
        assert messages["/joint_states"].position[:4] == pytest.approx(expected, abs=0.003)


def test_pictures_are_late_and_each_shows_its_own_scene():
    topic, together = "/top/image_raw/compressed", latest_messages([Simulator(0), Simulator(1)])
    assert 0.06 <= seconds(together[0]["/joint_states"]) - seconds(together[0][topic]) <= 0.094
    first, second, alone = (
        np.asarray(Image.open(BytesIO(messages[topic].data))) for messages in (*together, Simulator(1).messages())
    )
    assert np.array_equal(second, alone)
    assert not np.array_equal(first, alone)


def test_a_controller_stamps_each_arm_by_its_own_clock():
    robot, ros = DemoRobot("cell", 2, arms=("/left", "/right"), cameras=(), clock_behind_s=2.5), Ros(2)
    recording = record(DemoCapture(robot, "take", datetime(2026, 3, 2, tzinfo=UTC), pick, "op-1"), ros)
    last = {message.topic: message for message in recording.messages if "gripper" not in message.topic}
    assert len(last) == 6
    assert np.ptp([message.log_time_ns for message in last.values()]) < 30e6
    for message in last.values():
        assert message.log_time_ns / 1e9 - seconds(ros.decoded(message.payload)) == pytest.approx(2.5, abs=0.01)
