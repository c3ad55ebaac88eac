"""A live picture that stops while the robot moves, and a picture that is never live.

A picture also stands still where the camera cannot see what moves, if it has no noise: a simulator's, or one whose
video skips what has not changed. So it is frozen where its noise stops, or else where what moved has neither left the
view nor come to rest.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bagmill import spool
from bagmill.heartbeat import beat
from bagmill.model.episode import Array, Times
from bagmill.quality.arrays import ranked, run_around, runs_of
from bagmill.quality.contract import Measurement
from bagmill.quality.joints import Part
from bagmill.quality.seen_joints import SeenJoints, moving_joints

_LEAST_S = 0.2
_LONG_S = 0.6  # a shorter hold must end in a leap
_LIVE = 6  # so many pictures in quick succession are a live camera
_CODING = 4  # levels by which a block may vary where a frozen picture was compressed again
_KEY_FRAME = 12  # the same, where that video has a key frame
_PLAIN = 8  # levels by which a block changes where something has plainly moved
_BOLD = 16  # a larger change than a dim scene, or video that is settling, gives
_QUIET = 0.1  # a sensor's noise changes a larger share of the pixels in every frame
_SETTLING = 3  # frames in which video still perfects a picture that has stopped
_BATCH = 1000


def still_picture(
    signal: str, thumbnails: Array, noise_samples: Array, frames: Times, state: list[Part]
) -> Iterator[Measurement]:
    """A picture that never changes. The camera is frozen, or has no noise and nothing to see."""
    samples = thumbnails[:: len(thumbnails) // 50 + 1]
    is_black, is_sent_on = samples.max() < _PLAIN, frames[-1] - frames[0] >= _LIVE
    if is_black or not is_sent_on or np.ptp(samples, axis=0).max() > _CODING:
        return
    is_quiet = _restless_share(noise_samples["pixels"][np.flatnonzero(np.diff(frames, prepend=-1))]) < _QUIET
    extremes = (end for _, batch in spool.blocks(thumbnails) for end in (batch.min(axis=0), batch.max(axis=0)))
    if is_quiet and np.ptp(list(extremes), axis=0).max() <= _CODING and moving_joints(state).size:
        yield Measurement(signal, 0, len(thumbnails), len(thumbnails) / state[0].fps)


def frozen_pictures(
    signal: str, thumbnails: Array, noise_samples: Array, frames: Times, state: list[Part]
) -> Iterator[Measurement]:
    beat()
    blocks = thumbnails.reshape(len(thumbnails), -1)
    peaks, means = np.zeros(len(blocks)), np.zeros(len(blocks))
    for first in range(1, len(blocks), _BATCH):
        batch = np.asarray(blocks[first - 1 : first + _BATCH])
        changes = np.maximum(batch[1:], batch[:-1]) - np.minimum(batch[1:], batch[:-1])
        peaks[first : first + _BATCH] = changes.max(axis=1)
        means[first : first + _BATCH] = changes.sum(axis=1, dtype=np.uint32) / blocks.shape[1]
        spool.release(blocks)
    differs, taken = np.append(True, np.diff(noise_samples["checksum"]) != 0), np.zeros(len(blocks), bool)
    least = state[0].steps_in(_LEAST_S)
    holds: list[tuple[int, int]] = []
    for levels in (0, _CODING, _KEY_FRAME):
        firsts = np.flatnonzero(differs & ~_nearly_held(blocks, peaks, least, levels) if levels else differs)
        pictures = _Pictures(thumbnails, noise_samples["pixels"], peaks, means, firsts, state)
        for picture in pictures.long_holds():
            start, end = pictures.bounds[picture : picture + 2].tolist()
            # One frame that is shown for many steps is a slow camera's.
            is_new = frames[end - 1] - frames[start] >= 2 and taken[start:end].mean() < 0.6
            if is_new and (
                pictures.catches_up(picture) if levels == _KEY_FRAME else pictures.is_frozen(picture, not levels)
            ):
                if taken[start:end].any():
                    holds = [hold for hold in holds if not start <= hold[0] < end]
                taken[start:end] = True
                holds.append((start, end))
            spool.release(blocks)
    return (Measurement(signal, start, end, (end - start - 1) / state[0].fps) for start, end in holds)


def _nearly_held(blocks: Array, peaks: Array, least: int, levels: int) -> Array:
    """The steps at which a picture has long changed by no more than compression makes it."""
    held, runs = np.zeros(len(peaks), bool), runs_of(peaks <= levels)
    for start, end in runs[runs[:, 1] - runs[:, 0] >= least].tolist():
        # Slow motion adds up, so only what is like the middle of the run belongs to it.
        middle, first = (start + end) // 2, max(0, start - 1)
        steps = np.unique(np.linspace(first, end - 1, min(end - first, _BATCH)).astype(int))
        alike = abs(spool.rows_of(blocks, steps).astype(np.int16) - blocks[middle]).max(axis=1) <= levels + 1
        alike[at := int(np.searchsorted(steps, middle))] = True
        start, end = run_around(alike, at)
        held[steps[start] + 1 : steps[end - 1] + 1] = True
    return held


class _Pictures:
    """A camera's different pictures, each held from one bound to the next."""

    def __init__(
        self, thumbnails: Array, pixels: Array, peaks: Array, means: Array, firsts: Times, state: list[Part]
    ) -> None:
        self._thumbnails, self._pixels, self._state, self._steps_in = thumbnails, pixels, state, state[0].steps_in
        self._peaks, self._changes = peaks[firsts], means[firsts]  # of the step that brings each picture
        self.bounds = np.append(firsts, len(thumbnails))
        self._holds = np.diff(self.bounds)
        self._usual_hold = int(ranked(self._holds, 0.75))
        self._quick = self._holds <= 2 * self._usual_hold

    def long_holds(self) -> list[int]:
        least = max(self._steps_in(_LEAST_S), 4 * self._usual_hold)
        return list(np.flatnonzero(self._holds > least).tolist()) if len(self._holds) > _LIVE else []

    def catches_up(self, picture: int) -> bool:
        """Whether a hold ends in a leap that only a freeze explains. Slow motion changes as little as key frames do."""
        start, end = self.bounds[picture : picture + 2].tolist()
        if not (self._leaps(picture + 1, 2) and self._peaks[picture + 1] > 4 * _KEY_FRAME):
            return False
        is_far = self._changes[picture + 1] > 2 * ranked(self._changes, 0.9)
        return bool(is_far and self._seen.any_moves(start, end) and self._in_view(picture, 1) > 0.7)

    def is_frozen(self, picture: int, is_exact: bool) -> bool:
        start, end = self.bounds[picture : picture + 2].tolist()
        # A blank picture has nothing to change.
        if np.ptp(self._thumbnails[start]) < _PLAIN or not self._seen.any_moves(start, end):
            return False
        live_before, live_after = self._is_live(picture - _LIVE), self._is_live(picture + 1)
        if is_exact and (
            (live_before and self._trembles(picture - _LIVE + 1, picture))
            or (live_after and self._trembles(picture + 1, picture + 1))
        ):
            return True
        noise_ends = live_before and self._noise_ends(picture)
        stops = noise_ends or (live_before and self._stops_dead(picture))
        leaps_far = self._leaps(picture + 1, 3) and self._is_far(picture + 1)
        if leaps_far and live_after and (stops or (is_exact and live_before)):
            return True
        leaps, is_last = self._leaps(picture + 1, 1.5 if stops else 2), end == len(self._thumbnails)
        before, after = (self._in_view(picture, side) for side in (-1, 1))
        # A first picture has only this side to go by. What comes into view starts smaller than it goes on.
        leaps |= picture == 0 and bool(self._peaks[1] >= _PLAIN and self._changes[1] > 0.8 * self._changes[2:5].max())
        # A picture that sets off again with no leap is most likely sound.
        is_in_view = max(before, after) > 0.3 if leaps or is_last else min(before, after) > 0.5
        if not (noise_ends or is_in_view) or self._eases_in(picture + 1):
            return False
        is_lively = self._quick.sum() * self._usual_hold >= self._steps_in(1)
        if not (is_lively or (picture > 0 and self._seen.shows_robot)):
            return False
        if not leaps_far and self._seen.may_rest(start, end):
            return False
        is_long = end - start >= self._steps_in(_LONG_S)
        if is_exact:
            return leaps or is_long
        # What is dim or slow changes as little as compression makes it, so the hold must begin or end abruptly.
        if noise_ends or _restless_share(self._pixels[start:end]) < _QUIET:
            return leaps or (is_long and ((stops and is_last) or self._last_bold(picture) is not None))
        return stops if is_last else self._leaps(picture + 1, 1.5 if stops else 5) and self._is_far(picture + 1)

    @cached_property
    def _seen(self) -> SeenJoints:
        # Only some of the pictures, since a long episode may have many holds to judge.
        pictures = np.flatnonzero(self._ordinary)[:: len(self._holds) // _BATCH + 1]
        changes, is_plain = self._changes[pictures], self._peaks[pictures] >= _PLAIN
        return SeenJoints(self._state, self.bounds[pictures - 1], self.bounds[pictures], changes, is_plain)

    @cached_property
    def _ordinary(self) -> Array:
        """The pictures that follow soon on the one before."""
        return np.append(False, self._quick[:-1])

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
        return ranked(self._thumbnails[steps].astype(np.int16), 0.5)

    def _in_view(self, picture: int, side: int) -> float:
        """How clearly, from 0 to 1, what moves just before the hold (-1) or after it (1) is in the held picture too.

        What moves in view brightens as much as it darkens, and covers as much of the backdrop as it bares. What comes
        or goes does only one of each, and only in a narrow strip.
        """
        held = self._thumbnails[self.bounds[picture]].astype(np.int16)
        for other in (picture + side * reach for reach in (1, 2, 4, 8)):
            if 0 <= other < len(self._holds):
                near = self._thumbnails[self.bounds[other]]
                change = held - near
                if abs(change)[abs(change) >= _PLAIN].sum() > 10 * _PLAIN:
                    if min((abs(change) >= _CODING).any(axis=axis).mean() for axis in (0, 1)) > 0.3:
                        return 1
                    light, cover = _evenness(change), _evenness(abs(held - self._backdrop) - abs(near - self._backdrop))
                    # The backdrop is only a guess, which takes in whatever lingers.
                    return light if cover > 0.3 or light > 0.7 else 0
        return 0

    def _noise_ends(self, picture: int) -> bool:
        """Whether the noise stops here. A frozen picture that is compressed again varies, but far less than noise."""
        start, end = self.bounds[picture : picture + 2].tolist()
        live = _restless_share(self._pixels[self.bounds[picture - _LIVE + 1 : picture + 1]])
        is_sudden = self._changes[picture] > 0.5 * self._changes[picture - _LIVE + 2 : picture + 1].max()
        is_quieter = _restless_share(self._pixels[start:end]) < 0.3 * live
        return bool(is_quieter and is_sudden) and self._trembles(picture - _LIVE + 1, picture)

    def _leaps(self, picture: int, factor: float) -> bool:
        """Whether this picture leaps, as a frozen camera's does when it catches up with all that it missed."""
        if picture == len(self._holds):
            return False
        following = self._changes[picture + 1 : picture + 4][self._ordinary[picture + 1 : picture + 4]]
        least = max(factor * following.max(initial=0), ranked(self._changes, 0.5))
        return bool(self._peaks[picture] >= _PLAIN and self._changes[picture] > least)

    def _eases_in(self, picture: int) -> bool:
        """Whether the changes start small at this picture, as they do when something sets off from a rest."""
        changes = self._changes[picture : picture + 4]
        return bool(len(changes) and changes[0] < 0.3 * changes.max())

    def _is_far(self, picture: int) -> bool:
        """Whether this picture changes more than a rest explains. A drawing leaps by a pixel even in slow motion."""
        return bool(self._changes[picture] > 2 * ranked(self._changes[self._peaks >= _PLAIN], 0.5))

    def _last_bold(self, picture: int) -> int | None:
        """The last picture to bring a bold change, if this one is at most the video's settling after it."""
        lately = range(picture, max(0, picture - _SETTLING - 1), -1)
        return next((earlier for earlier in lately if self._peaks[earlier] >= _BOLD), None)

    def _stops_dead(self, picture: int) -> bool:
        """Whether the motion stops at full speed. What slows down changes ever less of the picture."""
        picture = self._last_bold(picture) or picture
        before = slice(max(0, picture - 4), picture)
        lately, usually = (ranked(self._changes[pictures], 0.5) for pictures in (before, self._ordinary))
        return bool(self._peaks[picture] >= _PLAIN and self._changes[picture] >= max(0.6 * lately, 0.4 * usually))


def _restless_share(pixels: Array) -> float:
    """The share of the pixels that usually change from one of these pictures to the next."""
    return float(ranked((np.diff(pixels, axis=0) != 0).mean(axis=(1, 2)), 0.5))


def _evenness(change: Array) -> float:
    up, down = change[change >= _CODING].sum(), -change[change <= -_CODING].sum()
    return float(min(up, down) / max(up, down, 1))
