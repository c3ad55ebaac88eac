"""A grid is the times of an episode's steps. This is what the assembler needs from either way to make one."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Episode, Times
from bagmill.model.facts import Cutting, PieceDefect, SignalTiming, Trim
from bagmill.model.spans import ROW
from bagmill.model.units import SECOND
from bagmill.project.profile import Profile

MAX_STEPS = 5_000_000
_UNTRIMMED = Trim()


class Samples(NamedTuple):
    """The value and the original stamp of each mapped signal at each step. A signal may have one row more."""

    time_ns: Times
    values: dict[str, Array]
    stamps: dict[str, Times]
    annotations: dict[str, Array]  # those from topics, by name
    final_at: Container[int] = ()  # the numbers of steps after which a further row is a final observation


@dataclass(frozen=True)
class GridPiece:
    """One piece as a grid cuts it from the capture."""

    episode: Episode
    opens_log_ns: int | None
    log_span_ns: tuple[int, int]
    reasons: list[str]  # why it is only a part of its demonstration
    labels: dict[str, Any]
    start_ns: int
    log_ns: Times  # of each step
    positions: Times  # see `StepPositions`
    recorded_ns: int | None = None
    holds_end: bool = False
    continues: bool = False
    rejection: str | None = None
    defects: tuple[PieceDefect, ...] = ()
    cut_start: Trim = _UNTRIMMED
    cut_end: Trim = _UNTRIMMED
    cutting: Cutting | None = None


class Grid(Protocol):
    is_stepped: bool  # the capture's rows are the steps, so their values are kept as they were recorded
    signals: dict[str, AlignedSignal]
    timings: dict[str, SignalTiming]
    flags: set[str]

    def cuts(self, assemble: Callable[[Samples], Episode]) -> Iterator[GridPiece]:
        """`assemble` adds the signals that are computed from others, and gives the episode."""


def row_positions(times_ns: Times, rows_ns: Times) -> Times:
    """The positions in a set, whose rows have the times `rows_ns`. Past the last row, the rows' pace goes on."""
    rows = np.append(rows_ns - rows_ns[0], 2 * (rows_ns[-1] - rows_ns[0]))
    numbers = np.append(np.arange(len(rows_ns)), 2 * (len(rows_ns) - 1))
    return np.asarray(np.round(np.interp(times_ns - rows_ns[0], rows, numbers) * ROW), np.int64)


def with_end(grid: Times, rate: Fraction) -> Times:
    """The times of these steps, and of the end of the last."""
    return np.append(grid, grid[-1] + round(SECOND / rate))


def spare_steps(profile: Profile) -> int:
    """1 if an action is the next state, since a piece's last step then has no action and is left out."""
    return int(any(part.next_state for part in profile.action.values()))


def step_ns(rate: Fraction) -> int:
    return round(SECOND / rate)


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
