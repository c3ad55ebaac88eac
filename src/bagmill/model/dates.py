"""The label `recorded_at`, in the forms in which people and recorders write dates."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from dateutil import parser, tz  # type: ignore[import-untyped]

from bagmill.errors import LabelError
from bagmill.model.labels import RECORDED_AT
from bagmill.model.units import EPOCH, SECOND, to_datetime

# A clock that was never set starts in 1970, or on some boards in 2000. A simulator's starts at zero.
EARLIEST_NS = 978_307_200 * SECOND  # 2001
_LATEST_NS = 4_102_444_800 * SECOND  # 2100
DAY_NS = 86_400 * SECOND
_UNLIKE_DEFAULTS = datetime(2004, 1, 1, 0), datetime(2008, 3, 3, 1)
_REMEDY = "Write it as 2026-03-01 or 2026-03-01T14:30:00+01:00."
# As recorders put it into names: 2026-03-01-14-30-00, 2026_03_01-14_30_00 or 20260301_143000.
_IN_A_NAME = re.compile(r"(\d{4})[-_:]?(\d\d)[-_:]?(\d\d)(?:[-_T ](\d\d)[-_:]?(\d\d)(?:[-_:]?(\d\d))?)?")


class Period(NamedTuple):
    """When something was recorded, as nearly as is known. Both ends are included."""

    first_ns: int
    last_ns: int


ANY_TIME = Period(EARLIEST_NS, _LATEST_NS)


def is_date(time_ns: int | None) -> bool:
    return time_ns is not None and time_ns >= EARLIEST_NS


def period_of(label: object) -> Period:
    """The moment or the whole day that a label names. With no offset it is in UTC, like `from` in the project file."""
    text = str(label).strip()
    periods = readings(text)
    if len(periods) > 1:
        days = " or ".join(f"{to_datetime(period.first_ns):%Y-%m-%d}" for period in periods)
        raise LabelError(f"{RECORDED_AT} is {text!r:.60}, which could be {days}. {_REMEDY}")
    if not periods and _any_readings(text) and re.search(r"\d{4}", text):
        raise LabelError(
            f"{RECORDED_AT} is {text!r:.60}, but a date from 2001 to 2099 is expected, since a clock that was "
            f"never set gives earlier ones. Give the day on which it was really recorded. {_REMEDY}"
        )
    if not periods or not re.search(r"\d{4}", re.sub(r"[+-]\d{4}$", "", text) if ":" in text else text):
        raise LabelError(f"{RECORDED_AT} is {text!r:.60}, which is not a date with its whole year. {_REMEDY}")
    return periods[0]


def readings(text: str) -> list[Period]:
    """Every period from 2001 on that a text may mean."""
    return [period for period in _any_readings(text) if EARLIEST_NS <= period.first_ns < _LATEST_NS]


@lru_cache(maxsize=1024)
def _any_readings(text: str) -> list[Period]:
    if re.fullmatch(r"\d{10}(\d{3}){0,3}(\.\d+)?", text):  # Unix time, in s, ms, µs or ns
        whole, _, fraction = text.partition(".")
        time_ns = int((whole + fraction).ljust(19, "0")[:19])
        periods = {Period(time_ns, time_ns)}
    else:
        if parts := _IN_A_NAME.fullmatch(text):
            text = "{}-{}-{}".format(*parts.groups()) + (" {}:{}:{}".format(*parts.groups("00")[3:]) * bool(parts[4]))
        is_year_first, is_dotted = re.match(r"\d{4}", text), re.match(r"\d\d?\.", text)
        orders = [False] if is_year_first else [True] if is_dotted else [False, True]
        periods = {period for day_first in orders if (period := _parsed(text, day_first=day_first))}
    return sorted(periods)


def _parsed(text: str, *, day_first: bool) -> Period | None:
    # dateutil takes "UTC+1" as POSIX does, for an hour west.
    text = re.sub(r"(UTC|GMT)(?=[+-]\d)", "", text)
    with suppress(ValueError, OverflowError):
        # dateutil fills in what the text lacks, which shows as a difference between two defaults.
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_zone) for default in _UNLIKE_DEFAULTS
        )
        if one.date() == other.date():
            first_ns = (one - EPOCH) // timedelta(microseconds=1) * 1000
            return Period(first_ns, first_ns if one == other else first_ns + DAY_NS - 1)
    return None


def _zone(name: str | None, offset_s: int | None) -> tzinfo:
    if offset_s is not None:
        return tz.tzoffset(None, offset_s)  # type: ignore[no-any-return]
    if name:
        raise ValueError(f"{name} may be any of several zones")
    return UTC
