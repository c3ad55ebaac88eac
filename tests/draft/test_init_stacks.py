"""Drafts for whole teleoperation stacks, under their own names and under meaningless ones."""

import re

import numpy as np
import pytest
from typer.testing import CliRunner

import bagmill
import rig
import ros_actions
from aligned import Aligned
from bagmill.cli.main import app
from bagmill.draft.project_file import write_draft
from bagmill.errors import ProjectError
from bagmill.project.load import load_project
from drafting import drafted, guessed, names_of, profile_of
from lab import Lab
from messages import at, joints, said, ticks
from stacks import GRID, STACKS, Stack, aloha, numbered

NAMES = numbered("j", 6)


def pair(s, state="/follower/joint_states", command="/leader/joint_states", lag=0.08, resting=()):
    arm = s.moved(6, resting)
    s.expect(s.joints(state, 30, NAMES, s.follow(arm, lag)), s.joints(command, 30, NAMES, arm))


def one_arm_rests(s):
    pair(s, "/left/follower", "/left/leader")
    pair(s, "/right/follower", "/right/leader", resting=range(6))


def arms_move_alike(s):
    """As in lifting a box: the right hand does much the same as the left, a moment later."""
    left = s.moved(6)
    right = [joint + 0.15 * own for joint, own in zip(s.follow(left, 0.15, 0), s.moved(6), strict=True)]
    for side, arm in (("left", left), ("right", right)):
        s.expect(s.joints(f"/{side}/follower", 30, NAMES, s.follow(arm)), s.joints(f"/{side}/leader", 30, NAMES, arm))


def all_bare(s):
    """An arm, a gripper and a torso with no names at all, beside a battery and a counter."""
    for name, signals in (("arm", s.moved(6)), ("gripper", [s.squeezed()]), ("torso", s.moved(1))):
        s.expect(s.bare(f"/{name}/state", 30, s.follow(signals)), s.bare(f"/{name}/command", 30, signals))
    s.number("/charge", 10, 24 - GRID / 50)
    s.number("/frames", 30, (GRID * 30).round())


def leader_in_degrees(s):
    arm = s.moved(6)
    state = s.joints("/joint_states", 30, NAMES[::-1], s.follow(arm)[::-1])
    s.expect(state, s.bare("/leader", 30, np.degrees(arm))[::-1])


def gripper_apart(s):
    """A gripper with topics and units of its own, whose force follows the command too."""
    pair(s)
    trigger = s.squeezed()
    s.expect(
        s.number("/gripper/width", 30, 0.08 * s.follow([trigger], 0.2, 0)[0]), s.number("/grip/cmd", 30, 255 * trigger)
    )
    s.number("/gripper/force", 30, 20 * (1 - s.follow([trigger], 0.4, 0)[0]) ** 2)


def no_lag(s):
    pair(s, lag=0.004)


def driven_by_speeds(s):
    arm = s.moved(6)
    state = s.joints("/joint_states", 30, NAMES, s.follow(arm))
    s.expect(state, s.bare("/velocity_controller/commands", 30, [500 * np.gradient(joint) for joint in arm]))


def grippers_close_together(s):
    trigger = s.squeezed()
    for side in ("left", "right"):
        pair(s, f"/{side}/follower", f"/{side}/leader")
        width = s.number(f"/{side}/gripper/width", 30, 0.08 * s.follow([trigger], 0.2, 0.002)[0])
        s.expect(width, s.number(f"/{side}/gripper/command", 30, 255 * trigger))


def only_poses(s):
    """Two arms that report no joints."""
    for side in ("left", "right"):
        target, trigger = s.moved(3), s.squeezed()
        state, sent = (f"/{side}/{who}_pose" for who in ("current", "target"))
        s.pose(state, 30, s.follow(target))
        s.pose(sent, 30, target)
        s.expect([(s.name(state), "pose")], [(s.name(sent), "pose")])
        s.expect(
            s.number(f"/{side}/gripper/state", 30, *s.follow([trigger])), s.number(f"/{side}/gripper/cmd", 30, trigger)
        )


def engaged_late(s):
    """The follower waits while the operator brings the leader to it."""
    arm = s.moved(6)
    held = [np.where(GRID < 2, joint[1500], joint) for joint in arm]
    s.expect(s.joints("/joint_states", 30, NAMES, s.follow(held)), s.joints("/operator/joint_states", 30, NAMES, arm))


def leader_turned_round(s):
    """Some of the leader's motors count the other way, from another zero."""
    arm = s.moved(6)
    turned = [sign * joint + np.pi for sign, joint in zip([1, -1, -1, 1, 1, -1], arm, strict=True)]
    s.expect(s.joints("/joint_states", 30, NAMES, s.follow(arm)), s.bare("/dynamixel/positions", 30, turned))


def switched_gripper(s):
    pair(s)
    closed = (s.squeezed() < 0.5).astype(float)
    state = s.joints("/tool/joint_states", 30, ["finger_joint"], s.follow([0.8 * closed], 0.3))
    s.expect(state, s.bare("/close", 30, [closed], "std_msgs/msg/Bool", lambda v: {"data": bool(v[0])}))


def speeds_beside_a_base(s):
    """Both commands are called cmd_vel, and the arm reports its joints in another order."""
    arm, order = s.moved(6), [2, 1, 0, 3, 4, 5]
    state = s.joints("/ur/joint_states", 50, [NAMES[n] for n in order], s.follow([arm[n] for n in order]))
    s.expect([state[n] for n in order], s.bare("/ur/cmd_vel", 50, [500 * np.gradient(joint) for joint in arm]))
    s.base("/ridgeback/cmd_vel")


def constant_beside_a_copy(s):
    """A driver's own message repeats the joints, beside a setpoint that rests."""
    measured, kind = s.follow(arm := s.moved(7)), "flexiv_msgs/msg/RobotStates"
    names = [f"a{number}" for number in range(7)]
    s.expect(s.joints("/lbr/joint_states", 50, names, measured), s.bare("/lbr/command", 50, arm))
    s.bare("/lbr/state", 50, measured, kind, lambda v: {"q": v, "theta": [0.5] * 7})


def slow_state(s):
    arm = s.moved(6)
    s.expect(s.joints("/a/joint_states", 6, NAMES, s.follow(arm, 0.3)), s.joints("/b/joint_states", 30, NAMES, arm))


RIGS = (*STACKS, one_arm_rests, arms_move_alike, all_bare, leader_in_degrees, gripper_apart, no_lag, driven_by_speeds)
RIGS += (grippers_close_together, only_poses, engaged_late, leader_turned_round, switched_gripper, slow_state)
RIGS += (speeds_beside_a_base, constant_beside_a_copy)


def draft(folder, make, seed=0, **options):
    make(s := Stack(seed, **options))
    s.write(folder / "in/a.mcap")
    return s, write_draft(folder / "in", folder)


def profile_in(folder):
    [profile] = load_project(folder).settings.profiles.values()
    return profile


def quick(*names):
    return [make if make.__name__ in names else pytest.param(make, marks=pytest.mark.slow) for make in RIGS]


@pytest.mark.parametrize("make", quick("piper", "unitree", "openarm", "all_bare"))
def test_a_stack_is_drafted_right_and_converts(tmp_path, make):
    s, guess = guessed(tmp_path, make)
    s.check(profile := profile_of(guess))
    piece = Aligned(tmp_path / "in/a.mcap", profile.model_dump(exclude_unset=True)).only
    assert piece.facts.status == "ok"


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.soak)])
@pytest.mark.parametrize("make", quick("piper", "arms_move_alike", "one_arm_rests", "leader_in_degrees"))
def test_with_nonsense_for_every_name_a_draft_is_right_or_says_that_it_cannot_tell(tmp_path, make, seed):
    s, guess = guessed(tmp_path, make, seed, nonsense=True)
    if not guess.doubts:
        s.check(profile_of(guess))
        return
    unclear = one_arm_rests, no_lag, driven_by_speeds, speeds_beside_a_base, aloha, grippers_close_together
    assert make in unclear, "the others hold the evidence"


@pytest.mark.parametrize(("widths", "initial"), [((0.08, 0.08), (0.08,)), ((0.08, 0), None)])
def test_goals_in_another_unit_begin_with_the_one_that_fits_every_capture(tmp_path, widths, initial):
    for seed, width in enumerate(widths):
        pair(s := Stack(seed))
        asked = np.where((GRID > 2) & (GRID < 4), 0.08 - width, width)
        s.joints("/franka_gripper/joint_states", 30, ["finger"], s.follow([asked / 2], 0.2, 0))
        for t, goal in (2, 0.08 - width), (4, width):
            s.once("/franka_gripper/move/goal", "franka_gripper/msg/MoveActionGoal", t, {"goal": {"width": goal}})
        s.write(tmp_path / f"My Arm/{seed}.mcap")
    [gripper] = (part for name, part in drafted(tmp_path)[0].action.items() if "gripper" in name)
    assert gripper.initial == initial


def test_a_file_for_each_array_keeps_the_gripper_in_the_state(tmp_path):
    s, folder = Stack(0), tmp_path / "My Arm/run1"
    arm, trigger = s.moved(7), s.squeezed()
    arrays = {"action": [*s.moved(3), trigger], "proprio_joints": arm, "proprio_gripper_state": s.follow([trigger])}
    folder.mkdir(parents=True)
    for name, signals in arrays.items():
        np.savez(folder / f"demo_{name}", data=np.transpose(signals)[::25].squeeze())
    topics = [part.topic[0] for part in drafted(tmp_path)[0].state.values()]
    assert topics == ["/demo_proprio_joints/data", "/demo_proprio_gripper_state/data"]


def twins_on_one_topic(s):
    arm, names = s.moved(6), [f"{side}_{name}" for side in ("right", "left") for name in NAMES]
    commands = [key for side in ("right", "left") for key in s.bare(f"/{side}/commands", 30, arm)]
    s.expect(s.joints("/joint_states", 30, names, s.follow(arm) * 2), commands)


def twins_on_two_topics(s):
    followed = s.follow(arm := s.moved(6))
    for side in "left", "right":
        s.expect(s.joints(f"/{side}/follower", 30, NAMES, followed), s.joints(f"/{side}/leader", 30, NAMES, arm))


@pytest.mark.parametrize("make", [twins_on_one_topic, twins_on_two_topics])
def test_only_names_tell_apart_two_arms_that_move_exactly_alike(tmp_path, make):
    s, guess = guessed(tmp_path, make)
    s.check(profile_of(guess))
    guess = guessed(tmp_path, make, nonsense=True)[1]
    assert "as they move alike" in guess.doubts[-1]
    assert len(guess.topics("action")) == 2


def test_the_evidence_outweighs_names_that_say_the_opposite(tmp_path):
    draft(tmp_path, lambda s: pair(s, "/arm/command", "/arm/state"))[0].check(profile_in(tmp_path))


def test_an_unsettled_draft_names_its_line_and_either_choice_then_loads(tmp_path):
    path = draft(tmp_path, lambda s: pair(s, "/a/joint_states", "/b/joint_states", lag=0.004))[1].path
    text = path.read_text()
    line = text[: text.index("    unsettled:")].count("\n") + 1
    with pytest.raises(ProjectError, match=rf"line {line}: .*cannot tell which of /./joint_states and"):
        bagmill.open(tmp_path)
    start, first, second, end = re.fullmatch(
        r"(.*?)    unsettled:.*?\n(.*)    # The second choice.*?\n(.*?\n)(\ndatasets:.*)", text, re.DOTALL
    ).groups()
    chosen = set()
    for choice in (first, re.sub(r"(?m)^    # ", "    ", second)):
        path.write_text(start + choice + end)
        profile = profile_in(tmp_path)
        chosen.add((*profile.state["arm"].topic, *profile.action["arm"].topic))
    assert chosen == {("/a/joint_states", "/b/joint_states"), ("/b/joint_states", "/a/joint_states")}


def test_the_command_that_all_captures_have_beats_a_policys_in_one(tmp_path):
    for seed in range(4):
        s = Stack(seed)
        arm = s.moved(6)
        s.joints("/joint_states", 20, NAMES, s.follow(arm))
        s.joints("/leader/joint_states", 20, NAMES, arm if seed else [0 * GRID] * 6)
        if not seed:
            s.joints("/policy/command", 20, NAMES, arm)
        s.write(tmp_path / f"My Arm/{seed}.mcap")
    profile, text = drafted(tmp_path)
    assert [part.topic for part in profile.action.values()] == [("/leader/joint_states",)]
    assert "/policy/command: only 1 of 4 captures have it" in text


@pytest.mark.slow
def test_the_terminal_gives_the_evidence_and_all_that_was_left_out(tmp_path):
    leader_in_degrees(s := Stack(0))
    s.sent += said("/pedal", (1, True), (1.2, False), (4, True), (4.2, False)) + said("/on", (1, True), (4, False))
    s.number("/grip_force", 30, s.moved(1)[0])
    s.write(tmp_path / "in/a.mcap")
    (tmp_path / "in/side.mp4").write_bytes(b"pictures")
    output = CliRunner().invoke(app, ["init", str(tmp_path / "in"), "--project", str(tmp_path)]).output
    for words in (
        "/joint_states follows it after about 80 ms",
        "`episodes: {by: topic, topic: /pedal, start: true, stop: true}`",
        "`episodes: {by: topic, topic: /on}`",
        "/grip_force: it neither leads nor follows",
        "side.mp4: ",
        "/leader is in other units",
        "scale: [0.017",
    ):
        assert words in output
    assert Lab.run_stages(mill := bagmill.open(tmp_path)).ok
    assert mill.episodes()["status"].to_list() == ["ok"]


@pytest.mark.slow
def test_a_recorders_task_description_is_the_task(tmp_path):
    rig.Rig(cameras=()).write(tmp_path / "My Arm/a.mcap", metadata={"task_description": "fold the towel"})
    drafted(tmp_path)
    Lab.run_stages(mill := bagmill.open(tmp_path))
    assert mill.episodes()["task"].to_list() == ["fold the towel"]


def test_goals_are_drafted_as_the_action(tmp_path):
    arm, gripper = ros_actions.Action(ros_actions.ARM), ros_actions.Action(ros_actions.GRIPPER)
    arm.report(1.5, arm.send(0.5, ros_actions.move([0, 0], [1, -1], 1)), ros_actions.SUCCEEDED)
    gripper.report(2.5, gripper.send(2, {"command": {"position": 0.04}}), ros_actions.SUCCEEDED)
    moved = [(t, np.interp(t, [0.52, 1.52], [0, 1]), np.interp(t, [2, 2.5], [0, 0.04])) for t in ticks(50, 4)]
    state = [joints(t, a=a, b=-a, finger=finger) for t, a, finger in moved]
    path = ros_actions.write(tmp_path / "My Arm/a.mcap", [*state, *arm.sent, *gripper.sent])
    profile = drafted(tmp_path)[0]
    assert names_of(profile.action) == {"arm": ("a", "b"), "gripper": ("finger",)}
    values = Aligned(path, profile.model_dump(exclude_unset=True)).values
    assert abs(values("action.arm") - values("state.arm")).max() < 0.05
    assert values("action.gripper")[[0, -1], 0].tolist() == [0, 0.04]


def test_the_rate_is_measured_where_the_clock_runs_forward(tmp_path):
    takes = [joints(t + 0.02 * take, a=np.sin(t)) for take in range(5) for t in ticks(10, 4)]
    rig.write(tmp_path / "My Arm/a.mcap", takes)
    assert drafted(tmp_path)[0].fps == 10


def test_a_long_capture_is_judged_by_windows_from_all_over_it(tmp_path):
    def angles(t):
        return [np.sin(speed * t) * (t > 20) for speed in (1.1, 1.7, 2.3)]

    state = [joints(t, "/x", **dict(zip("cba", angles(t - 0.1)[::-1], strict=True))) for t in ticks(16, 70)]
    sent = [rig.Sent("/y", "std_msgs/msg/Float64MultiArray", at(t), {"data": angles(t)}) for t in ticks(30, 70)]
    rig.write(tmp_path / "My Arm/a.mcap", sorted(state + sent, key=lambda message: message.log_ns))
    profile, text = drafted(tmp_path)
    assert names_of(profile.action) == names_of(profile.state) == {"arm": ("a", "b", "c")}
    assert "/x follows it after about 100 ms" in text
