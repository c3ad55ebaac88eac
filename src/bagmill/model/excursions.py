"""Finds where a signal leaps away and straight back, as it does where two publishers take turns."""

import math
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array, Times

_TURNS = np.array([math.tau, 360, 1024, 4096, 65536])  # in radians, degrees, and the ticks of common encoders
_SEVERAL = 4
_MOST_COMPARED = 100_000


class Excursions(NamedTuple):
    """The excursions of one column, in order."""

    starts: Times  # the first sample that is away
    ends: Times  # the first that is back
    heights: Array  # signed


def excursions(values: Array, column: int, least: float, longest: int = 1) -> Excursions:
    """A column's excursions that are higher than `least` and last up to `longest` samples.

    An angle or a rotation that is only written another way does not count.
    """
    readings = values[:, column].astype(float)
    changes = np.pad(np.diff(readings), longest + 1)[longest:]  # so that changes[n] leads to sample n
    leaps = np.flatnonzero(abs(changes) > least)
    if not (np.diff(leaps) <= longest)[changes[leaps[1:]] * changes[leaps[:-1]] < 0].any():
        return Excursions(leaps[:0], leaps[:0], changes[:0])
    by_length = []
    for length in range(1, longest + 1):
        starts = leaps[(leaps + length < len(readings)) & (changes[leaps] * changes[leaps + length] < 0)]
        out, back = changes[starts], changes[starts + length]
        height, side = np.minimum(abs(out), abs(back)), np.sign(out)
        is_sharp = (height > least) & (abs(readings[starts + length] - readings[starts - 1]) < height / 2)
        # The peak of a quick but smooth swing is reached and left in several steps.
        is_sharp &= (side * changes[starts - 1] < height / 2) & (-side * changes[starts + length + 1] < height / 2)
        for inner in range(1, length):
            is_sharp &= abs(changes[starts + inner]) < height / 2
        by_length.append((starts[is_sharp], starts[is_sharp] + length, (side * height)[is_sharp]))
    starts, ends, heights = map(np.concatenate, zip(*by_length, strict=True))
    rows = np.flatnonzero(~_is_rewritten(values[starts - 1].astype(float), values[starts].astype(float), column))
    rows = rows[np.argsort(starts[rows], kind="stable")]
    return Excursions(starts[rows], ends[rows], heights[rows])


def usual_change(values: Array) -> float:
    """The usual change between samples of one track in the most active column, even if two tracks are interleaved."""
    values = values[:_MOST_COMPARED].reshape(min(len(values), _MOST_COMPARED), -1).astype(float)
    padded = np.pad(values, ((2, 2), (0, 0)), constant_values=np.inf)
    changes = [abs(values - padded[n : n + len(values)]).max(axis=1) for n in (0, 1, 3, 4)]
    return float(np.median(np.min(changes, axis=0)))


def second_track(values: Array, least: dict[int, float], longest: int = 1) -> dict[int, Excursions]:
    """By column, excursions that stand far out from the ordinary changes, and lead to much the same place.

    `least` has the columns to look at, each with the least height that counts.
    """
    by_column = {column: excursions(values, column, height, longest) for column, height in least.items()}
    by_column = {column: leaps for column, leaps in by_column.items() if len(leaps.starts) >= _SEVERAL}
    # A switch has only a few values, and goes back and forth between them as it should.
    by_column = {column: leaps for column, leaps in by_column.items() if len(np.unique(values[:, column])) > 7}
    if not by_column:
        return {}
    # Noise makes one column stand out now and then, but hardly several at once.
    usual = usual_change(values[:_MOST_COMPARED, list(least)])
    starts = np.concatenate([leaps.starts[abs(leaps.heights) > 8 * usual] for leaps in by_column.values()])
    shared = np.flatnonzero(np.bincount(starts) > 1)
    # However fast the robot moves, most of its joints do not come back to the very same values together.
    parked = np.concatenate(
        [leaps.starts[_is_commonest(values[leaps.starts, column])] for column, leaps in by_column.items()]
    )
    shared = np.union1d(shared, np.flatnonzero(np.bincount(parked) > max(1, len(least) / 2)))
    tracks = {}
    for column, of_column in by_column.items():
        readings = values[:, column].astype(float)
        is_high = np.isin(of_column.starts, shared) | (abs(of_column.heights) > 30 * usual_change(readings))
        is_high &= abs(of_column.heights) > 5 * _small_change(readings)
        if is_high.mean() < 0.2:  # a rough signal has many excursions, and these are only its tallest
            continue
        for side in (is_high & (of_column.heights > 0), is_high & (of_column.heights < 0)):
            away, heights = values[of_column.starts[side], column].astype(float), abs(of_column.heights[side])
            if len(away) >= _SEVERAL and np.median(abs(np.diff(away)) / heights[1:]) < 0.3:
                tracks[column] = Excursions(*(part[is_high] for part in of_column))
    return tracks


def track_switches(values: Array) -> Times:
    """The samples after which most joints leap at once, amid smooth motion, if that happens again and again."""
    changes = abs(np.diff(values, axis=0))
    beside = np.maximum(changes[:-2], changes[2:])
    leaps = (changes[1:-1] > np.maximum(4 * beside, 0.3 * np.ptp(values, axis=0))) & (beside > 0)
    [rows] = np.nonzero(np.count_nonzero(leaps, axis=1) >= max(2, values.shape[1] / 2))
    if len(rows) < max(_SEVERAL, len(values) / 50):
        return rows[:0]
    rewritten = [_is_rewritten(values[rows + 1], values[rows + 2], column) for column in range(values.shape[1])]
    rows = rows[np.count_nonzero(leaps[rows] & ~np.transpose(rewritten), axis=1) >= 2]
    return np.asarray(rows + 1 if len(rows) >= _SEVERAL else rows[:0])


def _small_change(readings: Array) -> float:
    """A small change between samples. For a coarse encoder, which mostly does not change at all, it is one tick."""
    changes = abs(np.r_[readings[1:] - readings[:-1], readings[2:] - readings[:-2]])
    return float(np.quantile(changes[changes > 0], 0.15))


def _is_commonest(readings: Array) -> Array:
    """Whether each reading is the one value that a good share of the readings have."""
    distinct, counts = np.unique(readings, return_counts=True)
    return np.asarray((readings == distinct[counts.argmax()]) & (counts.max() >= max(_SEVERAL, 0.4 * len(readings))))


def _is_rewritten(before: Array, after: Array, column: int) -> Array:
    """Whether each leap is a whole turn, or only a change of sign, as at an angle's seam or in a negated rotation."""
    near = slice(max(0, column - 3), column + 4)
    leaps = abs(after - before)
    is_turn = (abs(leaps[:, column, None] / _TURNS - 1) < 0.05).any(axis=1)
    # The small numbers of a rotation move by as much as they measure, so a larger neighbour speaks for them.
    is_negated = (abs(after + before)[:, near] < 0.05 * leaps[:, near]) & (leaps[:, near] >= leaps[:, [column]])
    return np.asarray(is_turn | (is_negated.any(axis=1) & (before[:, column] * after[:, column] <= 0)))
