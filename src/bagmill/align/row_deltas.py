"""A set's deltas at a profile's lower rate: each step gets the sum of the rows that it covers."""

from collections.abc import Callable, Sequence

import numpy as np

from bagmill.align import resample
from bagmill.align.command_kinds import CHANGE, DIFFERENCE, Evidence, gathering_rules, kinds_of
from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Times
from bagmill.model.gathering import gathered
from bagmill.model.meanings import DELTAS, Meaning
from bagmill.model.rotations import stated_turns
from bagmill.project.mappings import CommandMapping

_WHOLE = 0.02  # by which the rows of a step may miss a whole number, since a measured rate is not exact


def summed_deltas(
    stated: Sequence[Meaning],
    mapping: CommandMapping,
    rows: Array,
    times: tuple[Times, Times],
    rates: tuple[float, float],
    evidence: Callable[[], Evidence],
) -> dict[int, Array]:
    """By column, the deltas of each step. `times` and `rates` are those of the rows, and then of the steps."""
    signal, stride = stated[0].signal, rates[0] / rates[1]
    try:
        kinds = kinds_of(stated, mapping, lambda: ([rows], evidence()))
        if not (columns := [column for column, kind in enumerate(kinds) if kind in (*DELTAS, DIFFERENCE, CHANGE)]):
            return {}
        rules, starts = gathering_rules(signal, kinds), resample.nearest(*times)
        if abs(stride - round(stride)) > _WHOLE or stride < 1:
            raise CaptureError(
                f"its {signal} holds deltas at {rates[0]:.6g} fps, which can be summed only over whole rows. Give the "
                f"profile that `fps`, or one that divides it, in place of {rates[1]:.6g}."
            )
        # Where rows stall, a step may have none.
        starts, steps = np.unique(starts, return_inverse=True)
        turns = stated_turns(stated, needed=columns)
        sums = gathered(rows, starts, rules, turns, is_action=True)[steps]
    except ValueError as error:
        raise CaptureError(str(error)) from error
    return {column: sums[:, column] for column in columns}
