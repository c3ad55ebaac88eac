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
_STREAM_S = 0.15  # what is sent more often is a stream, which has noise and an end; anything else is sent on change
_SLOPE_S = 0.08  # over which a velocity is taken from positions
_LEAST_TRAVEL = 0.005
_STILL = 0.1  # of an arm's usual speed
_ROWS = 200  # of each capture, that are compared
_NOW = len(_LATER_S)  # the place of no lag among _LAGS_S
# A misfit is the share of a joint's variance that its command leaves unexplained.
_FITS, _UNRELATED = 0.2, 0.6
_OTHER_UNIT, _SAME_NAME = 0.03, 0.05  # what each adds to a misfit, or takes from it, when columns are matched
_SAME_UNIT = 0.4  # an arm sags and a gripper stops at what it holds, so a scale this near to 1 is no other unit


@dataclass(frozen=True)
class Timed:
    """One signal in one capture, with a row of values for each time. A row of NaN begins a stretch that is unknown."""

    times_s: Array
    values: Array

    @cached_property
    def is_stream(self) -> bool:
        return len(self.times_s) > 20 and bool(np.median(np.diff(self.times_s)) < _STREAM_S)

    @cached_property
    def moves(self) -> Array:
        """For each column, whether it does more than rest or flicker as noise and checksums do."""
        known = self.values[np.isfinite(self.values).all(axis=1)]
        if len(known) < 2:
            return np.zeros(self.values.shape[1], bool)
        noise = np.median(abs(np.diff(known, axis=0)), axis=0) * self.is_stream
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
        has_ended = (times_s > self.times_s[-1]) & self.is_stream
        return np.where(((last < 0) | has_ended)[..., None], np.nan, self.values[last] + share[..., None] * change)

    def slope_at(self, times_s: Array) -> Array:
        return np.asarray((self.at(times_s + _SLOPE_S / 2) - self.at(times_s - _SLOPE_S / 2)) / _SLOPE_S)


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


class _Fits(NamedTuple):
    """For each lag, column of a command and column of a state, the best `state = command * scale + offset`."""

    misfit: Array  # 1 where the state rests, and 2 where the command does
    scale: Array
    offset: Array
    distance: Array  # of their means, by which resting columns are placed


def following(captures: Sequence[tuple[Timed, Timed]], alike: Array | None = None) -> Following | None:
    """How a state follows a command, given both in each capture. None if they were never recorded together.

    `alike` says from 0 to 1 how well the names of the command's columns and the state's agree, which breaks ties.
    """
    from scipy.optimize import linear_sum_assignment

    if not (each := [fits for command, state in captures if (fits := _fits(command, state))]):
        return None
    misfit, scale, offset, distance = _median(each)
    bonus = _SAME_NAME * (np.zeros(misfit.shape[1:]) if alike is None else alike)
    apart, is_other_unit = np.subtract.outer(*map(np.arange, bonus.shape)), (scale != 1) | (offset != 0)
    costs = np.minimum(misfit + _OTHER_UNIT * is_other_unit, 1) - bonus + 1e-6 * abs(apart)
    # The columns that fit at the likeliest lag have a vote. Among many, some fit loosely in another unit by chance.
    lag = int(np.argmin(costs.min(axis=1 + (bonus.shape[0] <= bonus.shape[1])).sum(axis=1)))
    is_fit = misfit[lag] < np.where(is_other_unit[lag] & (min(bonus.shape) > 2), _FITS / 3, _FITS)
    rows, columns = linear_sum_assignment(np.where(is_fit, costs[lag], 1))
    rows, columns = (side[is_fit[rows, columns]] for side in (rows, columns))
    # The votes settle the lag, unless the opposite lag or none fits as well, as for a ramp.
    curve = np.minimum(misfit[:, rows, columns], 1).sum(axis=1) / max(len(rows), 1)
    lag = int(np.argmin(curve))
    lag = _NOW if curve[-1 - lag] <= 1.1 * curve[lag] + 1e-4 or curve[_NOW] <= curve[lag] + 1e-7 else lag
    # The other columns are placed by their names, then by their values, and then beside their neighbours.
    rest = np.minimum(np.minimum(distance[lag], misfit[lag]), _UNRELATED)
    cost = rest - 10 * bonus + 1e-3 * abs(apart - (np.median(rows - columns) if len(rows) else 0))
    cost[rows, columns] = -100
    is_whole = len(rows) > 0 and bonus.shape[0] == bonus.shape[1]
    matches = {
        int(row): Match(int(column), row in rows, float(scale[lag, row, column]), float(offset[lag, row, column]))
        for row, column in zip(*linear_sum_assignment(cost), strict=True)
        if row in rows or is_whole or rest[row, column] < _UNRELATED or bonus[row, column] == _SAME_NAME
    }
    moving = min(int(np.any([pair[side].moves for pair in captures], axis=0).sum()) for side in (0, 1))
    is_shown = len(rows) > moving / 2 and 0 < lag < len(_LAGS_S) - 1
    return Following(float(_LAGS_S[lag]), float(curve[lag]), matches, is_shown)


def _median(each: list[_Fits]) -> _Fits:
    """The median capture counts, of those in which the command moves: a policy may have driven the others."""
    stacked = np.stack(each, axis=1)
    middle = np.maximum((stacked[0] <= 1).sum(axis=0, keepdims=True) - 1, 0) // 2
    chosen = np.take_along_axis(np.argsort(stacked[0], axis=0), middle, axis=0)
    return _Fits(*np.take_along_axis(stacked, chosen[None], axis=1)[:, 0])


@np.errstate(all="ignore")
def _fits(command: Timed, state: Timed) -> _Fits | None:
    rows = np.flatnonzero(np.isfinite(state.values).all(axis=1))
    rows = rows[:: len(rows) // _ROWS + 1]
    if not len(rows) or not len(command.times_s):
        return None
    if command.is_stream and state.values.shape[1] > 2 and len(rows) > 20:
        # An arm stands still before its leader is engaged, and after it is let go.
        steps = abs(np.gradient(state.values[rows], axis=0)).max(axis=1)
        moving = np.flatnonzero(steps >= _STILL * np.quantile(steps, 0.9))
        rows = rows[moving[0] : moving[-1] + 1]
    sent, measured = command.at(state.times_s[rows] - _LAGS_S[:, None]), state.values[rows]
    known = np.asarray(np.isfinite(sent).all(axis=2))
    if known[_NOW].sum() < 5:
        return None
    weights, sent = known / np.maximum(known.sum(axis=1, keepdims=True), 1), np.nan_to_num(sent).transpose(0, 2, 1)
    sent_mean, mean = sent @ weights[..., None], (weights @ measured)[:, None]
    sent = sent - sent_mean
    sent_variance, variance = sent**2 @ weights[..., None], (weights @ measured**2)[:, None] - mean**2
    shared, spread = (sent * weights[:, None]) @ measured, np.sqrt(abs(variance))
    is_told = command.moves[:, None] & state.moves & (np.minimum(sent_variance, variance) > 1e-12)
    misfit = np.where(is_told, np.maximum(1 - shared**2 / (sent_variance * variance), 0), 1)
    scale = np.where((misfit < _UNRELATED) & (abs(shared / sent_variance - 1) >= _SAME_UNIT), shared / sent_variance, 1)
    offset = np.where(misfit < _UNRELATED, mean - scale * sent_mean, 0)
    offset = np.where(abs(offset) < np.where(scale == 1, np.maximum(spread, 0.1), 0.1 * spread), 0, offset)
    # Fingers on a thick object reach their command's far end, and stop short of zero.
    low, high = (bound.reduce(command.values)[:, None] for bound in (np.fmin, np.fmax))
    far = np.where(abs(high) > abs(low), high, low)
    stalls = (low * high >= 0) & (scale > 0) & (scale < 1) & (abs(scale * far + offset - far) < 0.02 * (high - low))
    distance = abs(mean - sent_mean) / (0.2 + spread) + 0.2 * (command.moves[:, None] != state.moves)
    fits = (
        np.where(command.moves[:, None], misfit, 2),
        np.where(stalls, 1, scale),
        np.where(stalls, 0, offset),
        distance,
    )
    return _Fits(*np.nan_to_num(np.stack(fits), nan=1))


def slope_error(captures: Sequence[tuple[Timed, Timed]], lead_s: float) -> float:
    """Given positions and speeds, the share of the speeds' power that the slope `lead_s` later leaves unexplained."""
    error = power = 1e-12
    for place, speed in (pair for pair in captures if len(pair[0].times_s)):
        slope = place.slope_at(speed.times_s + lead_s)
        error, power = error + np.nansum((slope - speed.values) ** 2), power + np.nansum(slope**2)
    return float(error / power)
