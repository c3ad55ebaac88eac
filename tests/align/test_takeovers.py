"""An action with `when` takes each step's command from whoever is driving."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from aligned import Aligned
from bagmill.errors import CaptureError
from bagmill.project.profile import Profile
from bagmill.training import StepDataset
from lab import Lab
from messages import at, joints, plan, record, said, seconds, state_only, ticks
from rig import Sent, write

TURNS = ((1.505, 3.005), (4.505, 5.505))


def is_human(t, turns=TURNS):
    return np.any([(t >= start) & (t < end) for start, end in turns], axis=0)


def policy(t):
    return {"a": 0.5 * np.sin(t), "b": 1 + 0.5 * np.cos(1.3 * t)}


def leader(t):
    return {"b": 0.7 + 0.5 * np.cos(1.3 * t), "a": 0.4 + 0.5 * np.sin(t)}


def follower(turns=TURNS, seconds=7, speed=3.0):
    """The joints follow whoever drives, with a lag and a limit to their speed."""
    pose, messages = np.array([*policy(0).values()]), []
    for t in ticks(50, seconds):
        messages.append(joints(t, a=pose[0], b=pose[1]))
        told = leader(t) if is_human(t, turns) else policy(t)
        pose = pose + np.clip(0.3 * (np.array([told["a"], told["b"]]) - pose), -speed / 50, speed / 50)
    return messages


def flag(turns=TURNS):
    return said("/intervention", *((t, t == start) for start, end in turns for t in (start, end)))


def commands(topic, hz, command, is_sent=lambda _: True, seconds=7):
    return [joints(t, topic, **command(t)) for t in ticks(hz, seconds) if is_sent(t)]


def profile(fps=30, **keys):
    arm = {"when": "intervention", "field": "position", "then": {"topic": "/leader"}, "else": {"topic": "/policy"}}
    annotations = {"intervention": {"topic": "/intervention", "default": False}}
    return state_only() | {"fps": fps, "annotations": annotations, "action": {"arm": arm | keys}}


def in_force(t, sent):
    """At each time, the last command that was sent by the one then driving."""
    sent = [
        (s.fields["header"]["stamp"], s.topic, dict(zip(s.fields["name"], s.fields["position"], strict=True)))
        for s in sent
    ]
    sent = sorted(
        (stamp, [told["a"], told["b"]])
        for stamp, topic, told in sent
        if is_human((stamp - at(0)) / 1e9) == (topic == "/leader")
    )
    return [sent[np.searchsorted([stamp for stamp, _ in sent], at(time), "right") - 1][1] for time in t]


FOLLOWER, FLAG = follower(), flag()
POLICY, LEADER = commands("/policy", 10, policy), commands("/leader", 50, leader)
OWN_TURNS = [*commands("/policy", 10, policy, lambda t: not is_human(t)), *commands("/leader", 50, leader, is_human)]


@pytest.mark.parametrize(("otherwise", "fps"), [(None, 30), (0.0, 200), (np.nan, 50)], ids=["silent", "parked", "NaN"])
def test_the_branch_that_is_not_in_force_may_do_anything(tmp_path, fps, otherwise):
    idle = commands("/leader", 50, lambda _: dict.fromkeys("ba", otherwise), lambda t: not is_human(t))
    found = Aligned(record(tmp_path, FOLLOWER, FLAG, OWN_TURNS, idle * (otherwise is not None)), profile(fps))
    facts = found.only.facts
    assert (facts.partial, facts.flags, facts.defects, facts.steps) == (False, [], (), 7 * fps + 1)
    assert found.schema.names("action") == ["a", "b"]
    assert found.values("action.arm").tolist() == in_force(seconds(found.only), OWN_TURNS)


def test_where_both_always_send_each_step_has_its_drivers_last_command(tmp_path):
    found = Aligned(record(tmp_path, FOLLOWER, FLAG, POLICY, LEADER), profile(200))
    t, human = seconds(found.only), found.only.episode.annotations["intervention"]
    expected = np.where(human, leader(np.floor(t * 50 + 1e-6) / 50)["a"], policy(np.floor(t * 10 + 1e-6) / 10)["a"])
    assert human.tolist() == is_human(t).tolist()
    np.testing.assert_allclose(found.values("action.arm")[:, 0], expected)


@pytest.mark.parametrize("late", [-0.04, 0.04])
def test_a_parked_value_is_no_command_where_the_flag_is_early_or_late(tmp_path, late):
    parked = commands("/leader", 50, lambda _: {"a": -2.0, "b": -2.0}, lambda t: not is_human(t))
    shifted = flag([(start + late, end + late) for start, end in TURNS])
    assert Aligned(record(tmp_path, FOLLOWER, shifted, OWN_TURNS, parked), profile(100)).values("action.arm").min() > -1


def test_a_branch_may_be_absent_unless_it_comes_into_force(tmp_path):
    rollout = Aligned(record(tmp_path, follower([(9, 9)]), POLICY), profile())
    assert (rollout.only.facts.flags, rollout.only.facts.steps) == ([], 211)
    teleoperated = Aligned(
        record(tmp_path, follower([(0, 9)]), said("/intervention", (0.01, True)), LEADER), profile(names=["a", "b"])
    )
    assert (teleoperated.only.facts.flags, teleoperated.schema) == ([], rollout.schema)
    with pytest.raises(
        CaptureError, match=r"intervention is true in it, so action.arm.then reads /leader.*no such topic"
    ):
        Aligned(record(tmp_path, FOLLOWER, FLAG, POLICY), profile())


@pytest.mark.slow
@pytest.mark.parametrize("silence", [(1.9, 2.9), (1.5, 2.5), (1.5, 3.1), (2, 3.1)])
@pytest.mark.parametrize("names", [{}, {"field": "position[0:2]", "names": ["x", "y"]}], ids=["joints", "others"])
def test_the_branch_in_force_must_be_live(tmp_path, silence, names):
    sent = commands("/leader", 50, leader, lambda t: not silence[0] < t < silence[1])
    first, second = Aligned(record(tmp_path, FOLLOWER, FLAG, POLICY, sent), profile(**names)).pieces
    assert "action.arm.then was silent" in first.facts.reason
    assert seconds(first)[-1] < silence[0] + 0.03
    assert seconds(second)[0] == pytest.approx(min(silence[1], 3.005), abs=0.03)


def test_a_parked_value_does_not_stand_in_for_a_branch_that_never_wakes(tmp_path):
    parked = commands("/leader", 50, lambda _: {"a": -2.0, "b": -2.0}, lambda t: not is_human(t))
    pieces = Aligned(record(tmp_path, FOLLOWER, FLAG, POLICY, parked), profile()).pieces
    assert [piece.episode.annotations["intervention"].any() for piece in pieces] == [False] * 3


def test_no_command_from_before_a_brief_take_over_comes_back(tmp_path):
    turns = [(2.01, 2.07)]
    sent = commands("/policy", 10, policy, lambda t: not 2.01 < t < 2.35)
    found = Aligned(record(tmp_path, follower(turns), flag(turns), sent, LEADER), profile(10))
    assert found.values("action.arm")[21:24, 0] == pytest.approx([leader(2.06)["a"]] * 3)


def test_a_gripper_keeps_its_last_command_and_takes_no_old_one(tmp_path):
    def sent(topic, *timed):
        return [Sent(topic, "std_msgs/msg/Float64", at(t), {"data": value}) for t, value in timed]

    settings = profile(field="data", then={"topic": "/leader", "scale": 0.01})
    streams = sent("/policy", (0, 1), (2.2, 0.9), (3.51, 0.8)), sent("/leader", (0.5, 50), (2.01, 20))
    found = Aligned(record(tmp_path, FOLLOWER, FLAG, *streams), settings)
    t = seconds(found.only)
    assert found.values("action.arm")[:, 0].tolist() == np.select([t < 2.01, t < 3.51], [1, 0.2], 0.8).tolist()


def test_a_planner_sets_out_from_where_the_person_left_the_arm(tmp_path):
    arm = [joints(t, a=float(np.interp(t, [0, 1, 1.5, 2, 4, 5], [0, 1, 1, 5, 5, 3])), b=0.0) for t in ticks(50, 6)]
    sent = commands("/leader", 50, lambda t: {"a": float(np.interp(t, [1.5, 2], [1, 5])), "b": 0.0}, seconds=3)
    plans = [plan(0, [(1, [1, 0])]), plan(2, [(1, [9, 0])]), plan(4, [(1, [3, 0])])]
    settings = profile(2) | {}
    settings["action"]["arm"]["else"] = {"topic": "/plan", "field": "positions"}
    found = Aligned(record(tmp_path, arm, flag([(1.4, 3)]), sent, plans), settings)
    assert found.values("action.arm")[:, 0].tolist() == [0, 0.5, 1, 1, 5, 5, 5, 5, 5, 4, 3, 3, 3]


def test_a_flag_that_changes_while_its_stream_is_silent_leaves_a_gap(tmp_path):
    stream = said("/intervention", *((t, bool(is_human(t))) for t in ticks(20, 7) if not 2.5 < t < 3.5))
    first, second = Aligned(record(tmp_path, FOLLOWER, stream, POLICY, LEADER), profile()).pieces
    assert "intervention is unknown" in first.facts.reason
    assert (seconds(first)[-1], seconds(second)[0]) == pytest.approx((2.5, 3.5), abs=0.04)


def test_joints_take_their_calibration_in_both_branches_and_must_match(tmp_path):
    path = record(tmp_path, FOLLOWER, FLAG, OWN_TURNS)
    moved = Aligned(path, profile(), joint_offsets={"a": 10}).values("action.arm")
    np.testing.assert_allclose(moved - Aligned(path, profile()).values("action.arm"), [[10, 0]] * len(moved))
    renamed = commands("/leader", 50, lambda t: {"la": leader(t)["a"], "lb": leader(t)["b"]})
    path = record(tmp_path, FOLLOWER, FLAG, POLICY, renamed)
    with pytest.raises(CaptureError, match=r"has the values a, b, but action.arm.then has la, lb"):
        Aligned(path, profile())
    paired = profile(names=["a", "b"], then={"topic": "/leader", "names": ["la", "lb"]})
    np.testing.assert_allclose(Aligned(path, paired, joint_offsets={"a": 10}).values("action.arm"), moved, atol=1)


@pytest.mark.parametrize("fps", [10, *(pytest.param(fps, marks=pytest.mark.slow) for fps in (30, 60))])
def test_rows_take_the_column_in_force(tmp_path, fps):
    t = np.arange(210) / 30
    human, columns = is_human(t), {"timestamp": t, "human": is_human(t)}
    told = np.where(human, leader(t)["a"], policy(t)["a"])
    columns |= {
        "q": np.append(told[:3], told[:-3]),
        "leader": np.where(human, told * 100, np.nan),
        "policy": np.where(human, 0, told),
    }
    settings = profile(fps, field="data", then={"topic": "/leader", "scale": 0.01})
    settings |= {"state": {"arm": {"topic": "/q"}}, "annotations": {"intervention": {"topic": "/human"}}}
    lab = Lab(tmp_path, settings, formats=["hdf5"])
    pl.DataFrame(columns).write_parquet(lab.source / "a.parquet")
    lab.stages()
    assert set(lab.episodes()["flags"][0]) <= {"resampled"}
    with lab.hdf5() as file:
        np.testing.assert_allclose(file["action"][:, 0], told[np.arange(len(file["action"])) * 30 // fps], atol=1e-6)


def test_damage_leaves_the_driver_and_the_subtask_unknown_until_they_are_told_again(tmp_path):
    sent = [*FOLLOWER, *FLAG, *POLICY, *LEADER, *said("/subtask", (0, "a"), (3, "b"), (6, "c"))]
    path = write(tmp_path / "a.mcap", sorted(sent, key=lambda m: m.log_ns), chunk_size=3000, compression="zstd")
    content = bytearray(path.read_bytes())
    content[len(content) * 36 // 100 : len(content) * 36 // 100 + 700] = bytes(700)
    path.write_bytes(content)
    settings = profile()
    settings["annotations"]["subtask"] = {"topic": "/subtask"}
    first, second = Aligned(path, settings).pieces
    assert (seconds(first)[-1] < 3, seconds(second)[0]) == (True, pytest.approx(4.505))
    assert second.episode.annotations["subtask"].tolist() == np.where(seconds(second) < 6, "", "c").tolist()


@pytest.mark.slow
@pytest.mark.parametrize("fps", [30, 12])
def test_take_overs_fall_on_the_same_steps_in_every_format(tmp_path, fps):
    lab = Lab(tmp_path, profile(fps))
    write(lab.source / "a.mcap", sorted([*FOLLOWER, *FLAG, *OWN_TURNS], key=lambda m: m.log_ns))
    lab.stages()
    t = np.arange(7 * fps + 1) / fps
    for name in ("hdf5", "lerobot", "rlds"):
        steps = StepDataset(lab.latest() / name)
        items = [steps[step] for step in range(len(t))]
        assert [bool(item["intervention"]) for item in items] == is_human(t).tolist()
        np.testing.assert_allclose([item["action"] for item in items], in_force(t, OWN_TURNS), atol=1e-6)


TAPS = [(start, start + 0.1) for start in ticks(2.5, 6.1, 0.805)]


@pytest.mark.slow
@pytest.mark.parametrize(("turns", "speed"), [(TURNS, 0.8), (TURNS, 50), (TAPS, 1)], ids=["slow", "fast", "taps"])
def test_the_checks_find_no_fault_in_a_take_over(tmp_path, turns, speed):
    lab = Lab(tmp_path, profile(), formats=["hdf5"])
    write(
        lab.source / "a.mcap",
        sorted([*follower(turns, speed=speed), *flag(turns), *POLICY, *LEADER], key=lambda m: m.log_ns),
    )
    lab.stages()
    assert lab.episodes()["findings"].to_list() == [[]]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"when": "interventoin"}, "Did you mean 'intervention'"),
        ({"else": None}, "go together"),
        ({"resample": "linear"}, "always held"),
        ({"then": {"tf": {"parent": "a", "child": "b"}, "field": None}}, "takes no `tf`"),
    ],
)
def test_branches_that_do_not_fit_are_refused(keys, problem):
    with pytest.raises(ValidationError, match=problem):
        Profile.model_validate(profile(**keys))
