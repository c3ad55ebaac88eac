"""A stretch of a capture that is known to be wrong, and cannot be mended."""

from collections.abc import Iterable
from typing import NamedTuple

from bagmill.model.episode import Times
from bagmill.model.facts import PieceDefect
from bagmill.model.units import SECOND


class Defect(NamedTuple):
    flag: str
    signal: str
    start_ns: int  # on the clock of the grid
    end_ns: int
    detail: str


def defects_in(defects: Iterable[Defect], grid: Times) -> tuple[PieceDefect, ...]:
    """Each signal's first defect within these steps."""
    first, last = int(grid[0]), int(grid[-1])
    by_signal: dict[str, PieceDefect] = {}
    for flag, signal, start_ns, end_ns, detail in defects:
        if start_ns < last and end_ns > first:
            start_s, end_s = (
                round((time_ns - first) / SECOND, 4) for time_ns in (max(start_ns, first), min(end_ns, last))
            )
            by_signal.setdefault(signal, PieceDefect(flag, signal, start_s, end_s, None, detail))
    return tuple(by_signal.values())
