"""The quick part of `make bench-exactness`."""

import pytest

from judging import judge


@pytest.mark.parametrize("seed", range(24))
def test_a_random_rig_publishes_no_wrong_step_and_all_of_a_faultless_take(tmp_path, seed):
    verdict = judge(seed, tmp_path)
    assert not verdict.wrong, verdict.drawn.faults
    assert verdict.is_whole or verdict.drawn.faults, verdict.reasons
    assert verdict.is_whole or verdict.reasons, "nothing is passed over in silence"
