"""Drafts for rigs as their own drivers record them."""

import json

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory, text_format
from rosbags.typesys import get_types_from_msg

import footage
import rig
from aligned import Aligned
from bagmill.overview.capture import take_overview
from bagmill.readers.message import Channel
from containers import write_mcap
from drafting import drafted, names_of
from messages import about_z, at, joints, plan, record, seconds, tf, ticks, transform
from rig import Sent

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
    assert names_of(profile.action) == {"gripper": ("gripper_command",)}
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
    assert profile.state["arm"].names == UR, "the controller's order, and not the broadcaster's"
    assert np.allclose(found.values("action.arm"), [[*angles(t).values()] for t in seconds(found.only)], atol=0.03)


def setpoints(topic, hz, of):
    def report(t):
        fields = {"header": {"stamp": at(t)}, "joint_names": list(of(t)), "reference": {"positions": [*of(t).values()]}}
        return Sent(topic, CONTROLLER, at(t), fields)

    return map(report, ticks(hz, 4))


def test_a_controllers_setpoint_is_preferred_to_a_plan_that_was_only_one_of_its_goals(tmp_path):
    homing = plan(0.1, [(0.5, [0] * 6)], names=UR)._replace(topic="/arm/joint_trajectory")
    profile, _, found = converted(tmp_path, ur_states(), [homing], setpoints("/arm/controller_state", 50, angles))
    assert [part.topic for part in profile.action.values()] == [("/arm/controller_state",)]
    assert abs(found.values("action.arm") - found.values("state.arm")).max() < 0.1


def test_plans_are_preferred_to_a_setpoint_that_some_captures_lack(tmp_path):
    plans = [plan(t, [(0.3, [t] * 6)], names=UR)._replace(topic="/arm/joint_trajectory") for t in (0.1, 0.5, 2.9)]
    reported = [*ur_states(), *plans, *setpoints("/arm/controller_state", 50, angles)]
    rig.write(tmp_path / "My Arm/reported.mcap", sorted(reported, key=lambda each: each.log_ns))
    profile, _, found = converted(tmp_path, ur_states(), plans)
    assert [part.topic for part in profile.action.values()] == [("/arm/joint_trajectory",)]
    assert found.values("action.arm")[-1] == pytest.approx([2.9] * 6)


def test_each_controller_of_a_mobile_manipulator_gives_its_joints_once(tmp_path):
    def head(t):
        return {"head_1": t}

    def hand(t):
        return {"rh_l1": t, "rh_r1": -t}

    springs = {"suspension_left": 0.0, "suspension_right": 0.0}
    states = [joints(t, **head(t), **angles(t), **hand(t), **springs) for t in ticks(50, 4)]
    reports = [
        setpoints(f"/{name}_controller/{topic}", hz, of)
        for name, hz, of in (("head", 50, head), ("arm", 20, angles), ("gripper", 20, hand))
        for topic in ("state", "controller_state")
    ]
    profile = converted(tmp_path, states, *reports)[0]
    assert names_of(profile.state) == {"arm": ("head_1", *UR, *springs), "gripper": ("rh_l1", "rh_r1")}
    assert names_of(profile.action) == {"arm": UR, "head_controller": ("head_1",), "gripper": ("rh_l1", "rh_r1")}


def test_a_topic_for_each_joint_commands_the_joint_that_it_is_named_for(tmp_path):
    states = [joints(t, **angles(t - 0.06), finger=0.0) for t in ticks(50, 4)]
    commands = [
        [
            Sent(f"/ur/{name}_position_controller/command", "std_msgs/msg/Float64", at(t), {"data": angles(t)[name]})
            for t in ticks(25 + number, 4)
        ]
        for number, name in enumerate(UR)
    ]
    profile, text, found = converted(tmp_path, states, *commands)
    assert "/joint_states follows it after about 60 ms" in text
    assert list(names_of(profile.action).values()) == [(name,) for name in UR]
    assert abs(np.hstack([found.values(f"action.{name}") for name in UR]) - found.values("state.arm")).max() < 0.1


def twists(topic, hz):
    return [Sent(topic, "geometry_msgs/msg/Twist", at(t), {}) for t in ticks(hz, 4)]


def test_a_robot_gets_its_own_command_and_not_its_neighbours(tmp_path):
    fields = {"pose": {"pose": {"orientation": {"w": 1.0}}}}
    odometry = [Sent("/one/odom", "nav_msgs/msg/Odometry", at(t), fields) for t in ticks(20, 4)]
    profile = converted(tmp_path, odometry, twists("/one/cmd_vel", 10), twists("/another/cmd_vel", 20))[0]
    assert [part.topic for part in profile.action.values()] == [("/one/cmd_vel",)]


def test_a_base_that_reports_only_through_tf_has_its_pose_as_the_state(tmp_path):
    moves = [tf(t, transform("odom", "base_footprint", t, (t, 0, 0), about_z(0))) for t in ticks(20, 4)]
    mount = tf(0, transform("base_footprint", "base_link", 0, (0, 0, 1), about_z(0)), topic="/tf_static")
    profile, _, found = converted(tmp_path, moves, [mount], twists("/cmd_vel", 10))
    assert list(profile.action) == ["base"]
    assert np.allclose(found.values("state.base_pose")[:, :3], np.outer(seconds(found.only), [1, 0, 0]), atol=1e-6)


def test_a_frame_with_another_parent_in_tf_static_has_the_one_in_tf(tmp_path):
    moves = [tf(t, transform("odom", "base_link", t, (t, 0, 0), about_z(0))) for t in ticks(20, 4)]
    mount = tf(0, transform("base_footprint", "base_link", 0, (0, 0, 1), about_z(0)), topic="/tf_static")
    found = converted(tmp_path, moves, [mount])[2]
    assert np.allclose(found.values("state.base_pose")[:, :3], np.outer(seconds(found.only), [1, 0, 0]), atol=1e-6)


def test_a_tools_pose_is_in_the_base_frame_and_not_in_a_turned_twin_of_it(tmp_path):
    links = (("base_link", "base_link_inertia", np.pi), ("base_link_inertia", "tool0", 0))
    mounts = tf(0, *(transform(a, b, 0, (1, 0, 0), about_z(turn)) for a, b, turn in links), topic="/tf_static")
    assert converted(tmp_path, ur_states(), [mounts])[0].observations["eef_pose"].tf.parent == "base_link"


def test_a_tools_pose_is_in_the_arms_base_frame_and_not_in_its_grippers(tmp_path):
    moves = [tf(t, transform("arm_base_link", "tool0", t, (t, 0, 0), about_z(0))) for t in ticks(20, 4)]
    links = (("base_link", "arm_base_link"), ("tool0", "robotiq_85_base_link"), ("robotiq_85_base_link", "tcp"))
    mounts = tf(0, *(transform(a, b, 0, (0, 0, 1), about_z(0)) for a, b in links), topic="/tf_static")
    pose = converted(tmp_path, ur_states(), moves, [mounts])[0].observations["eef_pose"].tf
    assert (pose.parent, pose.child) == ("arm_base_link", "tcp")


def test_a_state_slower_than_any_rate_allowed_still_gives_a_sound_draft(tmp_path):
    record(tmp_path / "My Arm", [joints(t, a=t) for t in ticks(1 / 300, 6000)])
    assert drafted(tmp_path)[0].fps == 0.01


def test_the_rate_of_a_topic_that_comes_in_bursts_is_its_mean(tmp_path):
    path = record(tmp_path, [joints(t + number * 1e-5, a=0.0) for t in ticks(20, 4) for number in range(3)])
    assert take_overview([path]).topics[0].rate_hz == pytest.approx(60, rel=0.02)


def poses(topic):
    def pose(t):
        return {"pose": {"position": {"x": t}, "orientation": {"w": 1.0}}}

    return [Sent(topic, "geometry_msgs/msg/PoseStamped", at(t), pose(t)) for t in ticks(20, 4)]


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
