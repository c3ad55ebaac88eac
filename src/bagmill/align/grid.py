"""The times of an episode's steps."""

from fractions import Fraction

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.episode import Times
from bagmill.model.units import SECOND

MAX_STEPS = 5_000_000


def check_steps(duration_ns: int, rate: Fraction) -> None:
    if (count := duration_ns * rate // SECOND) > MAX_STEPS:
        raise CaptureError(f"it would have {count:,} steps, over the limit of {MAX_STEPS:,}. Lower the profile's fps.")


def step_times(start_ns: int, end_ns: int, rate: Fraction) -> Times:
    """`start_ns + round(k * 10**9 / rate)` up to `end_ns`, in integers, so that it never drifts."""
    count = max(0, int((end_ns - start_ns + 1) * rate // SECOND) + 1)
    check_steps(end_ns - start_ns, rate)
    whole, rest = divmod(SECOND * rate.denominator, rate.numerator)
    steps = np.arange(count, dtype=np.int64)
    times: Times = start_ns + steps * whole + (2 * steps * rest + rate.numerator) // (2 * rate.numerator)
    return times[times <= end_ns]
