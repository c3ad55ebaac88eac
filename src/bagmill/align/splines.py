"""The curve that ros_control and ros2_control lay between two points of a trajectory."""

import numpy as np

from bagmill.model.episode import Array


def on_spline(start: Array, end: Array, duration_s: Array | float, share: Array | float) -> Array:
    """Points are (..., 3, joints): position, velocity and acceleration, with NaN for what a point does not give.

    The curve is straight, cubic if both points have velocities, and quintic if both have accelerations too. The
    result is a point of the same form, with which the rest of the curve is the same.
    """
    (p0, v0, a0), (p1, v1, a1) = ([point[..., row, :] for row in range(3)] for point in (start, end))
    length, way = np.maximum(duration_s, 1e-9), p1 - p0
    is_cubic = np.isfinite(v0 + v1)
    if not is_cubic.any():
        position = p0 + share * way
        straight = np.full((*position.shape[:-1], 3, position.shape[-1]), np.nan)
        straight[..., 0, :] = position
        return straight
    is_quintic = is_cubic & np.isfinite(a0 + a1)
    # From here on, time runs from 0 to 1. A line is a cubic, and a cubic is a quintic, with the right derivatives.
    v0, v1 = (np.where(is_cubic, speed * length, way) for speed in (v0, v1))
    a0 = np.where(is_quintic, a0 * length**2, 6 * way - 4 * v0 - 2 * v1)
    a1 = np.where(is_quintic, a1 * length**2, -6 * way + 2 * v0 + 4 * v1)
    c3 = is_cubic * (10 * way - 6 * v0 - 4 * v1 - 1.5 * a0 + 0.5 * a1)
    c4 = is_quintic * (-15 * way + 8 * v0 + 7 * v1 + 1.5 * a0 - a1)
    c5 = is_quintic * (6 * way - 3 * v0 - 3 * v1 - 0.5 * a0 + 0.5 * a1)
    a0, t = is_cubic * a0, share
    position = p0 + t * (v0 + t * (a0 / 2 + t * (c3 + t * (c4 + t * c5))))
    velocity = (v0 + t * (a0 + t * (3 * c3 + t * (4 * c4 + t * 5 * c5)))) / length
    acceleration = (a0 + t * (6 * c3 + t * (12 * c4 + t * 20 * c5))) / length**2
    return np.stack(
        [position, np.where(is_cubic, velocity, np.nan), np.where(is_quintic, acceleration, np.nan)], axis=-2
    )
