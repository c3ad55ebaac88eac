"""What was recorded of a signal, before any clock is trusted."""

from array import array
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.spool import Spool, are_equal, release

_MOST_RECENT = 30_000


class SampleTimes(NamedTuple):
    order: Times
    log_ns: Times
    stamp_ns: Times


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
    derivatives: Array | None = None  # (points, 2, columns): their velocities and accelerations, or NaN

    def take(self, rows: Array | slice) -> "Track":
        return replace(
            self,
            order=self.order[rows],
            log_ns=self.log_ns[rows],
            stamp_ns=self.stamp_ns[rows],
            values=self.values[rows],
            due_ns=None if self.due_ns is None else self.due_ns[rows],
            derivatives=None if self.derivatives is None else self.derivatives[rows],
        )


@dataclass(frozen=True)
class Signal:
    names: tuple[str, ...]
    tracks: tuple[Track, ...]
    quaternions: tuple[int, ...] = ()  # the first column of each x, y, z, w
    dropped: Counter[str] = field(default_factory=Counter)  # messages left out, by reason
    is_constant: bool = False  # the signal needs no samples
    is_default: bool = False  # the capture lacks it, and its mapping has a `default`
    lack: str | None = None  # for a branch of an action that the capture lacks, what to say if it is needed


class TrackBuilder:
    """A track while it grows, with its samples packed as bytes."""

    def __init__(self, topic: str, dtype: np.dtype[np.generic]) -> None:
        self._topic, self.dtype = topic, dtype
        self._recent = array("q")  # times that are not yet spooled
        self._times, self._values = (Spool(), Spool(), Spool()), Spool()
        self.due_ns, self.derivatives = array("q"), array("d")
        self._whole: tuple[SampleTimes, Array] | None = None

    def set_whole(self, times: SampleTimes, values: Array) -> None:
        """Take all of the track's samples at once. They are in memory already, so they are not spooled."""
        self._whole = times, values.astype(self.dtype, copy=False)

    def add(self, times: tuple[int, int, int], values: Array) -> None:
        self._recent.extend(times)
        self._values.add(values.astype(self.dtype, copy=False))
        if len(self._recent) > _MOST_RECENT:
            self._spool_recent()

    def add_many(self, times: SampleTimes, values: Array) -> None:
        """Add several samples. They may come out of turn, since `track` sorts them."""
        self._spool_recent()
        for spool, column in zip(self._times, times, strict=True):
            spool.add(column)
        self._values.add(values)

    def track(self, columns: tuple[int, ...]) -> Track:
        if self._whole:
            return Track(self._topic, *self._whole[0], self._whole[1], columns)
        self._spool_recent()
        order, log_ns, stamp_ns = (spool.array(np.dtype(np.int64)) for spool in self._times)
        values = self._values.array(self.dtype).reshape(len(order), len(columns))
        if np.any(order[1:] < order[:-1]):
            rows = np.argsort(order, kind="stable")
            moved = np.flatnonzero(rows != np.arange(len(rows)))
            for column in (order, log_ns, stamp_ns, values):
                column[moved] = column[rows[moved]]
                release(column)
        release(order)
        due_ns = np.frombuffer(self.due_ns, np.int64) if self.due_ns else None
        derivatives = np.frombuffer(self.derivatives).reshape(len(order), 2, -1) if self.derivatives else None
        return Track(self._topic, order, log_ns, stamp_ns, values, columns, due_ns, derivatives)

    def _spool_recent(self) -> None:
        for number, spool in enumerate(self._times if self._recent else ()):
            spool.add(np.frombuffer(self._recent, np.int64)[number::3])
        self._recent = array("q")


def sharing_times(signals: dict[str, Signal]) -> dict[str, Signal]:
    """Give signals that read the same messages the same arrays of times, so that their clock is worked out once."""
    known: list[Track] = []

    def shared(track: Track) -> Track:
        for other in known:
            names = ("order", "log_ns", "stamp_ns")
            if other.topic == track.topic and all(are_equal(getattr(other, n), getattr(track, n)) for n in names):
                return replace(track, order=other.order, log_ns=other.log_ns, stamp_ns=other.stamp_ns)
        known.append(track)
        return track

    return {name: replace(signal, tracks=tuple(map(shared, signal.tracks))) for name, signal in signals.items()}
