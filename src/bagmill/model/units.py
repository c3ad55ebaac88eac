"""Time is integer nanoseconds everywhere; these convert at the edges."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

SECOND = 1_000_000_000
MILLISECOND = 1_000_000
NS_BY_UNIT = {"s": SECOND, "sec": SECOND, "ms": MILLISECOND, "us": 1000, "ns": 1}
CALENDAR_NS = 10**18  # the year 2001; an earlier time counts from a boot or a simulation's start
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_ns(seconds: float) -> int:
    return round(seconds * SECOND)


def as_ns(times: NDArray[Any], unit_ns: int) -> NDArray[Any]:
    """Times in any unit as nanoseconds.

    The whole part is scaled as an integer, since a float of today's nanoseconds would round.
    """
    whole = times.astype("i8")
    scaled: NDArray[Any] = whole * unit_ns + (
        ((times - whole) * unit_ns).round().astype("i8") if times.dtype.kind == "f" else 0
    )
    return scaled


def to_datetime(time_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_ns // 1000)
