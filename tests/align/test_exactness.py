"""The quick part of `make bench-exactness`."""

import pytest

from judging import judge

RARE = {
    "a burst that a gap cuts short": 100030,
    "a slow simulator whose joints' clock leaps": 100039,
    "a rival on both sides of a gap": 100061,
    "zeros in only two joints": 100091,
    "depth beside colour under a coarse clock": 100224,
    "a lost frame beside a stall": 101279,
    "commands that are lost at once": 500059,
    "a parked rival that the track crosses": 101467,
    "zeros in a short piece of quick motion": 101710,
    "bursts amid a parked rival": 200212,
    "zeros while some joints are near zero": 200364,
    "a last burst in which the arm slows": 200996,
    "a second arm that holds the rows for a while": 300357,
    "one joint's commands that are lost as it turns": 400618,
    "a slow rival amid quick commands": 400775,
}


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(seed, id=name, marks=pytest.mark.slow) for name, seed in RARE.items())]
)
def test_a_random_rig_publishes_no_wrong_step_and_all_of_a_faultless_take(tmp_path, seed):
    verdict = judge(seed, tmp_path)
    assert not verdict.wrong, verdict.drawn.faults
    assert verdict.is_whole or verdict.drawn.faults, verdict.reasons
    assert verdict.is_whole or verdict.reasons, "nothing is passed over in silence"
