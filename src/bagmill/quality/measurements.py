"""An episode's stored measurements. Most stay text until they are needed, which keeps a run over a fleet small."""

from binascii import a2b_base64
from collections.abc import Sequence
from sys import intern
from typing import Any, NamedTuple

import numpy as np

from bagmill.model.episode import Array


class Measurements(NamedTuple):
    numbers: dict[str, float]  # by the catalog's column
    spans: str  # JSON
    summary: str
    trace: str

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Measurements":
        numbers = {intern(name): each for name, each in data["numbers"].items()}
        return cls(numbers, data["spans"], data["summary"], data["trace"])


class Summaries(NamedTuple):
    """Of episodes with one layout. All but the first two are (episodes, values of the state and then of the action)."""

    travel: Array
    pace: Array  # the log of the frames for each step, summed over the cameras
    means: Array
    deviations: Array
    lows: Array
    highs: Array

    @classmethod
    def of(cls, episodes: Sequence[Measurements]) -> "Summaries":
        rows = unpacked([each.summary for each in episodes]).reshape(len(episodes), -1)
        return cls(rows[:, 0], rows[:, 1], *np.split(rows[:, 2:], 4, axis=1))


def unpacked(texts: Sequence[str]) -> Array:
    return np.frombuffer(b"".join(map(a2b_base64, texts)), "<f4").astype(float)
