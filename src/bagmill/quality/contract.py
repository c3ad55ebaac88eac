"""What a check declares. Loading a project reads these declarations, so this module imports no numpy."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from bagmill.quality.subject import Subject


class Measurement(NamedTuple):
    """What a check measured over some steps of a signal, before any threshold. With no steps, it raises no flag."""

    signal: str | None
    start: int
    end: int  # the step after the last
    value: float
    about: str = ""  # which of the signal's values
    doubt: float = 0  # how far past the threshold the value must lie


class Threshold(NamedTuple):
    default: float
    is_floor: bool = False  # a value below the threshold is flagged, and not one above
    least: float = 0  # a floor may be set this low, and a ceiling must be higher


class Check(NamedTuple):
    flag: str
    # Raise it when the measurements change; a new check starts at 1. The version 0 is left out of keys.
    version: int | str
    detail: str = ""  # a finding's sentence, with the fields of a `Measurement` and `threshold` in braces
    measure: Callable[[Subject], Iterable[Measurement]] | None = None  # None if aligning or the catalog raises the flag
    column: str | None = None  # in the catalog, for the worst value; it also names the threshold under `checks:`
    meaning: str = ""  # of the column
    threshold: Threshold | None = None  # with neither this nor a column, every measurement raises the flag
    keeps_out: bool = False  # of every dataset that does not list the flag under `allow`
    is_signed: bool = False  # a value is as bad as its negative
    judges_any_episode: bool = False  # even one that is too short, or has no state
    digits: int = 4  # of a stored value

    def severity(self, value: float) -> float:
        """A number that is larger for a worse value."""
        return abs(value) if self.is_signed else -value if self.threshold and self.threshold.is_floor else value
