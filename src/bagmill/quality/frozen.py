"""A live picture that stops while the robot moves.

A picture also stands still where the camera cannot see what moves, if it has no noise: a simulator's, or one whose
video skips what has not changed. So it is frozen only where its noise stops, or where it stops or starts again as
nothing in a scene would.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bagmill.episode import Array, Times
from bagmill.quality.joints import Part
from bagmill.quality.spans import Span, correlation, least_within, ranked, run_around, runs_of

_LEAST_S = 0.2
_LATE_S = 0.2  # a camera may be stamped this early or late
_LIVE = 6  # so many pictures in quick succession are a live camera
_CODING = 4  # levels by which a block may vary where a frozen picture was compressed again
_PLAIN = 8  # levels by which a block changes where something has plainly moved
_BATCH = 1000


def frozen_pictures(source: str, glimpses: Array, grain: Array, frames: Times, state: list[Part]) -> Iterator[Span]:
    blocks = glimpses.reshape(len(glimpses), -1)
    peaks, means = np.zeros(len(blocks)), np.zeros(len(blocks))
    for first in range(1, len(blocks), _BATCH):
        batch = np.asarray(blocks[first - 1 : first + _BATCH])
        changes = np.maximum(batch[1:], batch[:-1]) - np.minimum(batch[1:], batch[:-1])
        peaks[first : first + _BATCH] = changes.max(axis=1)
        means[first : first + _BATCH] = changes.sum(axis=1, dtype=np.uint32) / blocks.shape[1]
    differs, taken = np.append(True, np.diff(grain["checksum"]) != 0), np.zeros(len(blocks), bool)
    least = state[0].steps_in(_LEAST_S)
    found: list[tuple[int, int]] = []
    for is_exact in (True, False):
        firsts = np.flatnonzero(differs if is_exact else differs & ~_nearly_held(blocks, peaks, least))
        film = _Film(glimpses, grain["pixels"], peaks, means, firsts, state)
        for picture in film.long_holds():
            start, end = film.bounds[picture : picture + 2].tolist()
            # One frame that is shown for many steps is a slow camera's.
            is_new = frames[end - 1] - frames[start] >= 2 and taken[start:end].mean() < 0.6
            if is_new and film.is_frozen(picture, is_exact):
                if taken[start:end].any():
                    found = [each for each in found if not start <= each[0] < end]
                taken[start:end] = True
                found.append((start, end))
    return (Span("frozen_camera", source, start, end, (end - start - 1) / state[0].fps) for start, end in found)


def _nearly_held(blocks: Array, peaks: Array, least: int) -> Array:
    """The steps at which a picture has long changed by no more than compression makes it."""
    held, runs = np.zeros(len(peaks), bool), runs_of(peaks <= _CODING)
    for start, end in runs[runs[:, 1] - runs[:, 0] >= least].tolist():
        # Slow motion adds up, so only what is like the middle of the run belongs to it.
        middle, first = (start + end) // 2, max(0, start - 1)
        steps = np.unique(np.linspace(first, end - 1, min(end - first, _BATCH)).astype(int))
        alike = abs(blocks[steps].astype(np.int16) - blocks[middle]).max(axis=1) <= _CODING + 1
        alike[at := int(np.searchsorted(steps, middle))] = True
        start, end = run_around(alike, at)
        held[steps[start] + 1 : steps[end - 1] + 1] = True
    return held


class _Film:
    """A camera's different pictures, each held from one bound to the next."""

    def __init__(
        self, glimpses: Array, pixels: Array, peaks: Array, means: Array, firsts: Times, state: list[Part]
    ) -> None:
        self._glimpses, self._pixels, self._state, self._steps_in = glimpses, pixels, state, state[0].steps_in
        self._peaks, self._changes = peaks[firsts], means[firsts]  # of the step that brings each picture
        self.bounds = np.append(firsts, len(glimpses))
        self._holds = np.diff(self.bounds)
        self._usual_hold = int(ranked(self._holds, 0.75))
        self._quick = self._holds <= 2 * self._usual_hold

    def long_holds(self) -> list[int]:
        least = max(self._steps_in(_LEAST_S), 4 * self._usual_hold)
        return list(np.flatnonzero(self._holds > least).tolist()) if len(self._holds) > _LIVE else []

    def is_frozen(self, picture: int, is_exact: bool) -> bool:
        start, end = self.bounds[picture : picture + 2].tolist()
        if np.ptp(self._glimpses[start]) < _PLAIN:  # a blank picture has nothing to change
            return False
        if not (np.ptp(self._joints[start:end], axis=0) > 0.04).any():
            return False
        is_last = picture == len(self._holds) - 1
        live_before, live_after = self._is_live(picture - _LIVE), self._is_live(picture + 1)
        if is_exact and (
            (live_before and self._trembles(picture - _LIVE + 1, picture))
            or (live_after and self._trembles(picture + 1, picture + 1))
        ):
            return True
        if is_exact and (self._halts_in_view(picture, -1) or self._halts_in_view(picture, 1)):
            return True
        stops = live_before and (self._stops_dead(picture) or self._noise_ends(picture))
        if is_last:
            return (stops and self._goes_on(start, end)) or (
                live_before and self._sees_robot and self._rests_and_goes_on(picture)
            )
        if self._leaps(picture + 1, 1.5 if stops and self._sees_robot and self._goes_on(start, end) else 2):
            is_plain = is_exact or stops or picture == 0 or (live_after and self._leaps(picture + 1, 5))
            # At a steady speed no correlation shows that the camera sees the robot, but its picture moves on.
            moves_on = is_exact and live_after and self._peaks[picture + 2 : picture + _LIVE].min() >= _PLAIN
            return bool(moves_on or (stops and live_after) or (self._sees_robot and is_plain))
        return (
            stops and live_after and self._is_wide(picture) and self._is_wide(picture + 1) and self._goes_on(start, end)
        )

    @cached_property
    def _joints(self) -> Array:
        """Those that move, as shares of how far their part does. A gripper changes little of a picture."""
        found = []
        for part in self._state:
            ranges = np.ptp(part.positions, axis=0)
            scales = np.where(
                part.grippers | part.is_rate, ranges * (1 + 7 * part.grippers), np.maximum(ranges, part.usual_range)
            )
            moves = (ranges > np.maximum(10 * part.noise, 0.01)) & (~part.rates | part.is_rate)
            found.append(part.positions[:, moves] / np.maximum(scales, 50 * part.noise)[moves])
        return np.hstack(found)

    @cached_property
    def _motion(self) -> Array:
        """The robot's, from each picture's predecessor to it."""
        joints = self._joints[self.bounds[:-1]]
        return np.asarray(np.linalg.norm(np.diff(joints, axis=0, prepend=joints[:1]), axis=1))

    @cached_property
    def _ordinary(self) -> Array:
        """The pictures that follow soon on the one before."""
        return np.append(False, self._quick[:-1])

    @cached_property
    def _sees_robot(self) -> bool:
        ordinary = self._ordinary
        return bool(ordinary.sum() >= _LIVE and correlation(self._changes[ordinary], self._motion[ordinary]) > 0.3)

    def _is_live(self, first: int) -> bool:
        return 0 <= first <= len(self._holds) - _LIVE and bool(self._quick[first : first + _LIVE].all())

    def _trembles(self, first: int, nearest: int) -> bool:
        """Whether these pictures have a sensor's noise all over, which does not die away beside the hold."""
        pixels = self._pixels[self.bounds[first : first + _LIVE]].reshape(_LIVE, -1).astype(int)
        changes = np.diff(pixels, axis=0)
        shares = (changes != 0).mean(axis=1)
        trembling = (np.ptp(pixels, axis=0) <= 24) & (changes > 0).any(axis=0) & (changes < 0).any(axis=0)
        beside = shares[-1]
        if nearest == first:  # noise comes back everywhere at once, unlike an arm
            beside = min(shares[0], (self._pixels[self.bounds[first] - 1].ravel() != pixels[0]).mean())
        # JPEG makes a texture tremble as it creeps to a halt, but ever less of it.
        sizes = self._changes[first + 1 : first + _LIVE]
        eases = sizes[0 if nearest == first else -1] < 0.5 * sizes.max() and beside < 0.8 * shares.max()
        return bool(trembling.mean() > 0.3 and shares.min() > 0.1 and beside > 0.5 * ranked(shares, 0.5) and not eases)

    @cached_property
    def _backdrop(self) -> Array:
        steps = self.bounds[: -1 : len(self._holds) // 40 + 1]
        return ranked(self._glimpses[steps].astype(np.int16), 0.5)

    def _halts_in_view(self, picture: int, side: int) -> bool:
        """Just before the hold (-1) or after it (1) something moves in plain view, by joints that all move within it.

        What is in view covers as much of the backdrop as it bares. What comes or goes does only one of the two.
        """
        near = picture + (side > 0)
        far, (start, end) = near + 3 * side, self.bounds[picture : picture + 2].tolist()
        margin = self._steps_in(_LATE_S)
        if not 0 <= far < len(self._holds) or end - start < 3 * margin:
            return False
        first, last = sorted(self.bounds[[near, far]].tolist())
        if last - first > 2 * margin:
            return False
        lately = slice(max(0, first - margin), last + 1) if side < 0 else slice(first, last + margin)
        beside = np.ptp(self._joints[lately], axis=0)
        within = np.ptp(self._joints[start + margin : end - margin], axis=0)
        moved = beside > 0.003
        if not moved.any() or within[moved].max() < 0.1 or (within < np.minimum(0.25 * beside, 0.03))[moved].any():
            return False
        one, other = (abs(self._glimpses[self.bounds[each]] - self._backdrop) for each in (near, near + 2 * side))
        change = (one - other)[2:-2, 2:-2]
        covered, bared = change[change >= _PLAIN].sum(), -change[change <= -_PLAIN].sum()
        return bool(min(covered, bared) > max(0.4 * max(covered, bared), 4 * _PLAIN))

    def _noise_ends(self, picture: int) -> bool:
        """Compressed again, a frozen picture still varies, but far less than a live one of a still scene."""
        start, end = self.bounds[picture : picture + 2].tolist()
        live, held = (
            ranked((np.diff(self._pixels[steps], axis=0) != 0).mean(axis=(1, 2)), 0.5)
            for steps in (self.bounds[picture - _LIVE + 1 : picture + 1], slice(start, end))
        )
        is_sudden = self._changes[picture] > 0.5 * self._changes[picture - _LIVE + 2 : picture + 1].max()
        return bool(held < 0.3 * live and is_sudden) and self._trembles(picture - _LIVE + 1, picture)

    def _leaps(self, picture: int, factor: float) -> bool:
        """It catches up with all that it missed. What comes back into view starts small."""
        following = self._changes[picture + 1 : picture + 4][self._ordinary[picture + 1 : picture + 4]]
        least = max(factor * following.max(initial=0), ranked(self._changes, 0.5))
        return bool(self._peaks[picture] >= _PLAIN and self._changes[picture] > least)

    def _stops_dead(self, picture: int) -> bool:
        """What leaves the view, or goes behind something, changes ever less of the picture."""

        def keeps_up(sizes: Array) -> bool:
            earlier, usual = (ranked(each, 0.5) for each in (sizes[picture - 4 : picture], sizes[self._ordinary]))
            return bool(sizes[picture] >= max(0.6 * earlier, 0.4 * usual))

        # It also changes less as the robot slows down.
        for_its_motion = self._sees_robot and keeps_up(self._changes / np.maximum(self._motion, 1e-3))
        if self._peaks[picture] < _PLAIN or not (for_its_motion or keeps_up(self._changes)):
            return False
        changed = self._changed(picture)
        return bool(changed[3:-3, 3:-3].sum() > 0.25 * changed.sum())

    def _is_wide(self, picture: int) -> bool:
        return bool((self._changed(picture) > _PLAIN).mean() > 0.03)

    def _changed(self, picture: int) -> Array:
        step = self.bounds[picture]
        return np.asarray(abs(self._glimpses[step].astype(int) - self._glimpses[step - 1]))

    def _goes_on(self, start: int, end: int) -> bool:
        """Every joint that was moving keeps on. One of two arms may be all that the camera sees."""
        reach = min(self._steps_in(0.2), start, end - start - 1)
        before = abs(self._joints[start] - self._joints[start - reach])
        after = np.ptp(self._joints[start : min(start + 3 * reach, end)], axis=0)
        moving = before > 0.2 * before.max()
        is_lively = self._sees_robot or self._quick.sum() * self._usual_hold >= self._steps_in(1)
        return bool(is_lively and before.max() > 0.005 and (after[moving] > 0.25 * before[moving]).all())

    def _rests_and_goes_on(self, picture: int) -> bool:
        """The picture came to rest with the robot, in plain view, and the same joints then moved again."""
        start, end = self.bounds[picture : picture + 2].tolist()
        lately = slice(picture - _LIVE + 1, picture + 1)
        shown = self._changes[self._ordinary].sum() / self._motion[self._ordinary].sum()
        if self._peaks[lately].max() < _PLAIN or self._changes[lately].sum() < 0.4 * shown * self._motion[lately].sum():
            return False
        speeds = abs(np.diff(self._joints[start : start + self._steps_in(0.2) + 1], axis=0)).max(axis=1)
        before = np.ptp(self._joints[max(0, start - self._steps_in(0.5)) : start + 1], axis=0)
        moved = before > 0.1 * before.max()
        again = np.ptp(self._joints[start:end], axis=0)[moved] > np.maximum(0.5 * before[moved], 0.04)
        rests = least_within(-speeds, 2).max() > -0.1 / self._state[0].fps
        return bool(rests and before.max() > 0.02 and again.all())
