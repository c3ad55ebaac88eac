"""Drafts for rigs that record something which only looks like a part of the arm's state or command."""

import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

import rig
from aligned import Aligned
from bagmill.draft.project_file import write_draft
from bagmill.project.load import load_project
from scripts import demos, hdf5, joints
from stacks import GRID, Stack, numbered
from stored import pictures

pytestmark = pytest.mark.slow
NAMES, LBR = numbered("joint", 7), "lbr_fri_idl/msg/LBRState"
rig.typestore(2).register(get_types_from_msg("float64[7] measured_position\nfloat64[7] ipo_position", LBR))


def with_arm(state="/robot/left_arm/joint_states", command="/robot/left_arm/command"):
    arm = (s := Stack(0)).moved(7)
    s.expect(s.joints(state, 30, NAMES, s.follow(arm)), s.joints(command, 30, NAMES, arm))
    return s


def guessed(folder, s):
    s.write(folder / "in/a.mcap")
    return write_draft(folder / "in", folder).robots[0].guess


def profile_in(folder):
    [profile] = load_project(folder).settings.profiles.values()
    return profile


def test_torques_that_are_sent_as_positions_are_no_joints(tmp_path):
    s, trigger = with_arm(), [0.08 * Stack(1).squeezed()]
    s.joints("/robot/obs_torque", 30, NAMES, s.moved(7))
    s.expect(s.joints("/gripper/obs_pos", 30, ["jaw"], s.follow(trigger)), s.joints("/grip/cmd", 30, ["jaw"], trigger))
    s.joints("/gripper/obs_torque", 30, [], s.moved(1))
    assert {"/robot/obs_torque", "/gripper/obs_torque"} <= guessed(tmp_path, s).left_out.keys()
    s.check(profile_in(tmp_path))


@pytest.mark.parametrize("size", [10, 6])
def test_a_hand_that_numbers_its_joints_as_the_arm_does_is_commanded_too(tmp_path, size):
    s = with_arm()
    early = len(s.sent)
    s.joints("/left_hand_cmd", 30, numbered("joint", size), [128 + 80 * joint for joint in s.moved(size)])
    del s.sent[early : early + 30]
    guessed(tmp_path, s)
    aligned = Aligned(tmp_path / "in/a.mcap", profile_in(tmp_path).model_dump(exclude_unset=True))
    hand = aligned.values("action.left_hand_cmd")
    assert hand.shape[1] == size
    assert hand.min() > 7, "the arm's angles do not stand in"


def test_the_command_of_an_arm_that_is_not_measured_is_not_dropped_in_silence(tmp_path):
    s = with_arm()
    s.joints("/robot/right_arm/command", 30, NAMES, s.moved(7))
    guess = guessed(tmp_path, s)
    assert "whether /robot/right_arm/command belongs in the action" in guess.doubts[0]
    assert len(guess.other_choice.topics("action")) == 2


def test_an_arm_of_another_name_that_nothing_commands_may_be_the_operators(tmp_path):
    s = with_arm()
    s.joints("/phantom/joint_states", 30, ["waist", "shoulder", "elbow", "yaw", "pitch", "roll"], s.moved(6))
    guess = guessed(tmp_path, s)
    assert "whether /phantom/joint_states is of the robot or of its operator" in guess.doubts[0]
    assert guess.other_choice.topics("state") == {"/robot/left_arm/joint_states"}


def test_a_constant_beside_the_measured_joints_is_no_second_arm(tmp_path):
    arm = (s := Stack(0)).moved(7)
    s.bare("/lbr/command", 30, arm)
    signals = s.follow(arm) + [joint[500] + 0 * GRID for joint in arm]
    s.bare("/lbr/state", 30, signals, LBR, lambda v: {"measured_position": v[:7], "ipo_position": v[7:]})
    assert [line.settings["field"] for line in guessed(tmp_path, s).groups["state"].values()] == ["measured_position"]


@pytest.mark.parametrize(("more", "flip"), [({}, None), ({"states": joints(20)}, "vertical")])
def test_only_a_simulators_pictures_are_flipped_under_liberos_names(tmp_path, more, flip):
    arrays = {"obs/joint_states": joints(7), "obs/gripper_states": joints(1), "obs/ee_states": joints(16)}
    demos(tmp_path / "in/demo.hdf5", arrays | more | {"actions": joints(7, 2), "obs/agentview_rgb": pictures(12)}, {})
    [camera] = write_draft(tmp_path / "in", tmp_path).robots[0].guess.groups["cameras"].values()
    assert camera.settings.get("flip") == flip


def test_the_state_is_no_action_because_a_command_resembles_it_later(tmp_path):
    arrays = {"observation.state": joints(7, 0, 150), "qpos_action": joints(7, 3, 150)}
    hdf5(tmp_path / "in/episode_0.hdf5", arrays | {"cmds": joints(9, -9, 150) + 0.05 * joints(9, 0, 150, 1)})
    guess = write_draft(tmp_path / "in", tmp_path).robots[0].guess
    assert guess.topics("state") == {"/observation.state"}
    assert (guess.other_choice or guess).topics("action") == {"/qpos_action"}


def test_measured_joints_that_a_broadcaster_passes_on_are_no_command(tmp_path):
    s = Stack(0)
    arm, names = s.moved(7), [*NAMES, "finger"]
    measured = s.follow([*arm, 0.04 * s.squeezed()])
    s.joints("/isaac_joint_commands", 100, NAMES, arm)
    s.joints("/isaac_joint_states", 60, names, measured)
    s.joints("/joint_states", 100, names, [np.interp(GRID - 0.02, GRID, joint) for joint in measured])
    guess = guessed(tmp_path, s)
    assert (guess.topics("action"), guess.doubts) == ({"/isaac_joint_commands"}, [])
    assert "`gripper` moves, but no recorded command explains it" in guess.notes[0]


def test_an_arm_is_taken_from_its_own_topic_and_not_from_a_slow_one_that_gathers_it(tmp_path):
    arm = (s := Stack(0)).moved(7)
    measured = s.follow([*arm, s.squeezed()])
    s.streamed("/controller/joint_trajectory", 30, NAMES, arm)
    s.joints("/xarm/joint_states", 50, NAMES, measured[:7])
    s.joints("/joint_states", 10, [*NAMES, "drive_joint"], measured)
    guess = guessed(tmp_path, s)
    assert [line.topics for line in guess.groups["state"].values()] == [["/xarm/joint_states"], ["/joint_states"]]
    assert (guess.fps, guess.joints("state")) == (30, {"arm": NAMES, "gripper": ["drive_joint"]})


@pytest.mark.parametrize(("rest", "fields", "doubts"), [("speeds", 1, 0), ("zeros", 1, 1), ("hand", 2, 0)])
def test_speeds_after_a_commands_positions_stay_out_of_the_action(tmp_path, rest, fields, doubts):
    arm = (s := Stack(0)).moved(7)
    more = {"speeds": [np.gradient(joint, GRID) for joint in arm], "zeros": [0 * GRID] * 7, "hand": s.moved(7)}
    s.joints("/joint_states", 50, NAMES, s.follow(arm))
    s.bare("/controller/commands", 50, arm + more[rest])
    guess = guessed(tmp_path, s)
    assert [line.settings["field"] for line in guess.groups["action"].values()] == ["data[0:7]", "data[7:14]"][:fields]
    assert len(guess.doubts) == doubts


def test_an_arms_joint_and_qpos_arrays_may_be_two_forms_of_it(tmp_path):
    roles, forms = {"master": 3, "slave": 0}, {"joint": 0, "qpos": 2}
    arrays = {f"{role}_left_arm/{form}": joints(6, roles[role], 150, forms[form]) for role in roles for form in forms}
    hdf5(tmp_path / "in/0.hdf5", arrays)
    other = write_draft(tmp_path / "in", tmp_path).robots[0].guess.other_choice
    assert (other.topics("state"), other.topics("action")) == ({"/slave_left_arm/joint"}, {"/master_left_arm/joint"})


def test_an_imu_commands_nothing_though_it_turns_before_the_joints(tmp_path):
    arm = (s := Stack(0)).moved(4)
    s.joints("/joint_states", 30, NAMES[:4], s.follow(arm))
    s.bare("/imu", 30, arm, "sensor_msgs/msg/Imu", lambda v: {"orientation": dict(zip("xyzw", v, strict=True))})
    assert not guessed(tmp_path, s).groups["action"]
