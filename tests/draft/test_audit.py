"""Drafts whose first choice the recordings contradict, and rigs whose commands are easy to miss."""

import pytest

from aligned import Aligned
from drafting import guessed, names_of, profile_of
from stacks import GRID, MORE_STACKS, crisp, kuavo, numbered, realman, serl, speeds_of

pytestmark = pytest.mark.slow
NAMES = numbered("j", 6)


def converted(folder, guess):
    profile = profile_of(guess)
    return profile, Aligned(folder / "in/a.mcap", profile.model_dump(exclude_unset=True))


@pytest.mark.parametrize("make", MORE_STACKS)
def test_a_stack_is_drafted_right_and_converts(tmp_path, make):
    s, guess = guessed(tmp_path, make)
    profile, aligned = converted(tmp_path, guess)
    s.check(profile)
    assert aligned.only.facts.status == "ok"


@pytest.mark.parametrize("make", MORE_STACKS)
def test_with_nonsense_for_every_name_a_draft_is_right_or_unsettled(tmp_path, make):
    s, guess = guessed(tmp_path, make, 1, nonsense=True)
    if not guess.doubts:
        s.check(profile_of(guess))


def test_a_target_that_rests_is_left_out_and_the_speeds_of_each_part_are_observed(tmp_path):
    guess = guessed(tmp_path, crisp)[1]
    assert "it rests while" in guess.left_out["/target_joint"]
    assert list(guess.groups["observations"]) == ["arm_vel", "eef_pose"]


def test_a_gripper_that_closes_by_one_topic_and_opens_by_another_is_one_part(tmp_path):
    guess = guessed(tmp_path, serl)[1]
    profile, aligned = converted(tmp_path, guess)
    assert list(profile.action) == ["arm", "gripper"]
    assert aligned.values("action.gripper")[[0, 30, -1], 0].tolist() == [0.09, 0.01, 0.09]
    assert guess.left_out["/franka_state_controller/franka_states"] == "it repeats /joint_states"


def test_speeds_are_told_by_their_values_and_hands_come_whole_after_the_body(tmp_path):
    guess = guessed(tmp_path, kuavo)[1]
    profile, aligned = converted(tmp_path, guess)
    assert list(profile.state) == list(profile.action) == ["arm", "left_gripper", "right_gripper"]
    assert (profile.state["arm"].field, profile.action["arm"].field) == ("joint_q", "joint_q")
    assert profile.observations["arm_vel"].field == "joint_v"
    assert names_of(profile.action)["left_gripper"][::5] == ("l_thumb", "l_pinky")
    assert abs(aligned.values("action.arm") - aligned.values("state.arm")).max() < 0.2


def test_speeds_on_a_topic_of_their_own_are_no_second_arm(tmp_path):
    def make(s):
        s.bare("/joints/a", 40, arm := s.moved(6))
        s.bare("/joints/b", 40, speeds_of(arm))

    guess = guessed(tmp_path, make)[1]
    assert (guess.topics("state"), guess.topics("observations"), guess.doubts) == ({"/joints/a"}, {"/joints/b"}, [])


def test_an_arms_pose_is_observed_and_an_acknowledgement_is_no_pedal(tmp_path):
    guess = guessed(tmp_path, realman)[1]
    assert guess.topics("observations") == {"/rm_driver/udp_arm_position"}
    assert "pedal" not in guess.left_out["/rm_driver/set_gripper_position_result"]


def test_a_gripper_that_moves_without_a_command_is_remarked_on(tmp_path):
    def make(s):
        s.joints("/arm/command", 30, NAMES, arm := s.moved(6))
        s.joints("/joint_states", 30, [*NAMES, "finger"], s.follow([*arm, 0.04 * s.squeezed()], noise=0))

    assert "`gripper` moves, but no recorded command explains it" in guessed(tmp_path, make)[1].notes[0]


def test_an_arm_that_moves_under_a_resting_command_is_unsettled(tmp_path):
    def guided(s):
        s.joints("/joint_states", 30, NAMES, arm := s.moved(6))
        s.joints("/arm/command", 30, NAMES, [joint[500] + 0 * GRID for joint in arm])

    guess = guessed(tmp_path, guided)[1]
    assert guess.doubts == ["The recordings cannot tell what moves `arm`, as /arm/command rests."]
    assert not guess.groups["action"]
    assert guess.other_choice.groups["action"]["arm"].settings == {"next_state": "arm"}


def test_a_moving_command_that_no_joint_follows_is_not_dropped_in_silence(tmp_path):
    def make(s):
        s.joints("/arm/command", 30, NAMES, arm := s.moved(6))
        s.joints("/joint_states", 30, NAMES, s.follow(arm))
        s.number("/turntable/command", 30, s.squeezed())

    guess = guessed(tmp_path, make)[1]
    assert "whether /turntable/command belongs in the action" in guess.doubts[0]
    assert guess.other_choice.topics("action") == {"/arm/command", "/turntable/command"}
