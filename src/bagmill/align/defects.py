"""A stretch of a capture that is known to be wrong, and cannot be mended."""

from typing import NamedTuple


class Defect(NamedTuple):
    """A piece that has a step in it is rejected."""

    start_ns: int  # on the robot's clock
    end_ns: int
    reason: str
