"""The forms in which a rotation is written as numbers, each with its inverse."""

import warnings
from typing import Any

import numpy as np

from bagmill.model.episode import Array
from bagmill.model.poses import MATRIX_ROWS, POSE_NAMES, rotation

# Each form is known by the names of its numbers.
QUATERNION, SCALAR_FIRST = POSE_NAMES[3:], ("qw", "qx", "qy", "qz")
RPY, AXIS_ANGLE = ("roll", "pitch", "yaw"), ("rx", "ry", "rz")
MATRIX_COLUMNS = ("r00", "r10", "r20", "r01", "r11", "r21")
FORMS = QUATERNION, SCALAR_FIRST, RPY, AXIS_ANGLE, MATRIX_COLUMNS, MATRIX_ROWS


def as_numbers(turns: Any, form: tuple[str, ...], *, canonical: bool) -> Array:
    """A row for each rotation. A `canonical` quaternion has w >= 0."""
    if form == RPY:
        # At a pitch of 90° scipy warns that other angles would give the same rotation.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return np.asarray(turns.as_euler("xyz"))
    if form == AXIS_ANGLE:
        return np.asarray(turns.as_rotvec())
    if form in (QUATERNION, SCALAR_FIRST):
        return np.asarray(turns.as_quat(canonical=canonical, scalar_first=form == SCALAR_FIRST))
    return np.asarray(turns.as_matrix()[:, [int(name[1]) for name in form], [int(name[2]) for name in form]])


def from_numbers(numbers: Array, form: tuple[str, ...]) -> Any:
    """Raises ValueError for a row that is no rotation. Six numbers are made orthogonal by Gram-Schmidt."""
    if form == RPY:
        return rotation().from_euler("xyz", numbers)
    if form == AXIS_ANGLE:
        return rotation().from_rotvec(numbers)
    if form in (QUATERNION, SCALAR_FIRST):
        return rotation().from_quat(numbers, scalar_first=form == SCALAR_FIRST)
    first, third = numbers[:, :3], np.cross(numbers[:, :3], numbers[:, 3:])
    axes = np.stack([first, np.cross(third, first), third], axis=1)
    if not (lengths := np.linalg.norm(axes, axis=2, keepdims=True)).all():
        raise ValueError("its two axes lie on one line")
    return rotation().from_matrix(axes / lengths if form == MATRIX_ROWS else (axes / lengths).transpose(0, 2, 1))
