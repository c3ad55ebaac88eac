"""What was recorded of a source, before any clock is trusted."""

from array import array
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from bagmill.episode import Array, Times


@dataclass(frozen=True)
class Track:
    """One publisher's samples. Publishers that share a topic can differ in joints, rate and clock."""

    topic: str
    order: Times  # rises with the position in the file
    log_ns: Times
    stamp_ns: Times  # 0 where the message has none
    values: Array  # (samples, columns); for a camera, each frame's index in its stream
    columns: tuple[int, ...]  # which of the signal's names these are
    due_ns: Times | None = None  # for a trajectory, a row is a point, due so long after its plan's start

    def take(self, rows: Array) -> "Track":
        return replace(
            self,
            order=self.order[rows],
            log_ns=self.log_ns[rows],
            stamp_ns=self.stamp_ns[rows],
            values=self.values[rows],
            due_ns=None if self.due_ns is None else self.due_ns[rows],
        )


@dataclass(frozen=True)
class Signal:
    names: tuple[str, ...]
    tracks: tuple[Track, ...]
    quaternions: tuple[int, ...] = ()  # the first column of each x, y, z, w
    dropped: Counter[str] = field(default_factory=Counter)  # messages left out, by reason
    is_constant: bool = False  # it needs no samples


class Rows:
    """A track as it grows, packed: an hour at 1 kHz is millions of rows."""

    def __init__(self, topic: str, dtype: np.dtype[np.generic]) -> None:
        self._topic, self._dtype = topic, dtype
        self._times = array("q")
        self._values = bytearray()
        self.due_ns = array("q")

    def add(self, times: tuple[int, int, int], values: Array) -> None:
        self._times.extend(times)
        self._values += values.astype(self._dtype, copy=False).tobytes()

    def track(self, columns: tuple[int, ...]) -> Track:
        order, log_ns, stamp_ns = np.frombuffer(self._times, np.int64).reshape(-1, 3).T
        values = np.frombuffer(self._values, self._dtype).reshape(len(order), len(columns))
        due_ns = np.frombuffer(self.due_ns, np.int64) if self.due_ns else None
        return Track(self._topic, order, log_ns, stamp_ns, values, columns, due_ns)
