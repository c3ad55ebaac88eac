"""Each frame shows its true time and each state holds its own, so any error of timing can be read off."""

import numpy as np
import pytest

import rig
from aligned import Aligned
from bagmill.align.clock import Clock
from bagmill.errors import CaptureError
from clocks import HALF_FRAME, aligned, assert_exact, offset
from rig import Rig

YEARS = 3 * 365 * 86_400


def stepping(at, by, then=0.0):
    return lambda t: t + then + (by if t >= at else 0)


def with_camera(**settings):
    return rig.profile(cameras=()) | {"cameras": {"top": {"topic": "/top/image", **settings}}}


@pytest.mark.parametrize("suffix", ["mcap", "bag"])
@pytest.mark.parametrize("jitter", [0, 0.005, 0.04])
def test_late_cameras_are_paired_by_their_stamps(tmp_path, suffix, jitter):
    found = aligned(tmp_path, rig.profile(("top", "wrist")), suffix, cameras=("top", "wrist"), jitter=jitter)
    assert_exact(found)
    assert abs(found.camera_errors()).max() < 0.001, "the grid is in phase with the lead camera"
    assert abs(found.camera_errors("wrist")).max() <= HALF_FRAME
    assert (found.only.facts.flags, found.only.facts.partial) == ([], False)


@pytest.mark.parametrize("seconds", [-YEARS, -0.15, -0.004, 0.004, 0.15, 0.7, -0.7, YEARS])
def test_a_robot_clock_may_be_any_distance_from_the_recorders(tmp_path, seconds):
    found = aligned(tmp_path, robot_clock=offset(seconds), camera_clock=offset(seconds), jitter=0.002)
    assert_exact(found)
    episode, true = found.only.episode, found.true_times()
    assert abs((episode.time_ns - rig.MARCH - round(seconds * 1e9)) / 1e9 - true).max() < 1e-6
    assert abs(found.only.log_span_ns[0] - rig.MARCH) < 0.2e9
    # The gripper's command has no stamp. It must never come early, whichever way the clock is off.
    first_closed = true[episode.values["action.gripper"][:, 0] == 0.1][0]
    assert 0.705 - 0.002 <= first_closed <= 0.705 + 0.04 + (0.15 if seconds == -0.15 else 0)


def test_a_camera_on_the_recorders_clock_is_exact_when_the_robot_is_not(tmp_path):
    found = aligned(tmp_path, robot_clock=offset(-YEARS))
    assert_exact(found, slack=0.001)
    assert found.only.facts.flags == []


@pytest.mark.parametrize("clock", [None, offset(-5000), offset(40), lambda t: 17.0])
def test_a_camera_with_no_shared_clock_keeps_its_transport_delay_and_says_so(tmp_path, clock):
    found = aligned(tmp_path, camera_clock=clock)
    assert np.allclose(found.camera_errors(), -0.06, atol=0.002)
    assert found.only.facts.flags == ["arrival_time"]
    corrected = aligned(tmp_path, with_camera(latency_s=0.06), camera_clock=clock)
    assert_exact(corrected)
    assert corrected.only.facts.flags == []


def test_a_camera_on_its_own_clock_is_not_moved_by_arrival_jitter(tmp_path):
    found = aligned(tmp_path, camera_clock=offset(-5000), jitter=0.03, seconds=4)
    assert np.ptp(found.camera_errors()) < 0.002


def test_zero_stamps_everywhere_fall_back_on_log_time(tmp_path):
    found = aligned(tmp_path, robot_clock=None, camera_clock=None, camera_delay=0.001)
    assert_exact(found)
    assert abs(found.only.episode.stamps["state.arm"] - found.only.episode.time_ns).max() <= 5e6


@pytest.mark.parametrize("stray", [0, rig.MARCH + 999 * rig.DAY, rig.MARCH - rig.DAY])
@pytest.mark.parametrize("which", [0, 20, -1])
def test_a_stray_stamp_costs_nothing(tmp_path, stray, which):
    messages = Rig().messages()
    for topic in ("/joint_states", "/top/image", "/arm/command"):
        [each for each in messages if each.topic == topic][which].fields["header"]["stamp"] = stray
    found = Aligned(rig.write(tmp_path / "run.mcap", messages))
    assert_exact(found)
    assert found.only.facts.steps == 60


def test_a_camera_that_may_be_slow_or_on_another_clock_is_not_guessed(tmp_path):
    with pytest.raises(CaptureError, match=r"cameras.top.*0\.40 s later.*`clock: header`.*`clock: own`"):
        aligned(tmp_path, camera_delay=0.4)
    assert_exact(aligned(tmp_path, with_camera(clock="header"), camera_delay=0.4))
    own = aligned(tmp_path, with_camera(clock="own"), camera_clock=offset(-0.39), camera_delay=0.01)
    assert_exact(own, slack=0.01)


@pytest.mark.parametrize(
    "delay",
    [
        lambda t: 0.06 + 0.1 * t,
        lambda t: 0.06 + 0.005 * t,
        lambda t: 0.06 + max(0, 0.8 - 0.5 * t),
        lambda t: 0.06 + (max(0, 3.7 - t) if t > 3 else 0),
        lambda t: 0.06 + (0.4 if t > 3 else 0),
        lambda t: 0.06 + (0.05 if t > 4 else 0),
    ],
    ids=["fast queue", "slow queue", "backlog at the start", "stall", "backlog that stays", "load at the end"],
)
def test_a_queueing_camera_keeps_its_stamps(tmp_path, delay):
    found = aligned(tmp_path, camera_delay=delay, seconds=6, jitter=0.002)
    assert_exact(found)
    assert found.only.facts.flags == []


def test_a_stalled_recorder_changes_nothing(tmp_path):
    assert_exact(found := aligned(tmp_path, log_clock=lambda t: 3.0 + t / 1000 if 2 < t < 3 else t, seconds=5))
    assert not found.only.facts.partial


@pytest.mark.parametrize("ppm", [1000, -1000])
def test_a_drifting_camera_clock_is_followed(tmp_path, ppm):
    found = aligned(tmp_path, camera_clock=lambda t: t * (1 + ppm / 1e6), camera_delay=0.005, jitter=0.002, seconds=40)
    assert_exact(found, slack=0.005)
    assert list(found.only.facts.timings.values())[-1].drift_ppm == pytest.approx(-ppm, abs=20)


def test_sources_that_drift_together_keep_their_stamps(tmp_path):
    def clock(t):
        return t * 0.999

    found = aligned(tmp_path, robot_clock=clock, camera_clock=clock, jitter=0.002, seconds=30, gripper=((29.005, 0.1),))
    assert_exact(found)
    assert 29.003 <= found.true_times()[found.values("action.gripper")[:, 0] == 0.1][0] <= 29.04


@pytest.mark.parametrize("by", [5, -60, -1, 0.3, -0.3, YEARS])
@pytest.mark.parametrize("whose", ["camera", "robot", "both", "recorder", "all"])
def test_a_clock_that_jumps_splits_the_episode_and_leaves_both_sides_right(tmp_path, whose, by):
    clock = stepping(2.5, by)
    clocks = {
        "camera_clock": clock if whose in ("camera", "both", "all") else rig.on_time,
        "robot_clock": clock if whose in ("robot", "both", "all") else rig.on_time,
        "log_clock": clock if whose in ("recorder", "all") else rig.on_time,
    }
    found = aligned(tmp_path, seconds=5, jitter=0.002, gripper=((1.005, 0.1), (4.005, 0.9)), **clocks)
    assert_exact(found, slack=0.003)
    first, second = found.pieces
    assert (first.holds_end, second.holds_end, first.facts.partial) == (False, True, True)
    assert 72 <= first.facts.steps <= 76
    assert 72 <= second.facts.steps <= 76
    assert "jumped" in first.facts.reason or (whose == "all" and by > 0 and "silent" in first.facts.reason)
    gripper = np.concatenate([piece.episode.values["action.gripper"][:, 0] for piece in found.pieces])
    assert 4.0 <= found.true_times()[gripper == 0.9][0] <= 4.045


@pytest.mark.parametrize("by", [0.1, -0.1])
@pytest.mark.parametrize("whose", ["camera", "robot", "both"])
def test_a_small_step_is_taken_out_without_a_split(tmp_path, whose, by):
    clock = stepping(2.5, by)
    clocks = {"camera_clock": clock} if whose == "camera" else {"robot_clock": clock}
    found = aligned(tmp_path, seconds=5, jitter=0.002, **clocks | ({"camera_clock": clock} if whose == "both" else {}))
    assert_exact(found, slack=0.003)
    assert not found.only.facts.partial


@pytest.mark.parametrize(
    "wall",
    [
        lambda t: t * 1.5,
        lambda t: t / 2,
        lambda t: t + (4 if t > 2 else 0),
        lambda t: 1.6 * t + 0.3 * np.sin(2 * t),
        lambda t: t + 3 * (t // 0.5),
    ],
    ids=["slow", "fast", "paused", "uneven", "in lockstep"],
)
def test_a_simulated_robot_gets_simulated_seconds(tmp_path, wall):
    simulated = offset(100 - rig.MARCH / 1e9)
    found = aligned(
        tmp_path, seconds=4, robot_clock=simulated, camera_clock=simulated, log_clock=wall, gripper=((3.005, 0.1),)
    )
    assert_exact(found)
    assert found.only.facts.steps == 120
    assert 3.0 <= found.true_times()[found.values("action.gripper")[:, 0] == 0.1][0] <= 3.045


@pytest.mark.parametrize("robot", ["coarse", "exact"])
@pytest.mark.parametrize(
    "wall", [lambda t: 1.5 * t, lambda t: t / 3 + (4 if t > 2 else 0)], ids=["slow", "fast, paused"]
)
def test_stamps_from_a_coarse_clock_still_give_simulated_seconds(tmp_path, robot, wall):
    exact = offset(100 - rig.MARCH // rig.SECOND)

    def coarse(t):
        return exact((t + 1e-9) // 0.1 / 10)

    clocks = {"robot_clock": coarse if robot == "coarse" else exact, "camera_clock": coarse, "log_clock": wall}
    assert_exact(found := aligned(tmp_path, seconds=4, **clocks), slack=0.001)
    assert (found.only.facts.steps, found.only.facts.flags) == (119, [])
    assert abs(found.only.episode.time_ns / 1e9 - 100 - found.true_times()).max() < 1e-5


def test_a_frame_that_is_sent_twice_keeps_its_stamp(tmp_path):
    messages = Rig(camera_hz=15).messages()
    messages += [each._replace(log_ns=each.log_ns + 33_000_000) for each in messages if each.topic == "/top/image"]
    path = rig.write(tmp_path / "run.mcap", sorted(messages, key=lambda each: each.log_ns))
    assert abs(Aligned(path, rig.profile(fps=50)).camera_errors()).max() <= 0.5 / 15 + 0.001


def test_a_long_track_shows_its_drift_and_its_jump_wherever_that_falls():
    true = np.arange(400_000) * 10**6
    log = rig.MARCH + true + np.random.default_rng(0).integers(0, 500_000, len(true))
    for row in (2**17, 2**17 + 1):
        clock, times = Clock.of(log, true + true // 1000 + 5 * rig.SECOND * (true >= true[row]), camera=False)
        assert [jump.after_ns for jump in clock.jumps] == [times[row]]
        assert abs(clock.to_log(times) - rig.MARCH - true).max() < 100_000


@pytest.mark.parametrize("delay", [0.4, 1.2])
def test_a_simulated_camera_that_is_slow_to_render_keeps_its_stamps(tmp_path, delay):
    simulated = offset(100 - rig.MARCH / 1e9)
    clocks = {"robot_clock": simulated, "camera_clock": simulated, "log_clock": lambda t: 1.3 * t}
    assert_exact(found := aligned(tmp_path, seconds=4, camera_delay=delay, **clocks))
    assert (found.only.facts.steps, found.only.facts.flags) == (120, [])


def test_the_silence_of_a_reset_is_blamed_on_the_jump(tmp_path):
    clock = stepping(2.5, -2.5, then=1 - rig.MARCH / 1e9)
    messages = Rig(seconds=5, robot_clock=clock, camera_clock=clock).messages()
    paused = [each._replace(log_ns=each.log_ns + 3 * rig.SECOND * (each.true_s >= 2.5)) for each in messages]
    assert_exact(found := Aligned(rig.write(tmp_path / "run.mcap", paused)), slack=0.003)
    assert ["clock of state.arm jumped" in piece.facts.reason for piece in found.pieces] == [True, True]


@pytest.mark.parametrize("logged_in", ["wall time", "a quarter of the time", "simulated time"])
def test_a_simulator_that_is_reset_gives_two_pieces(tmp_path, logged_in):
    clock = stepping(2.5, -2.5, then=1 - rig.MARCH / 1e9)
    log_clock = {"wall time": rig.on_time, "a quarter of the time": lambda t: t / 4}.get(logged_in, clock)
    found = aligned(tmp_path, seconds=5, robot_clock=clock, camera_clock=clock, log_clock=log_clock)
    assert_exact(found, slack=0.003)
    assert [abs(piece.facts.start_ns - 1e9) < 0.1e9 for piece in found.pieces] == [True, True]


@pytest.mark.parametrize("order", ["topic by topic", "blocks swapped", "shuffled"])
def test_the_order_in_the_file_does_not_matter(tmp_path, order):
    messages = Rig(seconds=4, jitter=0.002).messages()
    expected = Aligned(rig.write(tmp_path / "sorted.mcap", messages))
    if order == "topic by topic":
        messages.sort(key=lambda each: each.topic, reverse=True)
    elif order == "blocks swapped":
        messages = messages[500:] + messages[:200] + messages[200:500][::1]
    else:
        messages = [messages[index] for index in np.random.default_rng(1).permutation(len(messages))]
    found = Aligned(rig.write(tmp_path / "run.mcap", messages))
    assert_exact(found)
    for source, values in expected.only.episode.values.items():
        assert np.array_equal(found.values(source), values)


def test_stamps_from_two_clocks_on_one_topic_are_refused(tmp_path):
    with pytest.raises(CaptureError, match=r"state.arm.*back and forth.*`clock: log`"):
        aligned(tmp_path, robot_clock=lambda t: t + 3 * (round(t * 100) % 2))


@pytest.mark.parametrize("seed", range(6))
def test_jitter_alone_is_never_taken_for_another_clock(tmp_path, seed):
    random = np.random.default_rng(seed)
    found = aligned(
        tmp_path,
        seconds=float(random.uniform(1.5, 8)),
        camera_hz=[10, 15, 30][seed % 3],
        camera_delay=lambda t: 0.06 + abs(random.normal(0.02, 0.01)) + random.exponential(0.01),
        jitter=0.008,
        seed=seed,
    )
    assert abs(found.camera_errors()).max() <= 0.5 / [10, 15, 30][seed % 3] + 0.001
    assert found.only.facts.flags == []


@pytest.mark.parametrize("topic", ["/arm/command", "/joint_states"])
@pytest.mark.parametrize("since", [1, 4])
def test_a_stamp_that_sticks_over_new_values_gives_way_to_log_time(tmp_path, topic, since):
    messages = Rig(seconds=6).messages()
    for each in (each for each in messages if each.topic == topic and each.true_s > since):
        each.fields["header"]["stamp"] = rig.MARCH + since * rig.SECOND + 8_000_000
    found = Aligned(rig.write(tmp_path / "run.mcap", messages))
    assert_exact(found, slack=0.002)
    assert found.only.facts.steps == 180


def test_a_slowed_simulator_in_a_real_bag_keeps_its_own_seconds(recordings):
    profile = {"fps": 50, "state": {"body": {"topic": "/joint_states", "field": "position"}}}
    assert Aligned(recordings / "reem-wave-ros1/wave.bag", profile).only.facts.duration_s == pytest.approx(
        10.4, abs=0.05
    )
