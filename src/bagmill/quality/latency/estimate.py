"""Finds the lag at which joints and pictures agree best, by several models that check each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagmill.episode import Array, Times
from bagmill.quality.latency import cues, models
from bagmill.quality.latency.excerpts import Excerpt, excerpt_of
from bagmill.quality.latency.intervals import Interval, interval_of

POOLED_S = 240  # of footage, shared among the episodes
_EPISODE_S = 15
_LEAST_ROWS = 50
_LEAST_NOVELTY = 0.1
_LEAST_GAIN_ALONE = 1.4
_WIDEST_OPINION_S = 0.15
_WIDEST_S = 0.05


@dataclass(frozen=True)
class Estimate:
    latency_s: float  # a frame shows the joints as they were this long before its time
    uncertainty_s: float  # the truth is within this much at least 19 times in 20


class Filmed(NamedTuple):
    """One camera in one episode, with a row for each step."""

    glimpses: Array
    frame_ns: Times  # of each step's frame, on the clock of the steps
    state: Array
    step_ns: Times


class _Effort(NamedTuple):
    lags_s: Array
    pixels: int
    joints: int
    search: models.Search


_QUICK = _Effort(np.linspace(-0.4, 0.4, 15), 64, 10, models.Search([5, 9], largest=3, beam=1, kept=3))
_THOROUGH = _Effort(np.linspace(-0.48, 0.48, 25), 192, 32, models.Search([8, 12, 16], largest=4, beam=2, kept=5))


def episode_latency(glimpses: Array, frame_ns: Times, state: Array, step_ns: Times) -> Estimate | None:
    """A quick look at the liveliest seconds of one episode. None where its motion cannot tell."""
    if len(step_ns) <= _LEAST_ROWS:
        return None
    excerpt = excerpt_of(glimpses, frame_ns, state, step_ns, _EPISODE_S)
    return _estimate([excerpt], _QUICK) if excerpt else None


def pooled_latency(episodes: Sequence[Filmed]) -> Estimate | None:
    """One fit to episodes that have the same joints and size of picture. None where their motion cannot tell."""
    longest_s = min(max(POOLED_S / max(len(episodes), 1), _EPISODE_S), POOLED_S / 2)
    excerpts = [found for each in episodes if (found := excerpt_of(*each, longest_s))]
    if pooled := _estimate(excerpts, _THOROUGH):
        return pooled
    # A camera that was moved between episodes fits no one model, though each episode may tell.
    singles = [single for each in episodes if len(episodes) > 2 and (single := episode_latency(*each))]
    if len(singles) < max(3, len(episodes) / 2):
        return None
    lags_s, reaches_s = np.array([(each.latency_s, each.uncertainty_s) for each in singles]).T
    return _if_narrow(np.median(lags_s), max(np.median(reaches_s), 2 * lags_s.std(ddof=1)))


def _estimate(excerpts: list[Excerpt], effort: _Effort) -> Estimate | None:
    rows = sum(len(each.times_s) - 1 for each in excerpts)
    if rows < _LEAST_ROWS:
        return None
    motion = models.Motion(excerpts, effort.lags_s, effort.joints)
    if not motion.count or motion.novelty() < _LEAST_NOVELTY:
        return None
    levels = cues.brightness(excerpts, effort.pixels)
    flow, change = map(np.concatenate, zip(*map(cues.movement, excerpts), strict=True))
    fits = (
        models.by_position(motion, levels, effort.search),
        models.by_appearance(motion, levels),
        models.by_velocity(motion, flow),
        models.by_speed(motion, change),
    )
    intervals = (interval_of(each, effort.lags_s, motion.episodes) for each in fits)
    # In a few seconds of motion, a model's errors have had little chance to show.
    return _agreed([each for each in intervals if each and each.reach_s < _WIDEST_OPINION_S], 1 + (70 / rows) ** 2)


def _agreed(intervals: list[Interval], caution: float) -> Estimate | None:
    if not intervals:
        return None
    lags_s, reaches_s, gains = np.array(intervals).T
    # The models see the same pictures, so their agreement narrows nothing, but their disagreement widens it.
    lag_s = np.average(lags_s, weights=reaches_s**-3)
    beyond_s = np.abs(lags_s - lag_s) - reaches_s
    if np.count_nonzero(beyond_s <= 0) < 2 and gains[reaches_s.argmin()] < _LEAST_GAIN_ALONE:
        return None
    return _if_narrow(lag_s, caution * (reaches_s.min() + max(beyond_s.max(), 0)))


def _if_narrow(lag_s: float, reach_s: float) -> Estimate | None:
    return Estimate(round(float(lag_s), 4), round(float(reach_s), 4)) if reach_s <= _WIDEST_S else None
