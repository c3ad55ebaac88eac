"""A stretch of a capture that is known to be wrong, and cannot be mended."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from bagmill.model.episode import Times
from bagmill.model.units import SECOND


class Defect(NamedTuple):
    flag: str
    source: str
    start_ns: int  # on the clock of the grid
    end_ns: int
    detail: str


def defects_in(defects: Iterable[Defect], grid: Times) -> dict[str, Any]:
    """A fact of the piece with these steps: the fields of a finding, for each source's first defect in it."""
    first, last = int(grid[0]), int(grid[-1])
    found: dict[str, list[Any]] = {}
    for flag, source, start_ns, end_ns, detail in defects:
        if start_ns < last and end_ns > first:
            span_s = (round((each - first) / SECOND, 4) for each in (max(start_ns, first), min(end_ns, last)))
            found.setdefault(source, [flag, source, *span_s, None, detail])
    return {"defects": list(found.values())} if found else {}
