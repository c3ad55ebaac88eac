import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from messages import at, joints, record, seconds, state_only, ticks
from rig import Rig, Sent


def test_state_is_interpolated_and_keeps_the_nearer_stamp(tmp_path):
    found = Aligned(Rig(shuffle=True).write(tmp_path / "run.mcap"))
    episode, truth = found.only.episode, rig.joints_at(seconds(found.only))
    assert np.allclose(found.values("state.arm"), np.c_[truth["j1"], truth["j2"]], atol=6e-5)
    assert np.allclose(found.values("state.gripper")[:, 0], truth["finger"], atol=1e-5)
    assert np.array_equal(episode.stamps["state.arm"], (episode.time_ns + 5_000_000) // 10_000_000 * 10_000_000)


@pytest.mark.parametrize("fps", [30, 29.97, "30000/1001", 12.5])
def test_steps_lie_on_an_exact_grid(tmp_path, fps):
    rate = 30000 / 1001 if isinstance(fps, str) else fps
    found = Aligned(Rig(seconds=20, camera_hz=rate, joints_hz=50).write(tmp_path / "run.mcap"), rig.profile(fps=fps))
    episode = found.only.episode
    assert (episode.time_ns - episode.time_ns[0]).tolist() == [round(k * 1e9 / rate) for k in range(len(episode))]
    assert episode.frames["cameras.top"].tolist() == list(range(int(19.987 * rate) + 1))


def test_a_camera_slightly_slower_than_the_grid_repeats_a_frame_and_never_drifts(tmp_path):
    found = Aligned(Rig(seconds=40, camera_hz=29.97, joints_hz=50).write(tmp_path / "run.mcap"))
    assert abs(found.camera_errors()).max() <= 0.5 / 29.97 + 0.001
    assert np.count_nonzero(np.diff(found.only.episode.frames["cameras.top"]) == 0) == 1
    assert list(found.only.facts.timings.values())[-1].repeated == round(1 / found.only.facts.steps, 4)


def test_two_publishers_share_a_topic_at_their_own_rates(tmp_path):
    arm = [joints(t, b=2 * t, a=t) for t in ticks(100)]
    hand = [joints(t, finger=5 * t) for t in ticks(20, first=0.004)]
    found = Aligned(record(tmp_path, arm, hand), state_only(names=["finger", "a", "b"]))
    assert np.allclose(found.values("state.arm"), seconds(found.only)[:, None] * [5, 1, 2])


def test_two_publishers_on_one_topic_may_have_different_clocks(tmp_path):
    arm = [joints(t, a=t) for t in ticks(100)]
    hand = [joints(t, finger=t) for t in ticks(50)]
    for each in hand:
        each.fields["header"]["stamp"] -= 400 * rig.DAY
    values = Aligned(record(tmp_path, arm, hand), state_only(names=["a", "finger"])).values("state.arm")
    assert np.allclose(values[:, 0], values[:, 1], atol=0.0011)


@pytest.mark.parametrize(
    ("source", "names", "slopes"),
    [
        ({}, ("a", "b", "c"), [1, 2, 3]),
        ({"field": "position[1:]"}, ("b", "c"), [2, 3]),
        ({"field": "position[-1]", "names": ["tip"]}, ("tip",), [3]),
        ({"names": ["c", "a"], "scale": [10, -1]}, ("c", "a"), [30, -1]),
    ],
)
def test_joints_are_followed_by_name_however_they_were_chosen(tmp_path, source, names, slopes):
    stream = [
        joints(t, a=t, b=2 * t, c=3 * t) if k % 2 == 0 else joints(t, c=3 * t, a=t, b=2 * t)
        for k, t in enumerate(ticks(100))
    ]
    found = Aligned(record(tmp_path, stream), state_only(**source))
    assert found.schema.features[0].names == names
    assert np.allclose(found.values("state.arm"), seconds(found.only)[:, None] * slopes)


def test_a_list_of_topics_is_merged_and_needs_only_one(tmp_path):
    stream = [joints(t, "/old" if t < 1 else "new", a=t) for t in ticks(100)]
    found = Aligned(record(tmp_path, stream), state_only(topic=["/old", "/new", "/never"]))
    assert np.allclose(found.values("state.arm")[:, 0], np.arange(61) / 30)


def test_a_nan_is_a_missing_sample_of_its_own_joint(tmp_path):
    stream = [joints(t, a=math.nan if k % 7 == 3 else t, b=math.sin(9 * t)) for k, t in enumerate(ticks(30))]
    found = Aligned(record(tmp_path, stream), state_only())
    assert np.allclose(
        found.values("state.arm"), np.c_[seconds(found.only), np.sin(9 * seconds(found.only))], atol=1e-6
    )
    assert found.only.facts.timings["state.arm"].dropped == 9


def test_a_run_of_nans_is_a_gap(tmp_path):
    stream = [joints(t, a=t, b=math.nan if 1.5 < t < 2 else t) for t in ticks(100, 4)]
    first, _ = Aligned(record(tmp_path, stream), state_only()).pieces
    assert first.facts.reason == "state.arm (b) was silent or gave no usable value for 0.50 s after it"


@pytest.mark.parametrize("scale", [1, math.pi / 180])
def test_a_joint_that_wraps_goes_the_short_way(tmp_path, scale):
    def wrapped(angle):
        return (angle + math.pi) % math.tau - math.pi

    stream = [joints(t, turn=wrapped(5 * t) / scale, far=6.0 * (t > 1) / scale) for t in ticks(13, 3)]
    found = Aligned(record(tmp_path, stream), state_only(scale=scale))
    values = found.values("state.arm")
    assert abs(wrapped(values[:, 0] - 5 * seconds(found.only))).max() < 1e-6
    assert abs(values[:, 0]).max() <= math.pi
    assert values[:, 1].min() >= 0, "a joint that goes past π does not wrap"


def test_a_velocity_never_wraps(tmp_path):
    stream = [joints(t, field="velocity", a=3.0 * (-1) ** k) for k, t in enumerate(ticks(15))]
    assert abs(Aligned(record(tmp_path, stream), state_only(field="velocity")).values("state.arm")[1::2]).max() < 1e-6


def test_rotations_are_slerped_with_a_continuous_sign(tmp_path):
    times = np.array(ticks(8, 4))
    rotations = Rotation.from_rotvec(np.c_[2 * times, np.sin(times), 0.3 * times])
    quaternions = rotations.as_quat() * np.random.default_rng(0).choice([-1, 1], (len(times), 1))
    poses = [
        Sent(
            "/pose",
            "geometry_msgs/msg/PoseStamped",
            at(t),
            {
                "header": {"stamp": at(t)},
                "pose": {"position": {"x": t}, "orientation": dict(zip("xyzw", q, strict=True))},
            },
        )
        for t, q in zip(times, quaternions, strict=True)
    ]
    found = Aligned(record(tmp_path, poses), {"fps": 30, "state": {"tool": {"topic": "/pose", "field": "pose"}}})
    values, grid = found.values("state.tool"), seconds(found.only)
    assert found.schema.features[0].names == ("x", "y", "z", "qx", "qy", "qz", "qw")
    assert np.allclose(values[:, 0], grid)
    assert (Rotation.from_quat(values[:, 3:]) * Slerp(times, rotations)(grid).inv()).magnitude().max() < 1e-6
    assert np.allclose(np.linalg.norm(values[:, 3:], axis=1), 1)
    assert abs(np.diff(values[:, 3:], axis=0)).max() < 0.1


def test_integers_and_booleans_are_held_and_keep_their_type(tmp_path):
    status = [
        Sent(
            "/status",
            "vendor/msg/Status",
            at(t),
            {"header": {"stamp": at(t)}, "mode": 10 * k, "contact": k % 2 == 1, "temperatures": [t, 2 * t]},
        )
        for k, t in enumerate(ticks(10))
    ]
    observed = {name: {"topic": "/status", "field": name} for name in ("mode", "contact", "temperatures")}
    found = Aligned(
        record(tmp_path, status, [joints(t, a=t) for t in ticks(100)]), state_only() | {"observations": observed}
    )
    sample = np.arange(61) // 3
    assert found.values("observations.mode")[:, 0].tolist() == (10 * sample).tolist()
    assert found.values("observations.contact")[:, 0].tolist() == (sample % 2 == 1).tolist()
    assert [feature.dtype for feature in found.schema.features[1:]] == ["int64", "bool", "float64"]
    assert found.schema.features[-1].names == ("temperatures_0", "temperatures_1")


@settings(max_examples=25)
@given(st.lists(st.integers(0, 2000), min_size=1, max_size=30, unique=True), st.sampled_from([10, 29.97, 50]))
def test_the_action_is_always_the_last_command_at_or_before_the_step(tmp_path_factory, sent_ms, fps):
    commands = [joints(ms / 1000, "/command", a=float(ms)) for ms in sent_ms]
    path = record(tmp_path_factory.mktemp("run"), commands, [joints(t, a=t) for t in ticks(50, 3.2)])
    found = Aligned(path, state_only() | {"fps": fps, "action": {"arm": {"topic": "/command", "field": "position"}}})
    episode = found.only.episode
    expected = [max(ms for ms in sent_ms if at(ms / 1000) <= time) for time in episode.time_ns.tolist()]
    assert episode.values["action.arm"][:, 0].tolist() == expected
    assert episode.stamps["action.arm"].tolist() == [at(ms / 1000) for ms in expected]
    assert episode.time_ns[0] == at(min(sent_ms) / 1000)
    assert not found.only.facts.partial, "waiting for the first command loses nothing"


def with_gripper(**source):
    profile = rig.profile()
    profile["action"]["gripper"] |= source
    return profile


def test_an_uncommanded_part_takes_the_measured_position_or_its_initial_or_waits(tmp_path):
    path = Rig().write(tmp_path / "run.mcap")
    found = Aligned(path)
    early = seconds(found.only) < 0.706
    assert np.array_equal(found.values("action.gripper")[early], found.values("state.gripper")[early])
    assert not found.only.episode.stamps["action.gripper"][early].any()
    assert set(found.values("action.gripper")[~early, 0]) == {0.1, 0.9}
    assert set(Aligned(path, with_gripper(initial=0.33)).values("action.gripper")[early, 0]) == {0.33}
    waited = Aligned(path, with_gripper(names=["claw"])).only
    assert (seconds(waited)[0], waited.facts.cut_start.by) == (pytest.approx(0.713), "first command")


def test_a_beginning_that_is_lost_to_a_late_first_command_is_flagged(tmp_path):
    path = Rig(seconds=4, gripper=((1.8, 0.1),)).write(tmp_path / "run.mcap")
    assert Aligned(path, with_gripper(names=["claw"])).only.facts.flags == ["awaited_command"]
    assert Aligned(path, with_gripper(names=["claw"], initial=0.9)).only.facts.flags == []


def test_a_command_topic_that_is_absent_is_an_error_unless_initial_allows_it(tmp_path):
    path = Rig(gripper=()).write(tmp_path / "run.mcap")
    with pytest.raises(CaptureError, match=r"action.gripper reads /gripper/command.*no such topic.*`initial`"):
        Aligned(path)
    found = Aligned(path, with_gripper(initial="measured"))
    assert np.array_equal(found.values("action.gripper"), found.values("state.gripper"))
    assert found.only.facts.flags == ["never_commanded"]


def test_commands_for_single_joints_are_each_held(tmp_path):
    commands = [
        Sent("/one", "vendor/msg/SingleCommand", at(t), {"name": name, "cmd": t})
        for t, name in [(0.5, "b"), (1.0, "a"), (1.5, "b")]
    ]
    path = record(tmp_path, commands, [joints(t, a=-1.0, b=-2.0) for t in ticks(100)])
    found = Aligned(
        path, state_only() | {"fps": 2, "action": {"arm": {"topic": "/one", "field": "cmd", "names": ["a", "b"]}}}
    )
    assert found.values("action.arm").tolist() == [[-1, 0.5], [1, 0.5], [1, 1.5], [1, 1.5]]


def test_a_velocity_command_is_zero_after_its_timeout(tmp_path):
    twists = [
        Sent("/cmd_vel", "geometry_msgs/msg/Twist", at(t), {"linear": {"x": 1.0}, "angular": {"z": 2.0}})
        for t in (0, 1.5)
    ]
    action = {"base": {"topic": "/cmd_vel", "names": ["linear.x", "angular.z"], "timeout_s": 0.6}}
    found = Aligned(
        record(tmp_path, twists, [joints(t, a=t) for t in ticks(100)]), state_only() | {"fps": 2, "action": action}
    )
    assert found.values("action.base").tolist() == [[1, 2], [1, 2], [0, 0], [1, 2], [1, 2]]


def test_the_next_state_can_be_the_action(tmp_path):
    found = Aligned(
        record(tmp_path, [joints(t, a=t) for t in ticks(100)]),
        state_only() | {"action": {"arm": {"next_state": "arm"}}},
    )
    assert np.allclose(found.values("action.arm")[:, 0], np.arange(1, 61) / 30)
    assert np.allclose(found.values("state.arm")[:, 0], np.arange(60) / 30)


@pytest.mark.parametrize(("topic", "source"), [("/top/image", "cameras.top"), ("/joint_states", "state.arm")])
def test_a_dropout_splits_the_episode(tmp_path, topic, source):
    found = Aligned(Rig(seconds=4, silent={topic: (1.5, 2.2)}).write(tmp_path / "run.mcap"))
    first, second = found.pieces
    assert seconds(first)[-1] <= 1.5
    assert seconds(second)[0] >= 2.2
    assert abs(found.camera_errors()).max() < 0.001
    for piece, where in ((first, "after"), (second, "before")):
        assert (piece.facts.status, piece.facts.partial) == ("ok", True)
        assert piece.facts.reason.startswith(f"{source} was silent for 0.7")
        assert piece.facts.reason.endswith(f"{where} it")
    assert (first.holds_end, second.holds_end) == (False, True)


def test_a_few_lost_frames_and_commands_split_nothing(tmp_path):
    silent = {"/top/image": (1.0, 1.08), "/arm/command": (0.5, 0.6)}
    assert not Aligned(Rig(seconds=4, silent=silent).write(tmp_path / "run.mcap")).only.facts.partial


def test_a_piece_under_a_second_is_rejected_but_has_its_row(tmp_path):
    first, second = Aligned(Rig(seconds=3, silent={"/top/image": (0.5, 1.0)}).write(tmp_path / "run.mcap")).pieces
    assert (first.facts.status, second.facts.status) == ("rejected", "ok")
    assert first.facts.reason.startswith("it lasts 0.50 s")


@pytest.mark.parametrize("returns", [False, True])
def test_a_camera_that_dies_loses_the_end(tmp_path, returns):
    silent = {"/top/image": (2, 4.97 if returns else 9), "/joint_states": (4.9, 9)}
    piece = Aligned(Rig(seconds=5, silent=silent).write(tmp_path / "run.mcap")).only
    assert (piece.facts.partial, piece.holds_end, piece.facts.cut_end.by) == (True, False, "cameras.top")
    assert piece.facts.cut_end.seconds == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(("late", "partial"), [(0.5, False), (1.5, True)])
def test_a_late_start_is_counted_and_keeps_the_end(tmp_path, late, partial):
    piece = Aligned(Rig(seconds=4, silent={"/top/image": (-1, late)}).write(tmp_path / "run.mcap")).only
    assert (piece.facts.partial, piece.holds_end, piece.facts.cut_start.by) == (partial, True, "cameras.top")
    assert piece.facts.cut_start.seconds == pytest.approx(late, abs=0.04)


def test_a_source_sent_on_change_is_held_and_ends_nothing(tmp_path):
    door = [joints(-500, "/door", open=0.0)._replace(log_ns=at(0)), joints(1.0, "/door", open=1.0)]
    observed = {"door": {"topic": "/door", "field": "position", "max_gap_s": math.inf}}
    found = Aligned(
        record(tmp_path, door, [joints(t, a=t) for t in ticks(100, 4)]), state_only() | {"observations": observed}
    )
    assert found.values("observations.door")[:, 0].tolist() == [0] * 30 + [1] * 91
    assert not found.only.facts.partial


def test_sources_that_never_overlap_say_when_each_ran(tmp_path):
    path = Rig(seconds=4, silent={"/top/image": (1, 9), "/joint_states": (-1, 2)}).write(tmp_path / "run.mcap")
    with pytest.raises(
        CaptureError, match=r"never run at the same time: state.arm 2.0 to 4.0 s.*cameras.top 0.0 to 1.0"
    ):
        Aligned(path)


def test_joint_offsets_go_to_measured_and_commanded_positions_alike_and_to_nothing_else(tmp_path):
    messages = Rig().messages()
    for each in (each for each in messages if each.topic == "/joint_states"):
        each.fields["velocity"] = [1.0, 1.0, 1.0]
    path = rig.write(tmp_path / "run.mcap", messages)
    profile = rig.profile(observations={"qvel": {"topic": "/joint_states", "field": "velocity"}})
    profile["state"]["arm"]["scale"] = profile["action"]["arm"]["scale"] = 2
    plain, moved = Aligned(path, profile), Aligned(path, profile, joint_offsets={"j2": 0.25, "gripper.finger": 1})
    shifts = {
        "state.arm": [0, 0.25],
        "action.arm": [0, 0.25],
        "state.gripper": 1,
        "action.gripper": 1,
        "observations.qvel": 0,
    }
    for source, shift in shifts.items():
        assert np.allclose(moved.values(source), plain.values(source) + shift)


def test_an_offset_for_a_shared_or_unknown_joint_is_refused(tmp_path):
    path = record(tmp_path, *([joints(t, f"/{side}", waist=0.0) for t in ticks(50)] for side in ("left", "right")))
    profile = {"fps": 10, "state": {side: {"topic": f"/{side}", "field": "position"} for side in ("left", "right")}}
    found = Aligned(path, profile, joint_offsets={"left.waist": 1})
    assert (found.values("state.left")[0, 0], found.values("state.right")[0, 0]) == (1, 0)
    assert found.schema.names("state") == ["left.waist", "right.waist"]
    with pytest.raises(CaptureError, match=r"left, right share. Write it as left.waist"):
        Aligned(path, profile, joint_offsets={"waist": 1})
    with pytest.raises(CaptureError, match=r"'wiast'.*Did you mean 'waist'"):
        Aligned(path, profile, joint_offsets={"wiast": 1})


def test_a_calibrated_latency_is_taken_off_and_the_original_stamp_kept(tmp_path):
    path = Rig(camera_clock=lambda t: t + 0.045).write(tmp_path / "run.mcap")
    assert np.allclose(Aligned(path).camera_errors(), -0.045, atol=0.001)
    found = Aligned(path, latency_s={"top": 0.045})
    assert abs(found.camera_errors()).max() < 0.001
    assert np.allclose(found.only.episode.stamps["cameras.top"] - found.only.episode.time_ns, 45e6, atol=2)
    assert np.allclose(Aligned(path, latency_s={"state.arm": -0.045}).camera_errors(), 0, atol=0.001)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            {"topic": "/joint_state"},
            r"state.arm reads /joint_state, but .* no such topic.*Did you mean '/joint_states'",
        ),
        (
            {"names": ["j1", "fingr"]},
            r"has joints j1, j2, finger, but not fingr. Did you mean 'finger'\? Correct `names`",
        ),
        ({"field": "positon"}, r"no field 'positon'.*Did you mean 'position'"),
        ({"field": "effort"}, r"none of its messages can be used \(201 not reported\)"),
        ({"field": "header.frame_id"}, r"holds no numbers"),
        ({"topic": "/gripper/command", "field": "data", "names": ["a", "b"]}, r"1 unnamed values, but `names` lists 2"),
        ({"scale": [1, 2]}, r"has 3 values, but its `scale` lists 2"),
    ],
)
def test_a_source_that_does_not_fit_the_capture_says_why(tmp_path, source, message):
    with pytest.raises(CaptureError, match=message):
        Aligned(Rig().write(tmp_path / "run.mcap"), state_only(**source))


def test_two_frames_far_apart_are_a_gap_and_not_a_period(tmp_path):
    found = Aligned(Rig(seconds=6, silent={"/top/image": (0.02, 5.97)}).write(tmp_path / "run.mcap"))
    assert {piece.facts.status for piece in found.pieces} == {"rejected"}


def test_an_offset_never_reaches_the_state_without_its_nameless_command(tmp_path):
    path, profile = Rig().write(tmp_path / "run.mcap"), rig.profile()
    del profile["action"]["gripper"]["names"]
    with pytest.raises(CaptureError, match=r"Give action.gripper its `names`"):
        Aligned(path, profile, joint_offsets={"finger": 1})
