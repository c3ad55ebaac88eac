"""The lower envelope of log time minus stamp. Delays only ever add to a lag, so the envelope is the clock's."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bagmill.align.stamps import least_lag, sample_runs
from bagmill.model.episode import Array, Times
from bagmill.model.units import MILLISECOND

STEADY_NS = 10 * MILLISECOND
SHARED_NS = 200 * MILLISECOND  # lags closer than this come from one clock
_SLOWED = 0.02
_FEW = 8
_BINS = 256


@dataclass(frozen=True)
class Envelope:
    """A lag at any log time: `lag_ns`, plus a change that is interpolated between knots."""

    kind: Literal["steady", "drifting", "uneven"]
    origin_ns: int
    lag_ns: int
    knots: Array = field(default_factory=lambda: np.zeros(1))  # log time since the origin
    changes: Array = field(default_factory=lambda: np.zeros(1))

    @property
    def drift(self) -> float:
        return float((self.changes[-1] - self.changes[0]) / max(1, self.knots[-1] - self.knots[0]))

    def to_stamp(self, log: Times) -> Times:
        if self.kind == "steady":
            return log - self.lag_ns
        change = np.interp(log - self.origin_ns, self.knots, self.changes)
        return log - self.lag_ns - change.round().astype(np.int64)

    def to_log(self, stamp: Times) -> Times:
        change = np.interp(stamp + self.lag_ns - self.origin_ns, self.knots - self.changes, self.changes)
        return stamp + self.lag_ns + change.round().astype(np.int64)

    def raised(self, by_ns: int) -> "Envelope":
        return replace(self, lag_ns=self.lag_ns + by_ns)


def steady_envelope(log: Times, stamp: Times) -> Envelope:
    return Envelope("steady", int(log[0]), least_lag(log, stamp))


def fit_envelope(log: Times, stamp: Times) -> Envelope:
    """The simplest envelope that these samples touch at their start, middle and end. `log` must be sorted."""
    steady = steady_envelope(log, stamp)
    logged, stamped = sample_runs(log).ravel(), sample_runs(stamp).ravel()
    time, excess = (logged - log[0]).astype(float), (logged - stamped - steady.lag_ns).astype(float)
    if time[-1] == 0 or (len(log) < _FEW and excess.max() < SHARED_NS):
        return steady
    if len(log) >= _FEW:
        ends = time[[0, -1]]
        line = _line_below(time, excess, ends)
        above = excess - np.interp(time, ends, line)
        # Few or jittery samples seldom come near their envelope, and cannot show a small drift.
        noise = 2 * np.partition(above, rank := max(5, len(time) // 20))[rank]
        if abs(line[1] - line[0]) < STEADY_NS + min(noise, SHARED_NS) and _touches(time, excess, noise):
            return steady
        # A simulator that waits for its policy at every step keeps a mean pace, but seldom lies on it.
        pauses = line[1] - line[0] > _SLOWED * time[-1] and np.quantile(above, 0.9) > 4 * STEADY_NS
        if noise < 4 * STEADY_NS and _touches(time, above, noise) and not (pauses or _is_stair(time, above, line)):
            return Envelope("drifting", steady.origin_ns, steady.lag_ns, ends, line)
    # A simulator's clock follows no rule, so each sample is a knot.
    changes = (log - np.maximum.accumulate(stamp) - steady.lag_ns).astype(float)
    return Envelope("uneven", steady.origin_ns, steady.lag_ns, (log - log[0]).astype(float), changes)


def _line_below(time: Array, lag: Array, at: Array) -> Array:
    """The line under all points that lies closest to them: the edge of their lower hull at half time."""
    width = -(-len(lag) // _BINS)
    bins = np.append(lag, np.full(-len(lag) % width, np.inf)).reshape(-1, width)
    lowest = width * np.arange(len(bins)) + bins.argmin(axis=1)
    hull: list[tuple[float, float]] = []
    for x, y in zip(time[lowest].tolist(), lag[lowest].tolist(), strict=True):
        while len(hull) > 1:
            (x0, y0), (x1, y1) = hull[-2:]
            if (x1 - x0) * (y - y0) > (y1 - y0) * (x - x0):
                break
            hull.pop()
        hull.append((x, y))
    right = next((index for index in range(1, len(hull)) if hull[index][0] >= time[-1] / 2), len(hull) - 1)
    (x0, y0), (x1, y1) = hull[right - 1], hull[right]
    slope = (y1 - y0) / (x1 - x0) if x1 > x0 else 0.0
    line: Array = (lag - slope * time).min() + slope * at
    return line


def _lowest(time: Array, above: Array, parts: int) -> list[float]:
    edges = np.searchsorted(time, time[-1] * np.arange(1, parts) / parts)
    return [float(part.min()) for part in np.split(above, edges) if len(part) >= 3]


def _touches(time: Array, above: Array, noise: float) -> bool:
    lowest = _lowest(time, above, 4)
    return not lowest or max(lowest[0], min(lowest[1:-1], default=0), lowest[-1]) < STEADY_NS + noise


def _is_stair(time: Array, above: Array, line: Array) -> bool:
    """Whether the lag rose or fell at once, so that a straight line only cuts its corner."""
    return max(_lowest(time, above, 8), default=0) > max(STEADY_NS, abs(line[1] - line[0]) / 3)
