"""Drafts for rigs as their own drivers record them."""

import json

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from rosbags.typesys import get_types_from_msg

import footage
import rig
from aligned import Aligned
from bagmill.captures.messages import Channel
from containers import write_mcap
from rig import Sent
from test_alignment import at, joints, record, seconds, ticks
from test_init import drafted, names_of

UR = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
AS_BROADCAST = (*UR[1:], UR[0])
ARRAY, CONTROLLER = "std_msgs/msg/Float64MultiArray", "control_msgs/msg/JointTrajectoryControllerState"
POINT = "trajectory_msgs/JointTrajectoryPoint"
rig.typestore(2).register(
    get_types_from_msg(f"std_msgs/Header header\nstring[] joint_names\n{POINT} reference\n{POINT} feedback", CONTROLLER)
)


def angles(t, names=UR):
    """All swing about zero, so that only their timing tells them apart."""
    return {name: 0.5 * np.sin((1 + 0.3 * UR.index(name)) * t + UR.index(name)) for name in names}


def robotiq(t):
    closed = float(np.clip(2 * (t - 2), 0, 0.8))
    return {"right_knuckle": -closed, "left_knuckle": closed, "left_finger_tip": -closed}


def array(topic, t, values):
    return Sent(topic, ARRAY, at(t), {"data": list(values)})


def ur_states():
    return [joints(t, **angles(t - 0.06, AS_BROADCAST), **robotiq(t)) for t in ticks(50, 4)]


def converted(tmp_path, *streams):
    path = record(tmp_path / "My Arm", *streams)
    profile, text = drafted(tmp_path)
    return profile, text, Aligned(path, profile.model_dump(exclude_unset=True))


def test_a_bare_array_gets_the_names_of_the_joints_that_follow_it(tmp_path):
    arm = [array("/forward_position_controller/commands", t, angles(t).values()) for t in ticks(25, 4)]
    gripper = [array("/gripper_controller/commands", 2, [0.8])]
    profile, _, found = converted(tmp_path, ur_states(), arm, gripper)
    assert names_of(profile.action) == {"arm": UR, "gripper": ("left_knuckle",)}
    assert abs(found.values("action.arm") - found.values("state.arm")).max() < 0.1
    assert seconds(found.only)[0] < 0.1, "the approach, before the gripper's first command, is kept"


def test_one_array_may_drive_the_arm_and_the_gripper(tmp_path):
    commands = [array("/commands", t, [*angles(t).values(), robotiq(t)["left_knuckle"]]) for t in ticks(25, 4)]
    leader = [joints(t, "/leader/joint_states", **{f"l{n}": 0.0 for n in range(7)}) for t in ticks(50, 4)]
    profile, _, found = converted(tmp_path, ur_states(), commands, leader)
    assert names_of(profile.action) == {"arm": UR, "gripper": ("left_knuckle",)}
    assert abs(found.values("action.arm") - found.values("state.arm")).max() < 0.1
    assert found.values("action.gripper")[[0, -1], 0].tolist() == [0, 0.8]


def test_a_command_in_another_unit_is_not_named_after_a_joint(tmp_path):
    profile, text, _ = converted(tmp_path, ur_states(), [array("/gripper/command", t, [255]) for t in (1, 2)])
    assert names_of(profile.action) == {"gripper": None}
    assert "episodes wait for its first command" in text


def test_a_gripper_that_reports_one_number_is_part_of_the_state(tmp_path):
    def number(topic, t, value):
        return Sent(topic, "std_msgs/msg/Float64", at(t), {"data": value})

    streams = [[number(f"/gripper/{name}", t, 0.08 * (t < 2)) for t in ticks(20, 4)] for name in ("force", "width")]
    arm = [[joints(t, topic, **angles(t)) for t in ticks(50, 4)] for topic in ("/joint_states", "/arm/command")]
    profile, _, found = converted(tmp_path, *arm, *streams, [number("/gripper/command", 1.9, 0.0)])
    assert profile.state["gripper"].topic == ("/gripper/width",)
    assert found.values("action.gripper")[[0, -1], 0].tolist() == [0.08, 0]


def test_with_no_command_recorded_the_action_is_the_controllers_setpoint(tmp_path):
    def report(t):
        points = {
            "reference": {"positions": [*angles(t).values()]},
            "feedback": {"positions": [*angles(t - 0.06).values()]},
        }
        return Sent(
            "/arm/controller_state", CONTROLLER, at(t), {"header": {"stamp": at(t)}, "joint_names": UR, **points}
        )

    profile, _, found = converted(tmp_path, ur_states(), map(report, ticks(50, 4)))
    assert (list(profile.state), list(profile.action)) == (["arm", "gripper"], ["arm"])
    assert np.allclose(
        found.values("action.arm"), [[*angles(t, AS_BROADCAST).values()] for t in seconds(found.only)], atol=0.03
    )


def poses(topic):
    return [
        Sent(topic, "geometry_msgs/msg/PoseStamped", at(t), {"pose": {"orientation": {"w": 1.0}}}) for t in ticks(20, 4)
    ]


def test_what_a_driver_repeats_is_neither_a_second_arm_nor_a_second_command(tmp_path):
    broadcaster = "/franka_robot_state_broadcaster"
    topics = ("/franka/joint_states", f"{broadcaster}/measured_joint_states", f"{broadcaster}/desired_joint_states")
    streams = [[joints(t, topic, **angles(t)) for t in ticks(50, 4)] for topic in topics]
    streams += map(poses, ("/impedance/target_pose", f"{broadcaster}/last_desired_pose", "/target_object/pose"))
    profile = converted(tmp_path, *streams)[0]
    assert [part.topic for part in profile.state.values()] == [("/franka/joint_states",)]
    assert [part.topic for part in profile.action.values()] == [("/impedance/target_pose",)]


@pytest.mark.parametrize(("topics", "later"), [(("left", "right"), 0), (("alice", "bob"), 1)])
def test_two_arms_of_one_make_stay_two(tmp_path, topics, later):
    streams = [
        [joints(t, f"/{name}/joint_states", **angles(t + later * number)) for t in ticks(50, 4)]
        for number, name in enumerate(topics)
    ]
    assert list(converted(tmp_path, *streams)[0].state) == [f"{name}_arm" for name in topics]


def test_depth_is_not_given_up_for_a_jpeg_of_it(tmp_path):
    grey = {"format": "16UC1; jpeg compressed mono8", "data": rig.encoded(np.zeros((21, 31), np.uint8))}
    footage.record(
        tmp_path / "My Arm/a.mcap",
        footage.stills(lambda t: footage.raw("16UC1", footage.depth_at(t), (31, 21)), "/camera/depth/image_rect_raw"),
        footage.stills(lambda _: (footage.COMPRESSED, grey), "/camera/depth/image_rect_raw/compressed"),
    )
    profile = drafted(tmp_path)[0]
    assert (profile.cameras, profile.depth["camera"].topic) == ({}, ("/camera/depth/image_rect_raw",))


LISTED = """name: "a.proto" package: "lab" syntax: "proto3"
message_type { name: "Joint" oneof_decl { name: "_velocity" }
  field { name: "name" number: 1 type: TYPE_STRING } field { name: "position" number: 2 type: TYPE_DOUBLE }
  field { name: "velocity" number: 3 type: TYPE_DOUBLE oneof_index: 0 proto3_optional: true } }
message_type { name: "Joints"
  field { name: "joints" number: 1 type: TYPE_MESSAGE type_name: ".lab.Joint" label: LABEL_REPEATED } }"""


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_a_list_of_named_joints_is_matched_by_name(tmp_path, encoding):
    file = text_format.Parse(LISTED, descriptor_pb2.FileDescriptorProto())
    kind = message_factory.GetMessages([file])["lab.Joints"]
    schema = descriptor_pb2.FileDescriptorSet(file=[file]).SerializeToString() if encoding == "protobuf" else b""
    listed = [{"name": "a", "position": 1.0}, {"name": "b", "position": 2.0}]
    both = [
        kind(joints=each).SerializeToString() if schema else json.dumps({"joints": each}).encode()
        for each in (listed, listed[::-1])
    ]
    channel = Channel("/joints", "lab.Joints", encoding, "protobuf" if schema else "", schema)
    path = write_mcap(tmp_path / "My Arm/a.mcap", [(channel, each) for each in both] * 100)
    profile = drafted(tmp_path)[0]
    assert (names_of(profile.state), profile.observations) == ({"arm": ("a", "b")}, {})
    assert np.all(Aligned(path, profile.model_dump(exclude_unset=True)).values("state.arm") == [1, 2])
