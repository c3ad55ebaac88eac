"""The steps at which the robot stands still, in whatever units its state has.

A value is still while it stays within its sensor's noise, or within 1 to 3% of what its part covers in that time when
it moves briskly. A gripper is judged by its own travel, a velocity is still near zero, and forces do not count.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.model.episode import Array
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.mappings import NumberMapping
from bagmill.quality.arrays import least_within, ranked
from bagmill.quality.joints import Part

_FORCE = re.compile(r"effort|torque|force|wrench|contact|accel|(?<![a-z])(current|load)(?!_?(pos|joint|vel))")
_SLOW, _TREMBLING = 0.01, 0.03  # shares of a brisk motion: what is always still, and what may be a sensor's noise
_FLICKER = 0.002  # a value whose whole range is this share of the part's largest never moves
_SIGMAS = 8  # the range of a sensor's noise
_LEAST_SMOOTHED_FPS = 10


def idle_steps(
    state: Sequence[tuple[AlignedSignal, tuple[str, ...], Array]], fps: float, mapping: AnnotationMapping
) -> Array:
    """Whether each step lies in a stretch of at least `still_s` in which nothing moves.

    `state` has each part's signal, names and values at the steps.
    """
    steps, window = len(state[0][2]), 1 + max(1, math.ceil(round((mapping.still_s or 0) * fps, 6)))
    parts = [part for given in state if steps >= window and (part := _without_forces(*given, fps))]
    if not parts:
        return np.zeros(steps, bool)
    moves = np.any([_moves(part, window, mapping.still) for part in parts], axis=0)
    return np.asarray(~least_within(np.pad(moves, window - 1, constant_values=True), window))


def _without_forces(signal: AlignedSignal, names: tuple[str, ...], values: Array, fps: float) -> Part | None:
    """A still robot has forces too. None if the part has nothing else."""
    mapping = signal.mapping
    assert isinstance(mapping, NumberMapping)
    columns = [column for column, name in enumerate(names) if not _FORCE.search(name.lower())]
    is_force = (
        mapping.is_rate and "vel" not in mapping.field and _FORCE.search(f"{mapping.topic} {mapping.field}".lower())
    )
    if is_force or mapping.keeps_peaks or not columns:
        return None
    return Part.of(signal.name, tuple(names[n] for n in columns), values[:, columns], fps, is_rate=mapping.is_rate)


def _moves(part: Part, window: int, still: float | None) -> Array:
    """Whether the part moves in each window of steps."""
    values = part.values
    if part.fps >= _LEAST_SMOOTHED_FPS and len(values) > 4:  # a reading that is off for one step is no motion
        padded = np.pad(values, ((1, 1), (0, 0)), "reflect")
        values = np.median([padded[:-2], values, padded[2:]], axis=0)
    lows, highs = least_within(values, window), -least_within(-values, window)
    travel = np.where(part.rates, np.maximum(-lows, highs), highs - lows)
    return np.asarray((travel > (still or _still_travel(part, values, travel))).any(axis=1))


def _still_travel(part: Part, values: Array, travel: Array) -> Array:
    """How far each value may go within a window while the robot is still."""
    # Joints share a unit, so the briskest sets the scale for all. A gripper, or a velocity, has a unit of its own.
    joints = ~part.grippers & ~part.rates
    brisk, sizes = ranked(travel, 0.98), abs(values).max(axis=0)
    brisk[joints], sizes[joints] = brisk[joints].max(initial=0), sizes[joints].max(initial=0)
    brisk[part.rates] = brisk[part.rates].max(initial=0)
    quiet = np.clip(2 * ranked(travel, 0.05), _SLOW * brisk, _TREMBLING * brisk)
    # Smooth motion has next to no fourth difference, and that of noise is 5.6 times its standard deviation.
    rough = abs(np.diff(part.values, 4, axis=0))
    noise = _SIGMAS * ranked(rough, 0.5) / 5.6 if len(rough) else 0
    ranges = np.ptp(values, axis=0)
    # Of joints in one unit, one may be a wheel that has turned a thousand times.
    flickers = ~part.rates & (ranges <= _FLICKER * np.minimum(sizes, np.maximum(abs(values).max(axis=0), math.pi)))
    return np.asarray(np.where(flickers, np.inf, np.maximum(quiet, noise)))
