"""Rigid poses as arrays whose last axis is x y z qx qy qz qw, and paths through a tree of frames.

scipy and NumPy are imported on use: every command loads the settings, and few need them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

POSE_NAMES = ("x", "y", "z", "qx", "qy", "qz", "qw")
MATRIX_ROWS = ("r00", "r01", "r02", "r10", "r11", "r12")  # a rotation as the first two rows of its matrix
IDENTITY = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


def quaternion_columns(names: Sequence[str]) -> list[int]:
    """Where qx, qy, qz and qw stand in a pose, which may have them in any order. Empty if this is no pose."""
    order = [name[-2:] for name in names[3:]]
    return [3 + order.index(name) for name in POSE_NAMES[3:]] if sorted(order) == sorted(POSE_NAMES[3:]) else []


def has_matrix_rows(names: Sequence[str]) -> bool:
    """Whether these values are a position and `MATRIX_ROWS`, or deltas of those."""
    return tuple(name.removeprefix("delta_") for name in names[3:]) == MATRIX_ROWS


def rotation() -> Any:
    from scipy.spatial.transform import Rotation

    return Rotation


def pose(xyz: ArrayLike, turn: Any) -> NDArray[Any]:
    import numpy as np

    position, quaternion = np.asarray(xyz, float), turn.as_quat()
    shape = np.broadcast_shapes(position.shape[:-1], quaternion.shape[:-1])
    return np.concatenate([np.broadcast_to(position, (*shape, 3)), np.broadcast_to(quaternion, (*shape, 4))], axis=-1)


def _parts(given: ArrayLike) -> tuple[NDArray[Any], Any]:
    import numpy as np

    array = np.array(given, float)
    return array[..., :3], rotation().from_quat(array[..., 3:])


def compose(outer: ArrayLike, inner: ArrayLike) -> NDArray[Any]:
    """The pose of a in c, given `inner` as a in b and `outer` as b in c."""
    (position, turn), (inner_position, inner_turn) = _parts(outer), _parts(inner)
    return pose(position + turn.apply(inner_position), turn * inner_turn)


def invert(given: ArrayLike) -> NDArray[Any]:
    position, turn = _parts(given)
    return pose(-turn.inv().apply(position), turn.inv())


def ancestry(parents: Mapping[str, str], frame: str) -> list[str]:
    """The frame and its ancestors, up to the root or to a loop."""
    line = {frame: None}
    while frame in parents and (frame := parents[frame]) not in line:
        line[frame] = None
    return list(line)


def path_between(parents: Mapping[str, str], start: str, end: str) -> list[tuple[str, bool]] | None:
    """The edges from `start` to `end`, each as its child frame and whether it is walked upward.

    None if the frames are not connected.
    """
    up, down = ancestry(parents, start), ancestry(parents, end)
    meeting = next((frame for frame in up if frame in set(down)), None)
    if meeting is None:
        return None
    return [(frame, True) for frame in up[: up.index(meeting)]] + [
        (frame, False) for frame in down[: down.index(meeting)][::-1]
    ]
