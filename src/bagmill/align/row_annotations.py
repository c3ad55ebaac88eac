"""Carries the annotations that a set has for its rows over to the steps, which may have another rate."""

from collections.abc import Mapping

import numpy as np

from bagmill.align.resample import last_before
from bagmill.model.annotations import Annotation
from bagmill.model.episode import Array, Times
from bagmill.model.language import is_event


def at_steps(annotations: Mapping[str, Array], row_ns: Times, step_ns: Times, slack_ns: int) -> dict[str, Array]:
    """A step has what the last row before it says. An event goes to the next step, so it is not lost or doubled.

    A row that lies up to `slack_ns` after a step counts as at that step.
    """
    rows, placed = np.maximum(last_before(row_ns, step_ns + slack_ns), 0), {}
    for name, values in annotations.items():
        if not (len(rows) and is_event(name) and Annotation.of(name, values).kind == "text"):
            placed[name] = values[rows]
            continue
        period_ns = np.median(np.diff(step_ns)) if len(step_ns) > 1 else 0
        events = np.flatnonzero(values != "")
        steps = np.minimum(np.searchsorted(step_ns + slack_ns, row_ns[events]), len(rows) - 1)
        away_ns = abs(step_ns[steps] - row_ns[events])
        # Of several events at one step the nearest stays, since lerobot takes only one of a style.
        kept = np.flatnonzero((row_ns[events] >= step_ns[0] - slack_ns) & (away_ns < max(period_ns, slack_ns)))
        kept = kept[np.argsort(-away_ns[kept], kind="stable")]
        placed[name] = np.zeros(len(rows), values.dtype)
        placed[name][steps[kept]] = values[events[kept]]
    return placed
