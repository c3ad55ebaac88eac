"""Distances become uint16 millimetres, with 0 for no reading (REP 118)."""

import numpy as np

from bagmill.episode import Array

MAX_MM = 65_535


def millimetres(metres: Array) -> Array:
    """What uint16 cannot hold is no reading, since the nearest value that it can hold would be a false one."""
    with np.errstate(invalid="ignore", over="ignore"):
        rounded = np.rint(metres.astype(np.float64) * 1000)
        return np.where((rounded > 0) & (rounded <= MAX_MM), rounded, 0).astype(np.uint16)


def millimetres_of_inverse(codes: Array, a: float, b: float) -> Array:
    """compressed_depth_image_transport sends 32FC1 as these codes."""
    with np.errstate(all="ignore"):
        return millimetres(np.where(codes == 0, 0, a / (codes.astype(np.float64) - b)))
