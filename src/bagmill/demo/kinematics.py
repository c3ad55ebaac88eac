"""A four-joint arm: a waist that turns about z, then three joints that pitch. At zero it stands upright."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

JOINTS = ("waist", "shoulder", "elbow", "wrist")
SHOULDER_HEIGHT_M = 0.10
UPPER_ARM_M = 0.21
FOREARM_M = 0.20
HAND_M = 0.12


class Links(NamedTuple):
    """Each link's frame in the base frame, as (n, 4, 4). Its z runs along the link, and its y is the pitch axis."""

    turret: Floats
    upper_arm: Floats
    forearm: Floats
    hand: Floats
    tool: Floats


def frame(position: ArrayLike = (0, 0, 0), yaw: ArrayLike = 0, pitch: ArrayLike = 0) -> Floats:
    """Rigid transforms that turn about z and then about the new y. The arguments broadcast."""
    position, yaw, pitch = np.asarray(position), np.asarray(yaw), np.asarray(pitch)
    out = np.zeros((*np.broadcast_shapes(position.shape[:-1], yaw.shape, pitch.shape), 4, 4))
    cy, sy, cp, sp = np.cos(yaw), np.sin(yaw), np.cos(pitch), np.sin(pitch)
    out[..., 0, 0], out[..., 0, 1], out[..., 0, 2] = cy * cp, -sy, cy * sp
    out[..., 1, 0], out[..., 1, 1], out[..., 1, 2] = sy * cp, cy, sy * sp
    out[..., 2, 0], out[..., 2, 2] = -sp, cp
    out[..., :3, 3], out[..., 3, 3] = position, 1
    return out


def forward(joints: Floats) -> Links:
    waist, shoulder, elbow, wrist = joints.T
    turret = frame(yaw=waist)
    upper_arm = turret @ frame((0, 0, SHOULDER_HEIGHT_M), pitch=shoulder)
    forearm = upper_arm @ frame((0, 0, UPPER_ARM_M), pitch=elbow)
    hand = forearm @ frame((0, 0, FOREARM_M), pitch=wrist)
    return Links(turret, upper_arm, forearm, hand, hand @ frame((0, 0, HAND_M)))


def inverse(tool_m: Floats) -> Floats:
    """The joints that put the tool at each position, with the hand pointing down and the elbow up."""
    x, y, z = tool_m.T
    reach, rise = np.hypot(x, y), z + HAND_M - SHOULDER_HEIGHT_M
    elbow = np.arccos((reach**2 + rise**2 - UPPER_ARM_M**2 - FOREARM_M**2) / (2 * UPPER_ARM_M * FOREARM_M))
    shoulder = np.arctan2(reach, rise) - np.arctan2(FOREARM_M * np.sin(elbow), UPPER_ARM_M + FOREARM_M * np.cos(elbow))
    return np.column_stack([np.arctan2(y, x), shoulder, elbow, np.pi - shoulder - elbow])


def tool_pose(joints: Floats) -> Floats:
    """Rows of x y z qx qy qz qw."""
    half_yaw, half_pitch = joints[:, 0] / 2, joints[:, 1:].sum(axis=1) / 2
    cy, sy, cp, sp = np.cos(half_yaw), np.sin(half_yaw), np.cos(half_pitch), np.sin(half_pitch)
    return np.column_stack([forward(joints).tool[:, :3, 3], -sy * sp, cy * sp, sy * cp, cy * cp])
