"""Finds the lag at which joints and pictures agree best, by several models that check each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from bagmill.heartbeat import beat
from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.quality.latency import cues, models
from bagmill.quality.latency.intervals import Curve, Interval, blended, curve_of, interval_of
from bagmill.quality.latency.regression import Misfit
from bagmill.quality.latency.windows import ROW_S, LatencyWindow, liveliest_window

POOLED_S = 240  # of footage, shared among the episodes
_EPISODE_S = 15
_SHORT_S, _SHORT_ROW_S = 8, 0.06  # a short episode has pictures compared more often
_MOST_JOINTS, _JOINTS_IN_VIEW = 32, 8
# Of position, appearance, velocity and speed. Appearance has most terms to fit a wrong lag with, and velocity fewest.
_TRUST = (1, 0.5, 2, 1)
_LEAST_NOVELTY = 0.1
_LEAST_GAIN_ALONE, _LEAST_GAIN_BACKING = 1, 0.65
_WIDEST_OPINION_S = 0.15
_WIDEST_S = 0.05


@dataclass(frozen=True)
class Estimate:
    latency_s: float  # a frame shows the joints as they were this long before its time
    uncertainty_s: float  # the truth is within this much at least 19 times in 20


class Filmed(NamedTuple):
    """One camera in one episode, with a row for each step."""

    thumbnails: Array
    frame_ns: Times  # of each step's frame, on the clock of the steps
    state: Array
    step_ns: Times


class _Effort(NamedTuple):
    lags_s: Array
    pixels: tuple[int, int]  # busy and slow
    search: models.Search
    least_s: float  # of footage
    widest_s: float  # of an uncertainty


_QUICK = _Effort(np.linspace(-0.4, 0.4, 15), (64, 0), models.Search([5, 9], largest=3, beam=1, kept=3), 2, 0.15)
_THOROUGH = _Effort(
    np.linspace(-0.48, 0.48, 25), (144, 48), models.Search([8, 12, 16], largest=4, beam=2, kept=5), 5, _WIDEST_S
)


def episode_latency(thumbnails: Array, frame_ns: Times, state: Array, step_ns: Times) -> Estimate | None:
    """A quick, rough estimate from the liveliest seconds of one episode. None where its motion cannot tell."""
    beat()
    row_s = _SHORT_ROW_S if len(step_ns) and step_ns[-1] - step_ns[0] < _SHORT_S * SECOND else ROW_S
    window = liveliest_window(thumbnails, frame_ns, state, step_ns, _EPISODE_S, row_s)
    return _estimate([window], _QUICK) if window else None


def pooled_latency(episodes: Sequence[Filmed]) -> Estimate | None:
    """One fit to episodes that have the same joints and size of picture. None where their motion cannot tell."""
    longest_s = min(max(POOLED_S / max(len(episodes), 1), _EPISODE_S), POOLED_S / 2)
    windows = [window for episode in episodes if (window := liveliest_window(*episode, longest_s))]
    if pooled := _estimate(windows, _THOROUGH):
        return pooled
    # A camera that was moved between episodes fits no one model, though each episode may tell.
    singles = [single for episode in episodes if len(episodes) > 2 and (single := episode_latency(*episode))]
    singles = [single for single in singles if single.uncertainty_s <= _WIDEST_S]
    if len(singles) < max(3, len(episodes) / 2):
        return None
    lags_s, reaches_s = np.array([(single.latency_s, single.uncertainty_s) for single in singles]).T
    return _if_narrow(np.median(lags_s), max(np.median(reaches_s), 2 * lags_s.std(ddof=1)), _WIDEST_S)


def _estimate(windows: list[LatencyWindow], effort: _Effort) -> Estimate | None:
    seconds = sum(window.times_s[-1] - window.times_s[0] for window in windows)
    if seconds < effort.least_s or sum(len(window.times_s) - 1 for window in windows) < effort.least_s / ROW_S:
        return None
    motion = models.JointMotion(windows, effort.lags_s, _MOST_JOINTS)
    if not motion.count:
        return None
    levels = cues.brightness(windows, *effort.pixels)
    flow, change = map(np.concatenate, zip(*map(cues.movement, windows), strict=True))
    motion = models.in_view(motion, flow, _JOINTS_IN_VIEW)

    def curve(misfits: list[Misfit]) -> Curve | None:
        return curve_of(misfits, effort.lags_s, motion.episodes)

    appearance = curve(models.by_appearance(motion, levels))
    of_motion = curve(models.by_velocity(motion, flow)), curve(models.by_speed(motion, change))
    # The models of levels have terms enough to fit slow footage of something else, so alone they must agree well.
    is_backed = any(fit and fit.gain >= _LEAST_GAIN_BACKING for fit in of_motion)
    widest_s = _WIDEST_OPINION_S / (1 if is_backed else 2)
    intervals = [interval_of(fit) if fit else None for fit in (appearance, *of_motion)]
    velocity = intervals[1]
    if not any(interval and interval.reach_s < widest_s for interval in intervals):
        return None
    position = curve(models.by_position(motion, levels, effort.search))
    intervals.append(interval_of(position) if position else None)
    agreed = _agreed([interval for interval in intervals if interval and interval.reach_s < widest_s], velocity)
    if not agreed:
        return None
    # In a few seconds of motion, a model's errors have had little chance to show.
    lag_s, reach_s = agreed[0], agreed[1] * (1 + (5 / seconds) ** 2)
    every = [position, appearance, *of_motion]
    curves, trust = [fit for fit in every if fit], list(compress(_TRUST, every))
    if is_backed and len(curves) > 1 and (blend := interval_of(blended(curves, trust))):
        blend_reach_s = blend.reach_s + _doubt(blend, velocity)
        # One sharp model is finer than the blend, but is believed only near its middle.
        if abs(lag_s - blend.lag_s) > blend.reach_s / 2 or reach_s > max(blend_reach_s, _WIDEST_S):
            lag_s, reach_s = blend.lag_s, blend_reach_s
    if motion.novelty(int(np.abs(effort.lags_s - lag_s).argmin())) < _LEAST_NOVELTY:
        return None
    return _if_narrow(lag_s, reach_s, effort.widest_s)


def _doubt(blend: Interval, velocity: Interval | None) -> float:
    """How far the blend is from what the velocity allows."""
    if not velocity:
        return 0
    return max(abs(velocity.lag_s - blend.lag_s) - min(velocity.reach_s, _WIDEST_OPINION_S / 2), 0)


def _agreed(intervals: list[Interval], velocity: Interval | None) -> tuple[float, float] | None:
    """The agreed lag and its reach. Only the velocity, which is the hardest model to mislead, is believed alone."""
    lags_s, reaches_s, gains = np.array(intervals).T
    # The models see the same pictures, so their agreement narrows nothing, but their disagreement widens it.
    lag_s, sharpest = np.average(lags_s, weights=reaches_s**-3), reaches_s.argmin()
    beyond_s = np.abs(lags_s - lag_s) - reaches_s
    is_sure = intervals[sharpest] is velocity and gains[sharpest] >= _LEAST_GAIN_ALONE
    if np.count_nonzero(beyond_s <= 0) < 2 and not is_sure:
        return None
    return lag_s, reaches_s[sharpest] + max(beyond_s.max(), 0)


def _if_narrow(lag_s: float, reach_s: float, widest_s: float) -> Estimate | None:
    return Estimate(round(float(lag_s), 4), round(float(reach_s), 4)) if reach_s <= widest_s else None
