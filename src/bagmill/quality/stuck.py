"""A reading that stands still while its command moves on.

So does a joint at its limit, an arm against a table and a gripper on an object. Their command stays on one side, and
they start again smoothly. A reading is stuck only on evidence that none of these could give.
"""

from collections.abc import Iterator

import numpy as np

from bagmill.model.episode import Array
from bagmill.quality.arrays import least_within, ranked, runs_of
from bagmill.quality.contract import Measurement
from bagmill.quality.tracking_fit import TrackingFit

_LEAST_S = 0.2
_REACTION_S = 0.15  # a command must stay away for so long after the usual lag


def stuck_readings(fit: TrackingFit) -> Iterator[Measurement]:
    part = fit.state
    if part.is_rate:
        return
    still = part.changes == 0
    least = max(part.steps_in(_LEAST_S), 3 * part.stride)
    if len(still) < least:
        return
    for number in np.flatnonzero(least_within(still[:, fit.columns], least).any(axis=0)).tolist():
        column = fit.columns[number]
        runs = runs_of(still[:, column])
        reading = _Reading(fit, number, runs[:, 1] - runs[:, 0])
        for start, last in runs[runs[:, 1] - runs[:, 0] >= least].tolist():
            if not part.rates[column] and reading.is_stuck(start, last + 1):
                yield Measurement(part.signal, start, last + 1, (last - start) / part.fps, part.names[column])


class _Reading:
    def __init__(self, fit: TrackingFit, number: int, pauses: Array) -> None:
        self._fit, self._part = fit, fit.state
        self._column, self._number, self._pauses = fit.columns[number], number, pauses
        self._values, self._expected = self._part.values[:, self._column], fit.expected[:, number]
        self._changes, self._follows = self._part.changes[:, self._column], bool(fit.follows[number])
        self._is_gripper = bool(fit.grippers[number])
        self._travel = float(np.ptp(self._expected))
        live = abs(self._values - self._expected)[1:][self._changes != 0]
        usual_error = float(ranked(live, 0.5)) if len(live) else 0
        # Friction, play and an encoder's steps hide a small command.
        scale = 0 if self._is_gripper else max(0.05 * self._part.usual_range, 0.01 * self._part.magnitude)
        ticks = abs(self._changes[self._changes != 0])
        tick = float(ranked(ticks, 0.25)) if len(pauses) > 2 and len(ticks) else 0
        finest = abs(self._part.changes[self._part.changes != 0])
        tick = max(tick, float(finest.min()) if len(finest) > 20 else 0)
        self._slack = max((0.25 if self._is_gripper else 0.1) * self._travel, 2 * usual_error, 2 * tick, scale, 0.01)

    def is_stuck(self, start: int, end: int) -> bool:
        part, value = self._part, self._values[start]
        away = self._expected[start:end] - value
        if np.ptp(away) <= self._slack:
            return False
        reaction = part.steps_in(_REACTION_S)
        above, below = (bool(least_within(side > self._slack, reaction).any()) for side in (away, -away))
        if end - start == len(self._values):
            return self._is_dead(above, below)
        if not self._follows:
            return self._stops_with_all(start, end) or self._is_left_behind(start, end)
        if above and below and not self._is_gripper:
            return True
        if self._is_gripper:
            return (above and below and self._passes(value, 1) and self._passes(value, -1)) or (
                (above or below) and self._stops_with_all(start, end)
            )
        if self._catches_up(start, end):
            return True
        if not (above or below):
            return False
        is_far = abs(away).max() > max(0.4 * self._travel, 0.2 * part.usual_range)
        is_last, passes = end == len(self._values), self._passes(value, 1 if above else -1)
        is_no_limit = passes or (is_last and not _is_round(value) and value not in self._values[: max(0, start - 1)])
        return (
            self._stops_with_all(start, end)
            or (is_no_limit and self._is_fine(start, end))
            or (is_no_limit and is_far and self._is_noisy(end - start, 1))
            or (is_last and is_far and passes)
        )

    def _passes(self, value: float, side: int) -> bool:
        """Whether the reading goes beyond this value at another time, so that it is no limit."""
        return bool((side * (self._values - value)).max() > self._slack)

    def _catches_up(self, start: int, end: int) -> bool:
        """Whether the reading leaps afterwards, although its command does not. A joint that comes free speeds up."""
        reach = self._part.stride + 1
        if end + reach + 2 > len(self._values):
            return False
        leap = abs(self._values[end - 1 + reach] - self._values[end - 1])
        after = abs(self._changes[end - 1 + reach : end + 2 * reach]).max()
        commanded = abs(np.diff(self._expected[max(start, end - 1 - self._part.steps_in(0.3)) : end + reach])).max()
        is_slow_sensor = (self._pauses >= (end - start) / 3).sum() > 4 and not self._is_noisy(end - start, 0.02)
        least = self._slack * (0.3 if self._is_fine(start, end) else 1)
        return bool(leap > least and leap > (5 if is_slow_sensor else 1.5) * reach * max(after, commanded))

    def _is_fine(self, start: int, end: int) -> bool:
        """Whether the reading otherwise answers every move of its command, and so would give a little at a stop."""
        told = abs(np.diff(self._expected)) > 1e-4 * self._travel
        told[max(0, start - 1) : end] = False
        return bool(told.sum() >= 10 and (self._changes[told] == 0).mean() <= 0.02)

    def _is_noisy(self, length: int, repeats: float) -> bool:
        """Whether the reading otherwise trembles and seldom repeats, as a fine sensor does even against a stop."""
        others = self._pauses[self._pauses < length - 1]
        turns = (self._changes[1:] * self._changes[:-1] < 0).sum()
        live = int(np.count_nonzero(self._changes))
        is_unlike = others.sum() <= repeats * live and others.max(initial=0) < 0.3 * length
        return bool(live >= 10 and is_unlike and turns >= max(4, 0.05 * live))

    def _stops_with_all(self, start: int, end: int) -> bool:
        """Whether all the part's values stop at once, some at speed. An arm that is stopped slows down first."""
        part, reach = self._part, self._part.stride + 1
        if start < 2 * reach or np.ptp(part.values[start + 1 : end - 1], axis=0).any():
            return False
        last, earlier = (abs(part.changes[start - n * reach : start - (n - 1) * reach]).max(axis=0) for n in (1, 2))
        quick = (last * part.fps > 0.1 * part.usual_range) & (last > 0.6 * earlier) & ~part.grippers
        return bool(quick.sum() >= 2 and self._fit.follows.any())

    def _is_dead(self, above: bool, below: bool) -> bool:
        """Whether a reading that never changes is stuck. The rest of the part must show that the command fits."""
        fit = self._fit
        if self._is_gripper or not (above or below):
            return False
        if fit.same_units:
            others = np.delete(self._part.changes, self._column, axis=1)
            return (above and below) or bool((others != 0).mean() > 0.98 and not _is_round(self._values[0]))
        return self._is_left_behind(0, len(self._values))

    def _is_left_behind(self, start: int, end: int) -> bool:
        """Whether the whole part stands still, while several commands set out from its very values and go far."""
        commands, values = self._fit.commands[start:end], self._part.values[start, self._fit.columns]
        travel = np.ptp(commands, axis=0)
        sets_out = (abs(commands[0] - values) < 0.1 * travel) & (abs(values) > 0.2 * travel)
        goes_far = (travel > max(0.1, 0.05 * self._part.magnitude)) & ~self._fit.grippers
        is_still = not np.ptp(self._part.values[start + 1 : end - 1], axis=0).any()
        return bool(is_still and (sets_out & goes_far).sum() >= 2)


def _is_round(value: float) -> bool:
    """Whether a value is round in radians or degrees, as a limit to which a reading is clipped would be."""
    return any(
        abs(number - round(number, digits)) <= 1e-7 * abs(number)
        for number, digits in ((value, 4), (np.degrees(value), 1))
    )
