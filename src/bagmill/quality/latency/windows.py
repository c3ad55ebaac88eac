"""The bounded part of an episode that a latency is measured on."""

from dataclasses import dataclass

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND

ROW_S = 0.1  # pictures are compared about this far apart; closer ones say little more
_FRAME_S = 1 / 30
_MARGIN_S = 0.2  # of frames left out at either end, where a lag would need joints that were not recorded
_LEAST_ROWS = 12
_LEAST_SIDE = 8
_WILD = 1e30  # no reading is this large


@dataclass(frozen=True)
class LatencyWindow:
    frames: Array  # float32 (frames, height, width), of which every `stride`th bounds a row
    stride: int
    times_s: Array  # of the frames that bound a row, from the first step
    state: Array
    step_s: float

    def joints(self, lags_s: Array) -> Array:
        """(lags, rows + 1, joints): the state that each picture shows, if it is stamped that much later."""
        pad = int(np.abs(lags_s).max() / self.step_s) + 3
        state = np.pad(self.state, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
        return interpolate(state, (self.times_s - lags_s[:, None]) / self.step_s + pad)


def interpolate(samples: Array, places: Array) -> Array:
    """A Catmull-Rom spline along the first axis. Straight lines would cut corners, and so favour some lags."""
    below = np.floor(places).astype(int)
    share = (places - below)[..., None]
    rest = 1 - share
    a, b, c, d = (samples.take(below + shift, axis=0, mode="clip") for shift in (-1, 0, 1, 2))
    values: Array = b + (c - b) * (share * share * (3 - 2 * share)) + (c - a) * (share * rest * rest / 2)
    values -= (d - b) * (share * share * rest / 2)
    return values


def liveliest_window(
    thumbnails: Array, frame_ns: Times, state: Array, step_ns: Times, longest_s: float, row_s: float = ROW_S
) -> LatencyWindow | None:
    """The stretch in which the joints move most, or None if there is too little to look at."""
    if len(step_ns) <= _LEAST_ROWS or not state.size or min(thumbnails.shape[1:]) < _LEAST_SIDE:
        return None
    step_s = float(step_ns[-1] - step_ns[0]) / (len(step_ns) - 1) / SECOND
    steps = _liveliest(state, max(round(longest_s / step_s), 2))
    state, times_s = _filled(state[steps]), (frame_ns[steps] - step_ns[steps.start]) / SECOND
    is_new = np.diff(np.maximum.accumulate(times_s), prepend=-np.inf) > 0
    shown = np.flatnonzero(is_new & (times_s >= _MARGIN_S) & (times_s <= (len(state) - 1) * step_s - _MARGIN_S))
    if len(shown) <= _LEAST_ROWS or not np.ptp(state, axis=0).any():
        return None
    frames, times_s = _without_repeats(thumbnails[steps][shown], times_s[shown])
    every = max(1, int(_FRAME_S / np.diff(times_s).mean() + 0.1))
    stride = max(1, int(row_s / np.diff(times_s).mean() / every + 0.3))
    rows = (len(times_s) - 1) // (every * stride)
    if rows < _LEAST_ROWS:
        return None
    kept = slice(0, rows * every * stride + 1, every)
    return LatencyWindow(np.asarray(frames[kept], np.float32), stride, times_s[kept][::stride], state, step_s)


def _without_repeats(frames: Array, times_s: Array) -> tuple[Array, Array]:
    """Count a repeated picture once, at its middle time. A recorder that polls a slower camera repeats pictures."""
    changes = np.abs(np.diff(frames[:, ::2, ::2].astype(np.int16), axis=0)).mean(axis=(1, 2))
    around = np.pad(changes, 2)
    is_repeat = changes < 0.15 * np.minimum(np.maximum(around[:-4], around[1:-3]), np.maximum(around[3:-1], around[4:]))
    if is_repeat.mean() < 0.1:
        return frames, times_s
    firsts = np.flatnonzero(np.r_[True, ~is_repeat])
    return frames[firsts], np.add.reduceat(times_s, firsts) / np.diff(firsts, append=len(frames))


def _liveliest(state: Array, length: int) -> slice:
    if len(state) <= length:
        return slice(0, len(state))
    every = max(1, length // 30)
    speeds = np.abs(np.diff(_filled(state[::every]), axis=0))
    # The root prefers long motion to one leap.
    travelled = np.r_[0, np.sqrt((speeds / (speeds.mean(axis=0) + 1e-12)).sum(axis=1)).cumsum()]
    width = min(length // every, len(travelled) - 1)
    start = min(int((travelled[width:] - travelled[: len(travelled) - width]).argmax()) * every, len(state) - length)
    return slice(start, start + length)


def _filled(state: Array) -> Array:
    state, steps = state.astype(float), np.arange(len(state))
    for joint in state.T:
        if not (known := np.abs(joint) < _WILD).all():
            joint[:] = np.interp(steps, steps[known], joint[known]) if known.any() else 0
    return state
