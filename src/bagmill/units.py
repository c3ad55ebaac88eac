"""Time is integer nanoseconds everywhere; these convert at the edges."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000_000
MILLISECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_ns(seconds: float) -> int:
    return round(seconds * SECOND)


def to_datetime(time_ns: int) -> datetime:
    return EPOCH + timedelta(microseconds=time_ns // 1000)
