"""Distances become uint16 millimetres, with 0 for no reading (REP 118)."""

import numpy as np

from bagmill.model.episode import Array

MAX_MM = 65_535


def millimetres(recorded: Array, scale: float | None = None) -> Array:
    """`scale` is millimetres for each recorded unit. Without it, floats are metres and integers millimetres.

    A distance that uint16 cannot hold becomes no reading, since the nearest value would be false.
    """
    if recorded.dtype.kind != "f" and scale in (None, 1):
        return recorded.astype(np.uint16, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = np.rint(recorded.astype(np.float64) * (scale or 1000))
        return np.where((rounded > 0) & (rounded <= MAX_MM), rounded, 0).astype(np.uint16)


def distances_of_inverse(codes: Array, a: float, b: float) -> Array:
    """Metres from the inverse-depth codes in which compressed_depth_image_transport sends 32FC1."""
    with np.errstate(all="ignore"):
        return np.where(codes == 0, 0, a / (codes.astype(np.float64) - b))
