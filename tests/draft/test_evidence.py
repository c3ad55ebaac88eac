"""What timed arrays say about which of them follows which."""

import numpy as np
import pytest

from bagmill.draft.evidence import Timed, following


def arm(hz, late=0.0, seed=0, noise=0.001):
    times = np.arange(0, 6, 1 / hz)
    random = np.random.default_rng(seed)
    speeds, phases = random.uniform(0.6, 3, (3, 1, 5)), random.uniform(0, 6, (3, 1, 5))
    values = 0.3 * np.sin(speeds * (times[:, None] - late) + phases).sum(axis=0)
    return Timed(times, values + np.random.default_rng(hz).normal(0, noise, values.shape))


def changed(timed, change):
    return Timed(timed.times_s, change(timed.values.copy()))


def columns(followed):
    return [match.column for match in followed.matches.values()]


@pytest.mark.parametrize("late", [0.02, 0.06, 0.2, -0.1, 0])
def test_the_lag_is_measured_with_its_sign(late):
    followed = following([(arm(50), arm(30, late))])
    assert (followed.is_shown, followed.lag_s, columns(followed)) == (True, late, [0, 1, 2, 3, 4])
    assert all(match.is_same_unit for match in followed.matches.values())


def test_columns_are_matched_in_any_order_and_a_resting_one_has_no_vote():
    command = changed(arm(50), lambda values: values * [1, 1, 0, 1, 1])
    state = changed(arm(30, 0.06), lambda values: (values * [1, 1, 0, 1, 1] + 0.01)[:, [3, 0, 4, 1, 2]])
    followed = following([(command, state)])
    assert (followed.is_shown, columns(followed)) == (True, [1, 3, 4, 0, 2])
    assert [match.votes for match in followed.matches.values()] == [True, True, False, True, True]


def test_a_command_in_another_unit_gives_its_scale_and_offset():
    followed = following([(changed(arm(50), lambda values: np.degrees(values + 1)), arm(30, 0.06))])
    assert np.allclose([match[2:] for match in followed.matches.values()], [np.pi / 180, -1], rtol=0.02)


def test_unrelated_arms_do_not_follow_each_other():
    assert not any(following([(arm(50), arm(30, seed=seed))]).is_shown for seed in range(1, 30))


def test_a_capture_in_which_the_leader_was_parked_does_not_count_against_it():
    parked = changed(arm(50), lambda values: 0 * values), arm(30, seed=1)
    assert following([parked, (arm(50), arm(30, 0.06)), parked]).lag_s == 0.06


def test_counters_clocks_and_checksums_are_told_from_motion():
    times = np.arange(0, 3, 0.02)
    checksums = np.random.default_rng(0).integers(0, 2**32, len(times))
    for values in (np.arange(len(times)) % 128, 1.7e9 + times, checksums):
        assert Timed(times, values[:, None].astype(float)).counts
    for values in (times, np.sin(times), (2048 + 500 * np.sin(2 * times)).round(), 0 * times):
        assert not Timed(times, values[:, None]).counts


@pytest.mark.parametrize(
    ("sent", "reached", "is_same_unit"),
    [((0, 0.07), (0.04, 0.07), True), ((0, 1), (0, 0.04), False), ((-1, 1), (0, 1), False)],
)
def test_fingers_that_stall_on_a_thick_object_are_in_their_commands_unit(sent, reached, is_same_unit):
    times = np.arange(0, 6, 0.02)
    command, state = (
        Timed(times, np.where(abs(times - 3 - late) < 1, *ends)[:, None].astype(float))
        for ends, late in ((sent, 0), (reached, 0.06))
    )
    assert following([(command, state)]).matches[0].is_same_unit == is_same_unit
