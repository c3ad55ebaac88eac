"""A part of the state or action, with what the checks need to know of each of its values."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.arrays import ranked

_GRIPPER = re.compile(r"grip|finger|thumb|jaw|claw|knuckle|hand|suction|vacuum|index|middle|pinky|(?<![a-z])ring")
_RATE = re.compile(r"vel(?![b-np-z])|speed|effort|torque|force|current|accel|twist|wrench|load|contact")
_NUMBERED = re.compile(r"(^|_)\d+$")
_TURNS = (math.tau, 2 * math.tau, 360, 1024, 4096, 65536)  # in radians, degrees, and the ticks of common encoders
_LARGEST = 1e30


@dataclass(frozen=True)
class Part:
    signal: str
    names: tuple[str, ...]
    values: Array  # (steps, names): finite, and without the leaps of an angle that wraps
    fps: float
    is_rate: bool = False  # velocities or forces
    stride: int = 1  # steps for each sample, where the signal is slower than the grid
    has_gripper_apart: bool = False  # another part is the gripper

    @classmethod
    def of(cls, signal: str, names: tuple[str, ...], given: Array, fps: float, **traits: Any) -> "Part":
        values = given.astype(np.float64, order="F")
        sound = abs(values) < _LARGEST
        for column in np.flatnonzero(~sound.all(axis=0)):
            rows = np.flatnonzero(sound[:, column])
            values[:, column] = np.interp(np.arange(len(values)), rows, values[rows, column]) if len(rows) else 0
        part = cls(signal, names, values, fps, **traits)
        if not part.is_rate:
            _follow_rotation_vectors(values)
            for column in np.flatnonzero(np.ptp(values, axis=0) > 0.8 * math.tau):
                _unwrap(values[:, column], part.stride + 1, may_be_any_unit=not part.grippers[column])
        return part

    def steps_in(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))

    @cached_property
    def changes(self) -> Array:
        return np.diff(self.values, axis=0)

    @cached_property
    def ranges(self) -> Array:
        return np.asarray(np.ptp(self.values, axis=0))

    @cached_property
    def magnitude(self) -> float:
        """The largest joint value. A gripper, or one or two far larger values, may have a unit of their own."""
        sizes = abs(self.values).max(axis=0)
        sizes = np.sort(sizes if self.grippers.all() else sizes[~self.grippers])[::-1]
        others = (n for n in (2, 1) if len(sizes) > 2 * n and sizes[n - 1] > 30 * sizes[n] > 10)
        return float(sizes[next(others, 0)])

    @cached_property
    def noise(self) -> Array:
        """Roughly each value's standard deviation at rest. Smooth motion has next to no third difference."""
        rough = abs(np.diff(self.changes, 2, axis=0))
        return ranked(rough, 0.5) / 3 if len(rough) else np.zeros(len(self.names))

    @cached_property
    def rates(self) -> Array:
        """Which values are velocities or forces, which may leap."""
        return np.array([self.is_rate or bool(_RATE.search(name.lower())) for name in self.names])

    @cached_property
    def grippers(self) -> Array:
        """Which values may be a gripper's: it is quick, and is told to close further than an object lets it."""
        is_gripper, count = is_gripper_part(self.signal, self.names), len(self.names)
        # Where values are only numbered, an arm's last is its gripper by custom.
        last = {7: (6,), 8: (6, 7), 9: (7, 8), 14: (6, 13), 16: (7, 15)}.get(0 if self.has_gripper_apart else count, ())
        return np.array(
            [
                is_gripper or bool(_GRIPPER.search(name.lower()) or (column in last and _NUMBERED.search(name)))
                for column, name in enumerate(self.names)
            ]
        )

    @cached_property
    def usual_range(self) -> float:
        """The widest range of a joint. A gripper's does not count, since it may have a unit of its own."""
        ranges = self.ranges[~self.grippers & ~self.rates]
        return float((ranges if len(ranges) else self.ranges).max())

    @cached_property
    def positions(self) -> Array:
        """Where the robot is: velocities are summed up."""
        return np.cumsum(self.values, axis=0) / self.fps if self.is_rate else self.values


def is_gripper_part(signal: str, names: tuple[str, ...]) -> bool:
    return bool(_GRIPPER.search(signal.lower())) and len(names) != 7  # seven are a hand's pose


def _follow_rotation_vectors(values: Array) -> None:
    """Make rotation vectors continuous, in place. One that passes half a turn is recorded the other way round."""
    flips = np.asarray((values[1:] * values[:-1] < -2).any(axis=0))
    for first in (n for n in range(values.shape[1] - 2) if flips[n : n + 3].any()):
        vectors = values[:, first : first + 3]
        lengths = np.linalg.norm(vectors, axis=1)
        turned = (np.einsum("ij,ij->i", vectors[1:], vectors[:-1]) < -8) & (
            abs(lengths[1:] + lengths[:-1] - math.tau) < 0.3
        )
        if turned.any() and lengths.max() < math.pi + 0.001:
            is_other: Array = np.cumsum(np.append(False, turned)) % 2 == 1
            # A state and its command must choose the same way round, whichever they begin in.
            is_other ^= vectors[turned.argmax()] @ (1, 0.7, 0.3) < 0
            vectors[is_other] *= (1 - math.tau / np.maximum(lengths[is_other], 1e-9))[:, None]


def _unwrap(values: Array, most_steps: int, *, may_be_any_unit: bool) -> None:
    """Unwrap an angle in place. A wrap that was interpolated is spread over up to `most_steps` steps."""
    low, high = values.min(), values.max()
    # In any unit, a seam lies between a value and its negative, and what crosses it moves slowly otherwise.
    sizes, full_turn = np.sort(abs(np.diff(values))), 2 * max(high, -low)
    is_seam = (
        may_be_any_unit
        and sizes[-1] > 0.95 * full_turn
        and not ((sizes > 0.2 * full_turn) & (sizes < 0.9 * full_turn)).any()
    )
    for turn in (*_TURNS, *([full_turn] if is_seam and len(np.unique(values)) > 7 else [])):
        lies_within = any(abs(low - at) < 0.1 * turn and abs(high - at - turn) < 0.1 * turn for at in (0, -turn / 2))
        if not lies_within or high - low > 1.01 * turn:
            continue
        changes, steps = np.diff(values), np.arange(len(values))
        onward = np.r_[False, changes[1:] * changes[:-1] > 0, False]
        crossing = np.zeros(len(values), bool)
        for reach in range(2, min(most_steps, len(changes)) + 1):
            starts = np.flatnonzero(abs(values[reach:] - values[:-reach]) > 0.8 * turn)
            crossing[starts[:, None] + np.arange(1, reach)] = True
        kept = ~(crossing & onward)
        values[:] = np.interp(steps, steps[kept], np.unwrap(values[kept], period=turn))
        values -= turn * np.floor(np.median(values) / turn + 0.25)  # the same turn for a state and its command
        return
