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
    """The defects within these steps, in seconds from the first."""
    first, last = int(grid[0]), int(grid[-1])

    def seconds(time_ns: int) -> float:
        return round((min(max(time_ns, first), last) - first) / SECOND, 4)

    return tuple(
        PieceDefect(flag, signal, seconds(start_ns), seconds(end_ns), None, detail)
        for flag, signal, start_ns, end_ns, detail in defects
        if start_ns < last and end_ns > first
    )


def first_of_each_signal(defects: Iterable[PieceDefect]) -> tuple[PieceDefect, ...]:
    by_signal: dict[str, PieceDefect] = {}
    for defect in defects:
        by_signal.setdefault(defect.signal, defect)
    return tuple(by_signal.values())
