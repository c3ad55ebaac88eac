"""The forms in which a rotation is written as numbers, each with its inverse."""

import math
import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from bagmill.errors import listed
from bagmill.model.episode import Array
from bagmill.model.meanings import Meaning
from bagmill.model.poses import MATRIX_ROWS, POSE_NAMES, rotation

# Each form is known by the names of its numbers.
QUATERNION, SCALAR_FIRST = POSE_NAMES[3:], ("qw", "qx", "qy", "qz")
RPY, AXIS_ANGLE = ("roll", "pitch", "yaw"), ("rx", "ry", "rz")
MATRIX_COLUMNS = ("r00", "r10", "r20", "r01", "r11", "r21")
# GR00T's `rotation_type`. Sets that say "quaternion" have w first or last, so there only names can tell.
ROTATION_TYPES = {"axis_angle": AXIS_ANGLE, "rotation_6d": MATRIX_ROWS, "euler_angles_rpy": RPY}

_AXIS = re.compile(r"(.*?)(?:(?:^|(?<=[._/]))d?([qr]?[xyzw]|roll|pitch|yaw|r[0-2]{2})|(q[xyzw]))", re.IGNORECASE)
_OF_A_ROTATION = re.compile(r"(delta_)?|(.*[._/])?(orient|quat|rot|euler|rpy|eef?[._/]|tcp|tool|pose).*", re.IGNORECASE)
_MOST_RADIANS = 2 * math.tau  # a larger angle is in degrees


class Turn(NamedTuple):
    """Where a rotation stands among a signal's values."""

    start: int
    form: tuple[str, ...]  # a quaternion's or Euler angles' names may be in any order
    has_position: bool = False  # in the three values before it

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + len(self.form))


def split_axis(name: str) -> tuple[str, str]:
    """A name's prefix and its axis, such as `eef.` and `rx`. The axis is empty where it has none."""
    return (match[1], (match[2] or match[3]).lower()) if (match := _AXIS.fullmatch(name)) else (name, "")


def is_axis(name: str) -> bool:
    return bool(split_axis(name)[1])


def turns_in(names: Sequence[str]) -> list[Turn]:
    """The rotations among these values. Joints such as `wrist_roll wrist_pitch wrist_yaw` are none."""
    axes, turns, start = tuple(split_axis(name)[1] for name in names), list[Turn](), 0
    while start < len(names):
        three, four, six = (axes[start : start + count] for count in (3, 4, 6))
        follows_position = axes[max(0, start - 3) : start] == POSE_NAMES[:3]
        is_rotation = follows_position or _OF_A_ROTATION.fullmatch(split_axis(names[start])[0])
        letter, form = three[0][:-1], tuple[str, ...]()
        if set(four) == {letter + axis for axis in "xyzw"} and (letter or (is_rotation and start + 4 == len(names))):
            form = tuple(f"q{axis[-1]}" for axis in four)
        elif six in (MATRIX_COLUMNS, MATRIX_ROWS) and not re.fullmatch(r"r\d\d", "".join(axes[start + 6 : start + 7])):
            form = six
        elif three == AXIS_ANGLE or (set(three) == set(RPY) and is_rotation):
            form = three
        if form:
            is_pose = start == 3 and len(names) == 3 + len(form) and not turns
            turns.append(Turn(start, form, follows_position or is_pose))
        start += len(form) or 1
    return turns


def stated_turns(stated: Sequence[Meaning], needed: Collection[int]) -> list[Turn]:
    """By their names, or else by their set. Raises ValueError if a `needed` column is of a rotation of unknown form."""
    turns = turns_in([meaning.name for meaning in stated])
    for column, meaning in enumerate(stated):
        if meaning.rotation and not any(column in range(len(stated))[turn.columns] for turn in turns):
            form = ROTATION_TYPES.get(meaning.rotation, ())
            if form and [other.rotation for other in stated[column:]][: len(form)] == [meaning.rotation] * len(form):
                turns.append(Turn(column, form))
            elif column in needed:
                raise ValueError(
                    f"its set calls {meaning.signal} a rotation ({meaning.rotation:.40}), but not how its values are "
                    "ordered. Give that part `names` in the profile, such as [qw, qx, qy, qz] or [roll, pitch, yaw]."
                )
    return sorted(turns)


def recorded_turns(rows: Array, turn: Turn) -> Any:
    """The rotation in each of a signal's rows. Raises ValueError, with the remedy, for degrees and for no rotation."""
    numbers = rows[:, turn.columns]
    is_unusable = ~np.isfinite(numbers).all(axis=1) | ((len(turn.form) > 3) & ~numbers.any(axis=1))
    if len(steps := np.flatnonzero(is_unusable)):
        what = "quaternion" if len(turn.form) == 4 else "rotation"
        raise ValueError(
            f"it has the {what} {numbers[steps[0]].tolist()} near step {steps[0]}. Check its recording, or choose "
            "another signal."
        )
    if len(turn.form) == 3 and (largest := abs(numbers).max(initial=0)) > _MOST_RADIANS:
        raise ValueError(
            f"it has angles of up to {largest:.4g} in {listed(turn.form)}, which are no radians. If they are degrees, "
            "give those values a `scale` of 0.0174533 in the profile."
        )
    return from_numbers(numbers, turn.form)


def as_numbers(turns: Any, form: tuple[str, ...], *, canonical: bool) -> Array:
    """A row for each rotation. A `canonical` quaternion has w >= 0."""
    if set(form) == set(RPY):
        # At a pitch of 90° scipy warns that other angles would give the same rotation.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return np.asarray(turns.as_euler("xyz")[:, list(map(RPY.index, form))])
    if form == AXIS_ANGLE:
        return np.asarray(turns.as_rotvec())
    if set(form) == set(QUATERNION):
        return np.asarray(turns.as_quat(canonical=canonical)[:, list(map(QUATERNION.index, form))])
    return np.asarray(turns.as_matrix()[:, [int(name[1]) for name in form], [int(name[2]) for name in form]])


def from_numbers(numbers: Array, form: tuple[str, ...]) -> Any:
    """Raises ValueError for a row that is no rotation. Six numbers are made orthogonal by Gram-Schmidt."""
    if set(form) == set(RPY):
        return rotation().from_euler("xyz", numbers[:, list(map(form.index, RPY))])
    if form == AXIS_ANGLE:
        return rotation().from_rotvec(numbers)
    if set(form) == set(QUATERNION):
        return rotation().from_quat(numbers[:, list(map(form.index, QUATERNION))])
    first, third = numbers[:, :3], np.cross(numbers[:, :3], numbers[:, 3:])
    axes = np.stack([first, np.cross(third, first), third], axis=1)
    if not (lengths := np.linalg.norm(axes, axis=2, keepdims=True)).all():
        raise ValueError("it has two axes that lie on one line. Check its values.")
    return rotation().from_matrix(axes / lengths if form == MATRIX_ROWS else (axes / lengths).transpose(0, 2, 1))
