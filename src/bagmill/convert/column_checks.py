"""Checks what a column plug-in returned."""

from typing import Any

import numpy as np

from bagmill.model.episode import Array
from bagmill.plugins.plugin import UserCode


def checked_column(
    plugin: UserCode, result: Any, steps: int, names: tuple[str, ...] | None
) -> tuple[Array, tuple[str, ...]]:
    """The values as (steps, names), and their names. `names` are the profile's, if it gives any."""
    expected = f"numbers of the shape ({steps},) or ({steps}, N) are expected, with a row for each step"
    try:
        values = np.array(result)
    except (TypeError, ValueError, RuntimeError) as error:
        raise plugin.failure(f"returned what is no array ({error}), but {expected}") from error
    if values.dtype.kind not in "fiub" or values.ndim == 0:
        raise plugin.failure(f"returned {result!r:.60}, but {expected}")
    if values.ndim > 2 or len(values) != steps or not values.size:
        raise plugin.failure(f"returned an array of the shape {values.shape}, but {expected}")
    values = values.reshape(steps, -1).astype(np.float32 if values.dtype == np.float16 else values.dtype.name)
    with np.errstate(over="ignore"):
        bad = np.argwhere(~np.isfinite(values.astype(np.float32)))
    if len(bad):
        step, column = bad[0].tolist()
        raise plugin.failure(f"returned {values[step, column]:g} for step {step}, but float32 must hold every value")
    count = values.shape[1]
    if names and len(names) != count:
        raise plugin.failure(f"returned {count} values a step, but the profile's `names` has {len(names)}")
    return values, names or ((plugin.name,) if count == 1 else tuple(f"{plugin.name}_{n}" for n in range(count)))
