"""What the numbers themselves say about two signals: whether one follows the other, how late, and in which columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array

_LATER_S = np.array([5, 10, 15, 20, 30, 40, 50, 60, 80, 100, 125, 150, 200, 250, 300, 400, 500, 700]) / 1000
_LAGS_S = np.concatenate([-_LATER_S[::-1], [0], _LATER_S])
_HELD_S = 0.25  # over a longer silence a value is held, and not blended with the next
_LEAST_TRAVEL = 0.005
_ROWS = 200  # of each capture, that are compared
_FITS = 0.2  # the most of a joint's variance that its command may leave unexplained


@dataclass(frozen=True)
class Timed:
    """One signal in one capture, with a row of values for each time. A row of NaN begins a stretch that is unknown."""

    times_s: Array
    values: Array

    @cached_property
    def _is_stream(self) -> bool:
        return len(self.times_s) > 20 and bool(np.median(np.diff(self.times_s)) < 0.15)

    @cached_property
    def moves(self) -> Array:
        """For each column, whether it does more than rest or flicker as noise and checksums do."""
        known = self.values[np.isfinite(self.values).all(axis=1)]
        if len(known) < 2:
            return np.zeros(self.values.shape[1], bool)
        noise = np.median(abs(np.diff(known, axis=0)), axis=0) * self._is_stream
        return np.asarray((np.ptp(known, axis=0) > _LEAST_TRAVEL) & (known.std(axis=0) > 1.5 * noise))

    @property
    def counts(self) -> bool:
        """Whether these are only counters, clocks or checksums: large numbers that keep rising or leap at random."""
        known = self.values[np.isfinite(self.values).all(axis=1)]
        steps, is_whole = np.diff(known, axis=0), (known == known.round()).all(axis=0)
        rises = (steps > 0).sum(axis=0) > np.maximum(max(len(steps) / 2, 8), 20 * (steps < 0).sum(axis=0))
        is_large = abs(known).max(axis=0, initial=0) > 1e6
        return bool(np.all((rises & is_whole) | (is_large & (rises | ~self.moves))))

    @staticmethod
    def merged(signals: Sequence["Timed | None"]) -> "Timed | None":
        if not (present := list(filter(None, signals))):
            return None
        order = np.argsort(times_s := np.concatenate([timed.times_s for timed in present]), kind="stable")
        return Timed(times_s[order], np.vstack([timed.values for timed in present])[order])

    def at(self, times_s: Array) -> Array:
        last = np.searchsorted(self.times_s, times_s, side="right") - 1
        after = np.minimum(last + 1, len(self.times_s) - 1)
        gap = self.times_s[after] - self.times_s[last]
        share = np.where((gap > 0) & (gap < _HELD_S), (times_s - self.times_s[last]) / np.maximum(gap, 1e-9), 0)
        change = np.nan_to_num(self.values[after] - self.values[last])
        has_ended = (times_s > self.times_s[-1]) & self._is_stream
        return np.where(((last < 0) | has_ended)[..., None], np.nan, self.values[last] + share[..., None] * change)


class Match(NamedTuple):
    """The state's column that a command's column goes with: `state = command * scale + offset`."""

    column: int
    votes: bool  # otherwise it rests or fits badly, and is placed by its value and its neighbours
    scale: float = 1
    offset: float = 0

    @property
    def is_same_unit(self) -> bool:
        return (self.scale, self.offset) == (1, 0)


class Following(NamedTuple):
    lag_s: float  # negative if the supposed state comes first, and zero if the numbers do not tell
    misfit: float  # the share of the voting columns' variance that is unexplained
    matches: dict[int, Match]  # by the command's column
    is_shown: bool  # most of the columns that move agree on it

    @property
    def votes(self) -> dict[int, int]:
        """The state's column for each of the command's that has a vote."""
        return {column: match.column for column, match in self.matches.items() if match.votes}

    @property
    def is_weak(self) -> bool:
        """Whether only one or two columns agree, and those in another unit, as unrelated ones often do."""
        return len(self.votes) < 3 and not all(self.matches[column].is_same_unit for column in self.votes)

    def is_as_close_as(self, misfit: float) -> bool:
        """Within what noise makes of two equally good fits."""
        return self.misfit <= 2 * misfit + 0.002


def following(captures: Sequence[tuple[Timed, Timed]], alike: Array | None = None) -> Following | None:
    """How a state follows a command, given both in each capture. None if they were never recorded together.

    `alike` says from 0 to 1 how well the names of the command's columns and the state's agree, which breaks ties.
    """
    from scipy.optimize import linear_sum_assignment

    if not (fits := [fit for command, state in captures if (fit := _fit(command, state)) is not None]):
        return None
    # The median capture counts, of those in which the command moves: a policy may have driven the others.
    stacked = np.stack(fits, axis=1)
    middle = np.maximum((stacked[0] <= 1).sum(axis=0, keepdims=True) - 1, 0) // 2
    chosen = np.take_along_axis(np.argsort(stacked[0], axis=0), middle, axis=0)
    misfit, scale, offset, apart = np.take_along_axis(stacked, chosen[None], axis=1)[:, 0]
    bonus = np.zeros(misfit.shape[1:]) if alike is None else 0.05 * alike
    places, is_other = np.subtract.outer(*map(np.arange, misfit.shape[1:])), (scale != 1) | (offset != 0)
    costs = np.minimum(misfit + 0.03 * is_other, 1) - bonus + 1e-6 * abs(places)
    best = int(np.argmin([cost.min(axis=int(cost.shape[0] <= cost.shape[1])).sum() for cost in costs]))
    # Among many joints, some fit loosely in another unit by chance.
    is_fit = misfit[best] < np.where(is_other[best] & (min(places.shape) > 2), _FITS / 3, _FITS)
    rows, columns = linear_sum_assignment(np.where(is_fit, costs[best], 1))
    rows, columns = (side[is_fit[rows, columns]] for side in (rows, columns))
    curve = np.minimum(misfit[:, rows, columns], 1).sum(axis=1) / max(len(rows), 1)
    best = int(np.argmin(curve))
    if (
        curve[-1 - best] <= 1.1 * curve[best] + 1e-4 or curve[len(_LATER_S)] <= curve[best] + 1e-7
    ):  # as for a ramp, which fits any lag
        best = len(_LATER_S)
    rest = np.minimum(np.minimum(apart[best], misfit[best]), 0.6)
    cost = rest - 10 * bonus + 1e-3 * abs(places - (np.median(rows - columns) if len(rows) else 0))
    cost[rows, columns] = -100
    is_whole = len(rows) > 0 and misfit.shape[1] == misfit.shape[2]
    matches = {
        int(row): Match(int(column), row in rows, *(float(part[best, row, column]) for part in (scale, offset)))
        for row, column in zip(*linear_sum_assignment(cost), strict=True)
        if row in rows or is_whole or rest[row, column] < 0.6 or bonus[row, column] == 0.05
    }
    moving = min(int(np.any([pair[side].moves for pair in captures], axis=0).sum()) for side in (0, 1))
    is_shown = len(rows) > moving / 2 and 0 < best < len(_LAGS_S) - 1
    return Following(float(_LAGS_S[best]), float(curve[best]), matches, is_shown)


def _fit(command: Timed, state: Timed) -> Array | None:
    """For each lag and pair of columns: the misfit (2 where the command rests), scale, offset and distance."""
    rows = np.flatnonzero(np.isfinite(state.values).all(axis=1))
    rows = rows[:: len(rows) // _ROWS + 1]
    if not len(rows) or not len(command.times_s):
        return None
    sent, measured = command.at(state.times_s[rows] - _LAGS_S[:, None]), state.values[rows]
    known = np.asarray(np.isfinite(sent).all(axis=2))
    if known[len(_LATER_S)].sum() < 5:
        return None
    weights, sent = known / np.maximum(known.sum(axis=1, keepdims=True), 1), np.nan_to_num(sent).transpose(0, 2, 1)
    with np.errstate(all="ignore"):
        sent_mean, mean = sent @ weights[..., None], (weights @ measured)[:, None]
        sent = sent - sent_mean
        sent_variance, variance = sent**2 @ weights[..., None], (weights @ measured**2)[:, None] - mean**2
        shared = (sent * weights[:, None]) @ measured
        is_told = command.moves[:, None] & state.moves & (np.minimum(sent_variance, variance) > 1e-12)
        misfit = np.where(is_told, np.maximum(1 - shared**2 / (sent_variance * variance), 0), 1)
        scale = np.where(misfit < 0.6, shared / sent_variance, 1)
        spread = np.sqrt(abs(variance))
        # An arm sags and a gripper stops at what it holds, so small differences are no other unit.
        scale = np.where((scale > 0.6) & (scale < 1.4), 1, scale)
        offset = np.where(misfit < 0.6, mean - scale * sent_mean, 0)
        offset = np.where(
            abs(offset) < np.maximum(0.1 * (scale == 1), spread * np.where(scale == 1, 1, 0.1)), 0, offset
        )
        stalls = _stalls(command, scale, offset)
        scale, offset = np.where(stalls, 1, scale), np.where(stalls, 0, offset)
        apart = abs(mean - sent_mean) / (0.2 + spread) + 0.2 * (command.moves[:, None] != state.moves)
        misfit = np.where(command.moves[:, None], misfit, 2)
    return np.asarray(np.nan_to_num(np.stack([misfit, scale, offset, apart]), nan=1))


def _stalls(command: Timed, scale: Array, offset: Array) -> Array:
    """Whether a joint reaches its command's far end and stops short of zero, as fingers do on a thick object."""
    low, high = (bound.reduce(command.values)[:, None] for bound in (np.fmin, np.fmax))
    far = np.where(abs(high) > abs(low), high, low)
    reaches = abs(scale * far + offset - far) < 0.02 * (high - low)
    return np.asarray((low * high >= 0) & (scale > 0) & (scale < 1) & reaches)


def slope_error(captures: Sequence[tuple[Timed, Timed]], lead_s: float) -> float:
    """Given positions and speeds, the share of the speeds' power that the slope `lead_s` later leaves unexplained."""
    error = power = 1e-12
    for place, speed in (pair for pair in captures if len(pair[0].times_s)):
        slope = (place.at(speed.times_s + lead_s + 0.04) - place.at(speed.times_s + lead_s - 0.04)) / 0.08
        error, power = error + np.nansum((slope - speed.values) ** 2), power + np.nansum(slope**2)
    return float(error / power)
