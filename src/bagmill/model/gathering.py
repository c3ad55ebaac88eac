"""Gathers the rows of several steps into one longer step."""

from collections.abc import Sequence

import numpy as np

from bagmill.model.episode import Array
from bagmill.model.meanings import DELTAS
from bagmill.model.rotations import Turn, as_numbers, recorded_turns

_REDUCERS: dict[str, np.ufunc] = {"max": np.maximum, "min": np.minimum, "product": np.multiply}


def gathered(rows: Array, starts: Array, rules: Sequence[str], turns: Sequence[Turn], *, is_action: bool) -> Array:
    """A row for each start. Raises ValueError if deltas that must be chained are no rotations.

    Each value has a rule: the "first" of the longer step; its "sum", "product", "mean", "max" or "min"; "delta" and
    "tool_delta", which are sums that chain rotations; or "outcome", which is "max" but ends on the last row.
    """
    rows, counts = rows.astype(float), np.diff(starts, append=len(rows))
    longer = rows[starts]
    for column, rule in ((column, rule) for column, rule in enumerate(rules) if rule != "first"):
        reducer = _REDUCERS.get("max" if rule == "outcome" else rule, np.add)
        longer[:, column] = reducer.reduceat(rows[:, column], starts) / (counts if rule == "mean" else 1)
        if rule == "outcome":
            longer[-1, column] = rows[-1, column]
    for turn in turns:
        if (rule := rules[turn.start]) in DELTAS:
            _chain(rows, starts, counts, turn, longer, in_tool=rule == "tool_delta")
        elif len(turn.form) > 3:  # no other blend of these is a rotation
            longer[:, turn.columns] = rows[starts if is_action else starts + counts - 1, turn.columns]
    return np.asarray(longer)


def _chain(rows: Array, starts: Array, counts: Array, turn: Turn, longer: Array, *, in_tool: bool) -> None:
    """Apply the steps' rotations one after the other. In the tool's frame, each also turns the next step's shift."""
    shift = slice(turn.start - 3, turn.start) if in_tool and turn.has_position else None
    changes, whole = recorded_turns(rows, turn), recorded_turns(rows[starts], turn)
    if shift:
        longer[:, shift] = rows[starts, shift]
    for offset in range(1, counts.max()):
        steps = starts[going := np.flatnonzero(counts > offset)] + offset
        if shift:
            longer[going, shift] += whole[going].apply(rows[steps, shift])
        whole[going] = whole[going] * changes[steps] if in_tool else changes[steps] * whole[going]
    longer[:, turn.columns] = as_numbers(whole, turn.form, canonical=True)
