"""Values that no robot had are mended or kept out, and sound values that look like them stay in."""

import numpy as np
import pytest
from scipy.interpolate import BPoly
from scipy.spatial.transform import Rotation

import bagmill
from aligned import Aligned
from lab import Lab
from messages import at, joints, record, seconds, state_only, ticks
from rig import SECOND, Rig, Sent

COMMANDED = state_only() | {"action": {"arm": {"topic": "/command", "field": "position"}}}


def wave(t):
    return {"a": np.sin(t), "b": 0.5 * np.cos(2 * t), "c": 0.3 + 0.1 * t}


def waving(topic="/joint_states", hz=100, end=4, lead=0.0):
    return [joints(t, topic, **wave(t + lead)) for t in ticks(hz, end)]


def is_published(tmp_path, profile, *streams):
    lab = Lab(tmp_path, profile, ["hdf5"])
    record(lab.source, *streams)
    lab.stages()
    return bool(lab.versions())


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30, 65535, -999])
@pytest.mark.parametrize("topic", ["/joint_states", "/command"])
def test_an_error_code_is_a_missing_sample(tmp_path, topic, bad):
    messages = waving() + waving("/command", lead=0.1)
    for each in [each for each in messages if each.topic == topic][100:103]:
        each.fields["position"][1] = bad
    found = Aligned(record(tmp_path, messages), COMMANDED)
    truth = wave(seconds(found.only))["b"]
    assert abs(found.values("state.arm")[:, 1] - truth).max() < 0.001
    assert abs(found.values("action.arm")[:, 1] - truth).max() < 0.11
    assert sum(timing.dropped for timing in found.only.facts.timings.values()) == 3


@pytest.mark.parametrize("closed", [1, 255, 65535, 70_000])
def test_a_gripper_that_switches_far_keeps_its_commands(tmp_path, closed):
    commands = [joints(t, "/command", finger=closed * (1 < t < 1.5)) for t in ticks(50, 4)]
    found = Aligned(record(tmp_path, waving(), commands), COMMANDED)
    assert np.unique(found.values("action.arm")).tolist() == [0, closed]


@pytest.mark.parametrize("hz", [1, 10, 47, 100, 330])
@pytest.mark.parametrize("topic", ["/joint_states", "/command", "/other"])
def test_a_second_publisher_keeps_the_episode_out(tmp_path, topic, hz):
    rival = [joints(t, topic, a=-1.0, b=0.9, c=2.0) for t in ticks(hz, 4, 0.0042)]
    profile = state_only() | {"action": {"arm": {"topic": ["/command", "/other"], "field": "position"}}}
    assert not is_published(tmp_path, profile, waving(), waving("/command", 50, lead=0.1), rival)


def test_publishers_that_agree_or_take_turns_stay_in(tmp_path):
    relayed = [joints(t, **wave(t)) for t in ticks(30, 4, 0.001)]
    first, second = waving("/command", 50, 2), waving("/other", 50)[101:]
    profile = state_only() | {"action": {"arm": {"topic": ["/command", "/other"], "field": "position"}}}
    assert is_published(tmp_path, profile, waving(), relayed, first, second)


def test_zeros_between_the_velocities_of_a_joystick_are_a_second_publisher(tmp_path):
    def twist(t, speed):
        return Sent("/cmd_vel", "geometry_msgs/msg/Twist", at(t), {"linear": {"x": speed}})

    profile = state_only() | {"action": {"base": {"topic": "/cmd_vel"}}}
    taps = [twist(t, 0.5 * (round(t * 20) in (7, 12, 30, 34, 55))) for t in ticks(20, 4)]
    assert is_published(tmp_path / "taps", profile, waving(), taps)
    rivals = [twist(t, 0.5) for t in ticks(20, 4)] + [twist(t, 0) for t in ticks(10, 4, 0.02)]
    assert not is_published(tmp_path / "rivals", profile, waving(), rivals)


@pytest.mark.parametrize(("value", "count"), [(-2.0, 3), (14.0, 40)])
def test_a_command_that_is_absurd_and_never_followed_keeps_the_episode_out(tmp_path, value, count):
    commands = waving("/command", 50, lead=0.1)
    for each in commands[70 : 70 + count]:
        each.fields["position"][0] = value
    assert not is_published(tmp_path, COMMANDED, waving(), commands)


@pytest.mark.parametrize(("silence", "steps"), [((2, 2.5), [61, 106]), ((3, 9), [91])])
def test_commands_that_die_while_the_arm_moves_on_are_a_gap(tmp_path, silence, steps):
    pieces = Aligned(Rig(seconds=6, silent={"/arm/command": silence}).write(tmp_path / "run.mcap")).pieces
    assert [each.facts.steps for each in pieces] == pytest.approx(steps, abs=1)
    assert all("action.arm" in each.facts.reason and "moved on" in each.facts.reason for each in pieces)
    assert pieces[-1].holds_end == (len(steps) == 2)


def test_commands_that_stop_while_the_arm_settles_or_rests_are_no_gap(tmp_path):
    def told(t):
        return min(t, 1.5) + max(0, t - 3)

    commands = [joints(t, "/command", a=told(t)) for t in ticks(50, 5) if not 1.5 < t < 3]
    state = [joints(t, a=told(t - 0.3)) for t in ticks(100, 5)]
    assert not Aligned(record(tmp_path, commands, state), COMMANDED).only.facts.partial


@pytest.mark.parametrize(("low", "turn"), [(-180, 360), (0, 360), (0, 2 * np.pi), (0, 4096), (-1, 2)])
def test_a_leap_in_any_unit_is_not_blended(tmp_path, low, turn):
    found = Aligned(record(tmp_path, [joints(t, a=low + 0.7 * t % 1 * turn) for t in ticks(23, 9)]), state_only())
    apart = ((found.values("state.arm")[:, 0] - low) / turn - 0.7 * seconds(found.only) + 0.5) % 1 - 0.5
    assert abs(apart).max() < 0.7 / 23 / 2 + 1e-6


@pytest.mark.parametrize("form", ["rotation vector", "millidegrees"])
def test_a_tool_that_rests_at_its_rotations_seam_stays_in(tmp_path, form):
    wobble = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.003, (201, 3)))
    turns = wobble * Rotation.from_rotvec([2.2214, -2.2215, 0])
    angles = turns.as_rotvec() if form == "rotation vector" else 1000 * turns.as_euler("xyz", degrees=True)
    poses = [
        joints(t, x=t, **dict(zip("abc", each, strict=True))) for t, each in zip(ticks(50, 4), angles, strict=True)
    ]
    assert is_published(tmp_path, state_only(), poses)


@pytest.mark.parametrize("unread", [0.0, -np.pi])
def test_one_value_for_all_joints_is_a_failed_read(tmp_path, unread):
    state = [joints(t, **(wave(t) if 0.5 < t < 3.98 else dict.fromkeys("abc", unread))) for t in ticks(100, 4)]
    found = Aligned(record(tmp_path, state), state_only())
    assert abs(found.values("state.arm") - np.array(list(wave(seconds(found.only)).values())).T).max() < 0.001


def test_commands_that_repeat_themselves_while_the_arm_moves_off_keep_the_episode_out(tmp_path):
    commands = [joints(t, "/command", **wave(min(t, 2.5) + 0.1)) for t in ticks(50, 4)]
    assert not is_published(tmp_path, COMMANDED, waving(), commands)


@pytest.mark.parametrize(("pace", "stays_in"), [(1, True), (0.5, False)])
def test_a_plan_that_is_run_more_slowly_than_it_says_is_kept_out(tmp_path, pace, stays_in):
    points = [{"positions": [x, -x], "time_from_start": 2 * x * SECOND} for x in (0, 1)]
    sent = Sent("/plan", "trajectory_msgs/msg/JointTrajectory", at(0.5), {"joint_names": ["a", "b"], "points": points})
    state = [joints(t, a=(x := np.clip((t - 0.55) * pace / 2, 0, 1)), b=-x) for t in ticks(50, 5)]
    profile = state_only() | {"action": {"arm": {"topic": "/plan", "field": "positions"}}}
    assert is_published(tmp_path, profile, state, [sent]) == stays_in


def plan(t, points, stamp=0):
    keys = "positions", "velocities", "accelerations"
    points = [
        dict(zip(keys, ([each] for each in given), strict=False), time_from_start=round(due * SECOND))
        for due, *given in points
    ]
    fields = {"header": {"stamp": stamp}, "joint_names": ["a"], "points": points}
    return Sent("/plan", "trajectory_msgs/msg/JointTrajectory", at(t), fields)


def setpoint_error(tmp_path, plans, arm):
    profile = state_only() | {"action": {"arm": {"topic": "/plan", "field": "positions"}}}
    found = Aligned(record(tmp_path, plans, [joints(t, a=float(arm(t - 0.03))) for t in ticks(100, 6)]), profile)
    return abs(found.values("action.arm")[:, 0] - arm(seconds(found.only))).max()


@pytest.mark.parametrize("given", [1, 2, 3], ids=["straight", "cubic", "quintic"])
def test_a_plan_runs_on_the_spline_that_its_points_give(tmp_path, given):
    points = [(0, 0, 0, 0), (1.5, 1, 0.8, -1), (3, 0.5, 0, 0)]
    spline = BPoly.from_derivatives([1, 2.5, 4], [each[1 : 1 + given] for each in points])
    sent = plan(1, [each[: 1 + given] for each in points])
    assert setpoint_error(tmp_path, [sent], lambda t: spline(np.clip(t, 1, 4))) < 1e-6


def test_a_plan_that_cuts_in_sets_out_at_the_speed_of_the_one_before(tmp_path):
    first = BPoly.from_derivatives([1, 5], [[0, 0], [2, 0]])
    second = BPoly.from_derivatives([2, 4], [[first(2), first.derivative()(2)], [-1, 0]])
    plans = [plan(1, [(0, 0, 0), (4, 2, 0)]), plan(2, [(2, -1, 0)])]
    assert (
        setpoint_error(tmp_path, plans, lambda t: np.where(t < 2, first(np.maximum(t, 1)), second(np.minimum(t, 4))))
        < 1e-6
    )


@pytest.mark.parametrize(
    ("later", "course"),
    [
        (plan(2, []), {1: 0, 2: 1}),
        (plan(2, []), {1: 0, 5: 4}),
        (plan(2, [(1, -1), (2, -2)], at(3)), {1: 0, 3: 2, 4: -1, 5: -2}),
        (plan(2, [(1, -1), (2, -2)], at(3)), {1: 0, 2: 1, 4: -1, 5: -2}),
        (plan(3, [(0.5, -1), (1, -2)], at(1.5)), {1: 0, 5: 4}),
    ],
    ids=["empty stops", "empty is rejected", "future waits", "future sets out at once", "past is rejected"],
)
def test_the_joints_tell_what_the_controller_made_of_a_plan(tmp_path, later, course):
    plans = [plan(1, [(0, 0), (4, 4)]), later]
    assert setpoint_error(tmp_path, plans, lambda t: np.interp(t, list(course), list(course.values()))) < 1e-6


def test_a_doubtful_plan_that_no_joint_can_settle_is_kept_out(tmp_path):
    profile = state_only() | {"action": {"arm": {"topic": "/plan", "field": "positions"}}}
    plans = [plan(1, [(0, 0), (4, 4)]), plan(2, [])]
    assert not is_published(tmp_path, profile, plans, [joints(t, other=t) for t in ticks(50, 6)])
    assert bagmill.open(tmp_path).episodes()["flags"].to_list() == [["doubtful_plan"]]


@pytest.mark.parametrize(
    ("sent", "event"),
    [
        (lambda press: [(press, True)], True),
        (lambda press: [(press, True), (press + 0.02, False), (press + 0.03, True), (press + 0.3, False)], True),
        (lambda press: [(press + n / 20, n < 9) for n in range(18)], True),
        (lambda press: [(press + delay, True) for delay in (0, 0.5, 0.53, 0.56)], {}),
    ],
    ids=["once", "bouncing", "streamed", "a key that repeats"],
)
def test_one_pedal_toggles_however_it_reports_a_press(tmp_path, sent, event):
    pedal = [
        Sent("/pedal", "std_msgs/msg/Bool", at(t), {"data": down})
        for press in (1, 2.5, 3.5, 5)
        for t, down in sent(press)
    ]
    profile = state_only() | {"episodes": {"by": "topic", "topic": "/pedal", "start": event, "stop": event}}
    pieces = Aligned(record(tmp_path, waving(end=6), pedal), profile).pieces
    assert np.allclose([seconds(each)[[0, -1]] for each in pieces], [[1, 2.5], [3.5, 5]], atol=0.04)
    assert all(each.holds_end for each in pieces)


def test_a_gripper_in_its_own_unit_hides_no_motion_of_a_joint(tmp_path):
    lab = Lab(tmp_path, state_only(), ["hdf5"])
    record(lab.source, [joints(t, a=np.sin(t), b=0.0, g=1235.0) for t in ticks(50, 4)])
    lab.stages()
    assert lab.episodes().select("flags", "motion").row(0) == ([], pytest.approx(1.7, abs=0.1))


def test_a_closed_file_that_damage_leaves_no_episode_has_failed(lab):
    content = bytearray((path := lab.record("a.mcap", seconds=1.6)).read_bytes())
    content[len(content) // 4 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 4)
    path.write_bytes(content)
    assert "it is damaged" in lab.stages().failures["arm/a.mcap"]
