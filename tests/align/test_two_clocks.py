"""Clocks that are only a little apart, stamps that are taken on arrival, and stamps that are plain numbers."""

import numpy as np
import pytest

import rig
from aligned import Aligned
from bagmill.errors import CaptureError
from clocks import aligned, assert_exact, offset
from json_rig import record
from rig import SECOND, Rig


def ahead(tmp_path, leads, **settings):
    """Topics stamped so many seconds ahead."""
    messages = Rig(seconds=3, **settings).messages()
    for each in messages:
        each.fields["header"]["stamp"] += round(leads.get(each.topic, 0) * SECOND)
    return rig.write(tmp_path / "run.mcap", messages)


def with_clocks(state=None, camera=None):
    profile = rig.profile()
    profile["state"]["arm"] |= {"clock": state} if state else {}
    profile["cameras"]["top"] |= {"clock": camera} if camera else {}
    return profile


@pytest.mark.parametrize("lead", [0.03, 0.12])
@pytest.mark.parametrize("topic", ["/joint_states", "/arm/command"])
def test_one_source_that_is_ahead_shows_two_clocks_and_the_camera_must_name_its_own(tmp_path, topic, lead):
    path = ahead(tmp_path, {topic: lead})
    with pytest.raises(CaptureError, match=r"ahead of its arrival.*cameras.top.*fits either"):
        Aligned(path)
    assert_exact(Aligned(path, with_clocks(camera="recorder")), slack=0.002)


def test_a_camera_that_is_ahead_with_the_joints_shares_their_clock(tmp_path):
    assert_exact(Aligned(ahead(tmp_path, {"/joint_states": 0.12, "/top/image": 0.12})), slack=0.002)


def test_a_camera_that_alone_is_ahead_is_on_its_own_clock(tmp_path):
    found = Aligned(ahead(tmp_path, {"/top/image": 0.12}, camera_delay=0.005))
    assert_exact(found, slack=0.005)
    assert found.only.facts.flags == ["arrival_time"]


def test_a_robot_that_is_a_little_ahead_keeps_its_camera_and_says_so(tmp_path):
    assert_exact(found := aligned(tmp_path, robot_clock=offset(0.04), camera_clock=offset(0.04)))
    assert found.only.facts.flags == ["assumed_robot_clock"]


@pytest.mark.parametrize("lead", [0.12, -0.12])
def test_the_state_can_be_put_on_a_clock_of_its_own(tmp_path, lead):
    assert_exact(Aligned(ahead(tmp_path, {"/joint_states": lead}), with_clocks(state="own")), slack=0.002)


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize(
    "released", [lambda t: np.ceil(t / 0.1 - 1e-6) * 0.1, lambda t: 1.3 if 1 < t < 1.3 else t], ids=["always", "once"]
)
def test_joints_that_are_timed_on_arrival_in_bursts_are_spread(tmp_path, released, stamped):
    messages = Rig(seconds=3).messages()
    for number, each in enumerate(messages):
        if each.topic == "/joint_states":
            messages[number] = each._replace(log_ns=rig.MARCH + round(released(each.true_s) * SECOND))
            each.fields["header"]["stamp"] = messages[number].log_ns * stamped
    found = Aligned(rig.write(tmp_path / "run.mcap", sorted(messages, key=lambda each: each.log_ns)))
    assert abs(found.camera_errors()).max() < 0.002


@pytest.mark.parametrize("robot", ["coarse", "exact"])
@pytest.mark.parametrize("hz", [7, 12, 15])
def test_a_slow_camera_under_a_coarse_clock_is_placed_by_its_arrivals(tmp_path, hz, robot):
    exact = offset(100 - rig.MARCH // SECOND)

    def coarse(t):
        return exact((t + 1e-9) // 0.1 / 10)

    clocks = {"robot_clock": coarse if robot == "coarse" else exact, "camera_clock": coarse}
    found = aligned(tmp_path, rig.profile(fps=hz), seconds=4, camera_hz=hz, **clocks)
    assert abs(found.camera_errors()).max() < 0.02


def test_a_camera_that_may_be_anywhere_in_its_tick_is_refused(tmp_path):
    def coarse(t):
        return 100 - rig.MARCH // SECOND + (t + 1e-9) // 0.1 / 10

    with pytest.raises(CaptureError, match=r"ticks only every 0\.10 s.*`clock: header`"):
        aligned(tmp_path, seconds=4, camera_hz=10, robot_clock=coarse, camera_clock=coarse)


@pytest.mark.parametrize(
    ("number", "is_stamp"),
    [
        (lambda t: 1.7e9 + t, True),
        (lambda t: round((512 + t) * 1e6), True),
        (lambda t: round((1.7e9 + t) * 1e3), True),
        (lambda t: round(t * 50) + 1, False),
        (lambda t: round(1.7e9 + t), False),
        (lambda t: 7, False),
    ],
    ids=["seconds", "microseconds since a boot", "milliseconds", "a counter", "whole seconds", "a constant"],
)
def test_a_number_is_a_stamp_where_it_behaves_like_one(tmp_path, number, is_stamp):
    def taken(t):
        """Every other sample is held up."""
        return t - 0.008 * (round(t * 50) % 2)

    path = record(tmp_path, state=lambda t: {"timestamp": number(taken(t)), "q": taken(t)})
    found = Aligned(path, {"fps": 50, "state": {"a": {"topic": "/state", "field": "q"}}})
    assert next(iter(found.only.facts.timings.values())).clock == ("robot" if is_stamp else "log")
    assert (np.ptp(np.diff(found.values("state.a")[:, 0])) < 1e-5) == is_stamp
