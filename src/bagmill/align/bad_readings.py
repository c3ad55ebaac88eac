"""Finds readings that no robot had: NaN, overflows, and the error codes that drivers send in place of a value."""

from typing import Literal

import numpy as np

from bagmill.align.extents import Extents
from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.project.mappings import CameraMapping, CommandMapping, NumberMapping

# Positions are continuous, so a value far from all others is wrong. Velocities and forces may have real spikes, and
# an observation may be anything.
Quantity = Literal["position", "command", "rate", "other"]

LARGEST = 1e25  # far above a time in nanoseconds, and with room to spare in float32
_FAR = 8  # an error code is this many times larger than every sound value, with nothing in between
_LEAST_MAGNITUDE = 4.0  # typical of radians, so that a joint that stays near zero does not make every other value far
_INTEGER_LIMITS = (2**15 - 1, 2**15, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1)
_LEAST_JOINTS = 3
_BRIEF_NS = SECOND * 15 // 100


def quantity_of(name: str, mapping: NumberMapping | CameraMapping) -> Quantity:
    if isinstance(mapping, CameraMapping) or not name.startswith(("state.", "action.")):
        return "other"
    if mapping.is_rate or mapping.keeps_peaks:
        return "rate"
    return "command" if isinstance(mapping, CommandMapping) else "position"


def _suspect_columns(extents: Extents, quantity: Quantity) -> Times:
    """The columns that may hold a bad reading."""
    leaps = (extents.magnitudes > _FAR * _LEAST_MAGNITUDE) & (extents.largest_changes > 0.3 * extents.ranges)
    return np.flatnonzero(~(extents.magnitudes < LARGEST) | (leaps & (quantity != "other")))


def may_have_bad_readings(extents: Extents, quantity: Quantity) -> bool:
    return bool(len(_suspect_columns(extents, quantity))) or _may_be_unset(extents, quantity)


def bad_readings(values: Array, time_ns: Times, quantity: Quantity) -> Array:
    """A mask of the bad readings, with the shape of `values`."""
    bad = np.zeros(values.shape, bool)
    if not values.size:
        return bad
    for column in _suspect_columns(extents := Extents.of(values), quantity):
        readings = values[:, column].astype(float)
        bad[:, column] = ~(abs(readings) < LARGEST)
        rows = np.flatnonzero(~bad[:, column])
        if quantity != "other" and len(rows) > 2:
            bad[rows, column] = _error_codes(readings[rows], time_ns[rows], quantity)
    if _may_be_unset(extents, quantity) and not bad.any(axis=1).all():
        rows = np.flatnonzero(~bad.any(axis=1))
        bad[rows[_are_unset(values[rows].astype(float))]] = True
    return bad


def _may_be_unset(extents: Extents, quantity: Quantity) -> bool:
    return quantity == "position" and int(np.sum(~(extents.largest_changes <= 0.05 * extents.ranges))) >= _LEAST_JOINTS


def _are_unset(values: Array) -> Array:
    """A mask of the rows in which a failed read gave all joints one value, mostly zero.

    A robot that really is in such a pose gets there smoothly.
    """
    usual = np.partition(values, values.shape[1] // 2, axis=1)[:, [values.shape[1] // 2]]
    is_alike: Array = np.count_nonzero(values == usual, axis=1) >= max(_LEAST_JOINTS, 0.75 * values.shape[1])
    edges, is_read = np.flatnonzero(np.diff(is_alike)), ~(is_alike[1:] | is_alike[:-1])
    changes = abs(np.diff(values, axis=0))
    # Simulated joints may stand dead still, and leap from pose to pose.
    if not len(edges) or np.count_nonzero(is_read) < 5 or changes[is_read].any(axis=1).mean() < 0.2:
        return np.zeros(len(values), bool)
    # One start from a home pose may be fast, but no robot darts there again and again.
    leaps = changes[edges] > np.maximum((5 if len(edges) < 4 else 2) * np.quantile(changes[is_read], 0.9, axis=0), 0.05)
    counts = np.count_nonzero(leaps, axis=1)
    return is_alike & bool(counts.max() >= _LEAST_JOINTS and np.quantile(counts, 0.4, method="lower") > 1)


def _error_codes(readings: Array, time_ns: Times, quantity: Quantity) -> Array:
    sizes = np.unique(np.maximum(abs(readings), _LEAST_MAGNITUDE))
    for cut in np.flatnonzero(sizes[1:] > _FAR * sizes[:-1]):
        is_far = abs(readings) > sizes[cut]
        if _are_error_codes(readings, is_far, time_ns, quantity):
            return np.asarray(is_far)
    return np.zeros(len(readings), bool)


def _are_error_codes(readings: Array, is_far: Array, time_ns: Times, quantity: Quantity) -> bool:
    """Whether the far values are error codes.

    They may also be true: a switch between 0 and 255, or an encoder that wraps from 0 to 65535.
    """
    near, far = readings[~is_far], readings[is_far]
    distance, is_constant = abs(far).min(), near.min() == near.max()
    ratio = distance / max(1, abs(near).max())
    if len(np.unique(far)) > 3 and 0 < np.median(abs(np.diff(far))) < distance / 100:
        return False
    starts, ends = np.flatnonzero(np.diff(is_far, prepend=False, append=False)).reshape(-1, 2).T
    # The last value holds for ever, unless the signal was a stream that simply ended.
    last_ns = time_ns[-1] + (int(np.median(np.diff(time_ns))) if len(near) > 4 * len(far) + 20 else _BRIEF_NS)
    is_brief = (np.append(time_ns[1:], last_ns)[ends - 1] - time_ns[starts]).max() < _BRIEF_NS
    if quantity == "command" and is_constant and not is_brief:
        return bool(ratio > 1e6)
    if ratio > 1e6 or np.isin(abs(far), _INTEGER_LIMITS).all():
        return True
    if quantity == "rate":
        return False
    changes = abs(np.diff(near))
    is_moving = len(np.unique(near)) > 7 and np.ptp(near) > max(0.05, 5 * np.median(changes[changes > 0]))
    return bool(is_moving or (is_brief and ratio > (100 if len(np.unique(near)) > 3 else 900)))
