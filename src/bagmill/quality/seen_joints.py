"""Which joints a camera may be showing: a picture rightly stands still while those rest, whatever the others do."""

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.quality.arrays import correlation, ranked
from bagmill.quality.joints import Part

_LATE_S = 0.2  # a camera may be stamped this early or late
_STILL, _SLOW = 0.012, 0.04  # as shares of a part's range


def moving_joints(state: list[Part]) -> Array:
    """The joints that move, as shares of their part's range: (steps, joints). A gripper counts for little."""
    scaled = []
    for part in state:
        ranges = np.ptp(part.positions, axis=0)
        scales = np.where(
            part.grippers | part.is_rate, ranges * (1 + 7 * part.grippers), np.maximum(ranges, part.usual_range)
        )
        moves = (ranges > np.maximum(10 * part.noise, 0.01)) & (~part.rates | part.is_rate)
        scaled.append(part.positions[:, moves] / np.maximum(scales, 50 * part.noise)[moves])
    return np.hstack(scaled)


class SeenJoints:
    """`changes` says how much the picture changed from each of the steps `befores` to each of `afters`."""

    def __init__(self, state: list[Part], befores: Times, afters: Times, changes: Array, is_plain: Array) -> None:
        self._joints, self._late = moving_joints(state), state[0].steps_in(_LATE_S)
        self._befores, self._afters, self._changes, self._is_plain = befores, afters, changes, is_plain

    def any_moves(self, start: int, end: int) -> bool:
        return bool((np.ptp(self._joints[start:end], axis=0) > _SLOW).any())

    @property
    def shows_robot(self) -> bool:
        return self._fit(np.ones(self._joints.shape[1], bool)) > 0.3

    def may_rest(self, start: int, end: int) -> bool:
        """Whether the joints that rest over these steps may be all that is in view, as one of two arms is."""
        joints, margin = self._joints, min(self._late, (end - start) // 4)
        noise = 2 * ranked(abs(np.diff(joints[start:end], min(3, end - start - 1), axis=0)), 0.5)
        within = np.ptp(joints[start + margin * (start > 0) : end - margin * (end < len(joints))], axis=0) - noise
        # What a joint does during the hold does not show, so it takes more than that to change the picture.
        unseen = np.maximum(within, 0.002) + 0.7 * noise
        # That joints stand quite still for just as long as the picture is seldom chance, so they need fit less well.
        return any(
            self._accompany(resting, unseen) and self._fit(resting) > max(self._fit(~resting), 0.2) - allowance
            for resting, allowance in ((within < _STILL, 0.4), (within < _SLOW, 0.03))
            if resting.any()
        )

    def _accompany(self, chosen: Array, unseen: Array) -> bool:
        """Whether one of these joints moved by more than `unseen` whenever the picture did."""
        around = self._at(np.array([self._befores - self._late, self._afters, self._afters + self._late]), chosen)
        moved = (np.ptp(around, axis=0) > unseen[chosen]).any(axis=1)
        return bool(self._changes[self._is_plain & moved].sum() >= 0.92 * self._changes[self._is_plain].sum())

    def _fit(self, chosen: Array) -> float:
        """How well the picture's changes go with the motion of these joints, or of one of them, at any latency."""
        if len(self._changes) < 3 or not chosen.any():
            return 0
        lags = np.linspace(-self._late, self._late, 5).round().astype(int)
        moves = abs(self._at(self._afters[:, None] - lags, chosen) - self._at(self._befores[:, None] - lags, chosen))
        moves = np.dstack([moves, np.linalg.norm(moves, axis=2)])
        return float(correlation(moves, self._changes[:, None, None]).max(initial=0))

    def _at(self, steps: Times, chosen: Array) -> Array:
        return np.asarray(self._joints.take(steps, axis=0, mode="clip")[..., chosen])
