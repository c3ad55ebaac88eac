"""How far each column of a signal reaches, from one pass over it. Most signals need no closer look."""

from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array
from bagmill.spool import blocks


class Extents(NamedTuple):
    """The extremes of each column. A column that holds a NaN has NaN in all three fields."""

    lows: Array
    highs: Array
    largest_changes: Array  # from one sample to the next

    @classmethod
    def of(cls, values: Array) -> "Extents":
        count, last = values.shape[1], values[:1]
        lows, highs, changes = np.full(count, np.inf), np.full(count, -np.inf), np.zeros(count)
        with np.errstate(all="ignore"):
            for _, block in blocks(values):
                columns = np.ascontiguousarray(block.T, float)
                lows, highs = np.minimum(lows, columns.min(axis=1)), np.maximum(highs, columns.max(axis=1))
                within = columns[:, 1:] - columns[:, :-1]
                largest = np.abs(within, out=within).max(axis=1, initial=0)
                changes, last = np.max([changes, largest, abs(columns[:, 0] - last[0])], axis=0), block[-1:].copy()
        return cls(lows, highs, changes)

    @property
    def magnitudes(self) -> Array:
        return np.asarray(np.maximum(abs(self.lows), abs(self.highs)))

    @property
    def ranges(self) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.highs - self.lows)
