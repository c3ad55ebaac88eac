"""A state that leaps as no body can move."""

import math
from collections.abc import Iterator

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.arrays import correlation, least_within, ranked
from bagmill.quality.contract import Measurement
from bagmill.quality.joints import Part
from bagmill.quality.tracking_fit import TrackingFit

_LEAST_SAMPLES = 20
_LEAST_LEAP = 0.01  # in the part's own unit, for each unit of the ratio
_FRICTION_RAD = 0.15
_ANSWER_S = 0.6  # so long after a sudden command, the state may be sudden too
_MOST_LOOKED_AT = 24


def state_jumps(
    part: Part, state: list[Part], action: list[Part], fit: TrackingFit | None, resets: Array
) -> Iterator[Measurement]:
    """The largest leaps of a part. `resets` marks the steps after which the simulator starts again."""
    values = part.values[:: part.stride]
    if part.rates.all() or len(values) < _LEAST_SAMPLES:
        return
    changes, smooth = np.diff(values, axis=0), _median_of_five(values)
    # Interpolation spreads a leap over two steps.
    excess = changes - _median_of_five(changes)
    leaps = np.maximum(abs(excess[:-1]), abs(excess[:-1] + excess[1:]))
    # A spike leaps out and back, which counts as both. A reading that only stalls and catches up never turns back.
    turns_back = abs(values - smooth)[1:-1] > leaps / 3
    leaps = np.maximum(leaps, turns_back * ~part.grippers * abs(np.diff(excess, axis=0)))
    ratios = leaps / _ordinary(part, values, smooth, excess, leaps)
    # The first and last rows of a simulated episode often lie on the other side of a reset.
    ratios[0] = ratios[-1] = ratios[:, part.rates] = 0
    ratios[1] *= abs(changes[0]) < abs(changes[1:3]).max(axis=0)
    ratios[-2] *= abs(changes[-2:]).max(axis=0) < abs(changes[-3])
    jumps = 0
    for _ in range(_MOST_LOOKED_AT):
        sample, column = divmod(int(ratios.argmax()), ratios.shape[1])
        ratio, start = float(ratios[sample, column]), sample * part.stride
        end = min(start + 2 * part.stride + 1, len(part.values))
        if jumps and ratio < 2:
            return
        near = slice(max(0, sample - 2), sample + 3)
        if ratio < 1:
            yield Measurement(part.signal, start, end, ratio, part.names[column])
            return
        if _is_no_position(part, column, state, fit):
            ratios[:, column] = 0
        elif resets[max(0, start - 1) : end].any():
            ratios[near] = 0
        elif _is_turned_over(part, column, start, end) or _is_commanded(
            part, column, start, end, float(leaps[sample, column]), action, fit
        ):
            ratios[near, column] = 0
        else:
            jumps += 1
            ratios[near] = 0
            yield Measurement(part.signal, start, end, ratio, part.names[column])


def _ordinary(part: Part, values: Array, smooth: Array, excess: Array, leaps: Array) -> Array:
    """For each value at each sample, a sudden change that would still be nothing special."""
    arm = ~part.grippers & ~part.rates
    speeds = abs(np.diff(smooth, axis=0))
    fastest = ranked(speeds, 1 - 4 / (len(speeds) - 1))
    brisk = np.maximum(fastest / 2, fastest[arm].max(initial=0) / 3)
    # An arm that is fast, but never sudden, is judged more finely.
    roughest = ranked(leaps, 1 - 8 / (len(leaps) - 1))[arm].max(initial=0)
    fine = np.maximum(_late_samples(np.diff(values, axis=0) - excess, leaps, arm) / 5, roughest)
    jerks = np.pad(abs(np.diff(values, 3, axis=0)), ((5, 0), (0, 0)))
    lately = -least_within(-jerks, 3)[: len(leaps)]
    fine = np.maximum(np.maximum(fine, lately), _lurch(part) / 5)
    ordinary = np.maximum(2 * ranked(abs(excess), 0.85), max(_LEAST_LEAP, 0.005 * part.magnitude))
    # A gripper may cross its whole range within a step, so only a leap well beyond that counts.
    strokes = part.grippers * np.maximum(np.ptp(smooth, axis=0) / 2, 0.05)
    return np.asarray(np.maximum(np.maximum(ordinary, strokes), np.where(arm, np.minimum(brisk, fine), brisk)))


def _lurch(part: Part) -> float:
    """How far a joint may lurch when it breaks free. Values too large for radians are taken as degrees."""
    return _FRICTION_RAD if part.magnitude < 7 else math.degrees(_FRICTION_RAD)


def _late_samples(velocities: Array, leaps: Array, arm: Array) -> Array:
    """How far each value may leap because a sample was late, which shows in all the joints that move."""
    speeds = -least_within(np.pad(-abs(velocities), ((4, 3), (0, 0))), 9) * arm
    shown, weights = (terms.sum(axis=1, keepdims=True) - terms for terms in (leaps * speeds, speeds**2))
    doubt = (0.1 * speeds) ** 2 + 1e-30
    return np.asarray(speeds * (0.5 + 2 * (shown + doubt) / (weights + doubt)))


def _median_of_five(values: Array) -> Array:
    padded = np.concatenate([values[2:0:-1], values, values[-2:-4:-1]])
    a, b, c, d, e = (padded[shift : shift + len(values)] for shift in range(5))
    low, high = np.maximum(np.minimum(a, b), np.minimum(c, d)), np.minimum(np.maximum(a, b), np.maximum(c, d))
    return np.asarray(np.maximum(np.minimum(low, high), np.minimum(np.maximum(low, high), e)))


def _is_no_position(part: Part, column: int, state: list[Part], fit: TrackingFit | None) -> bool:
    """Whether a value is a switch or a counter, which only ever leaps, or another value's velocity."""
    changes, values = abs(part.changes[:, column]), part.values[:, column]
    is_joint = fit and fit.same_units and column in fit.columns
    if is_joint:
        return False
    if np.count_nonzero((changes > 0) & (changes < 0.1 * changes.max())) <= np.count_nonzero(changes) / 2:
        return True
    between = (values[1:] + values[:-1])[:, None]
    fits = (
        correlation(other.changes, between)[np.arange(len(other.names)) != (column if other is part else -1)]
        for other in state
    )
    return any((correlations > 0.9).any() for correlations in fits)


def _is_turned_over(part: Part, column: int, start: int, end: int) -> bool:
    """Whether a leap only rewrites a rotation: a negated quaternion or rotation vector, or Euler angles at a pole."""
    before, after = part.values[start], part.values[end - 1]
    for size, norm in ((4, 1), (3, math.pi)):
        for first in range(max(0, column - size + 1), min(column, len(before) - size) + 1):
            one, other = before[first : first + size], after[first : first + size]
            if abs(np.linalg.norm(one) / norm - 1) < 0.1 and np.linalg.norm(one + other) < 0.3 * norm:
                return True
    leaps = abs(after - before)
    return any(
        abs(abs(before[first + 1]) / half - 0.5) < 0.1 and min(leaps[first], leaps[first + 2]) > 0.1 * half
        for half in (math.pi, 180)
        for first in (column - 2, column)
        if 0 <= first < len(before) - 2 and np.ptp(part.values[start:end, first + 1]) < 0.05 * half
    )


def _is_commanded(
    part: Part, column: int, start: int, end: int, leap: float, action: list[Part], fit: TrackingFit | None
) -> bool:
    lately = slice(max(0, start - part.steps_in(_ANSWER_S)), end + 1)
    size = float(np.ptp(part.values[start:end, column]))
    if fit and (number := np.flatnonzero((fit.columns == column) & fit.follows)).size:
        expected, around = fit.expected[:, number[0]], slice(lately.start, end + part.steps_in(0.2))
        moves = expected[2:] - expected[:-2]
        if abs(moves - _median_of_five(moves))[around].max() > leap / 2:
            return True
        # A brisk but steady command is an excuse only for a lurch, or for a value that had fallen behind it.
        behind = abs(part.values[:, column] - expected)[max(0, start - 2 * part.stride) : start + 1].min()
        return bool((leap < _lurch(part) or behind > leap / 2) and abs(moves[around]).max() > size / 2)
    # With no command of its own, any that is switched just then may be the cause.
    return any(
        (
            (abs(command.changes[lately]).max(axis=0) > 0.5 * command.ranges)
            & ((command.changes != 0).mean(axis=0) < 0.2)
        ).any()
        for command in action
    )
