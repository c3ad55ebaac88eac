"""What really happens when a plan is carried out, millisecond by millisecond."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bagmill.demo.kinematics import Floats, forward, inverse
from bagmill.demo.tasks import BOWL_RADIUS_M, CONTACT_M, CUBE_M, OPEN_M, TARGET_RADIUS_M, Script

STEP_S = 0.001
SERVO_LAG_S = 0.06
SERVO_MEMORY_S = 6 * SERVO_LAG_S
GRAVITY = 9.81


@dataclass(frozen=True)
class Rollout:
    """The true state, one row for each time."""

    times_s: Floats
    joints: Floats
    opening_m: Floats
    cube: Floats  # x y z yaw

    def at(self, times_s: Floats) -> "Rollout":
        return Rollout(
            times_s,
            self._interpolate(self.joints, times_s),
            np.interp(times_s, self.times_s, self.opening_m),
            self._interpolate(self.cube, times_s),
        )

    def _interpolate(self, rows: Floats, times_s: Floats) -> Floats:
        return np.column_stack([np.interp(times_s, self.times_s, column) for column in rows.T])


def simulate(plan: Script, command_times_s: Floats, commands: Floats) -> Rollout:
    times_s = np.arange(0, plan.duration_s + STEP_S, STEP_S, dtype=np.float64)
    joints = np.column_stack([servo(times_s, command_times_s, column) for column in commands.T])
    opening_m = servo(times_s, *np.array([(0.0, OPEN_M), *plan.grips]).T)
    tool = forward(joints).tool[:, :3, 3]
    if plan.task == "push":
        return Rollout(times_s, joints, opening_m, _pushed(plan, tool))
    # The fingers are told to close fully, and stall on the cube.
    return Rollout(times_s, joints, np.maximum(opening_m, CUBE_M), _carried(plan, tool, held=opening_m <= CUBE_M))


def joint_commands(plan: Script, times_s: Floats) -> Floats:
    return inverse(plan.tool_at(times_s))


def succeeded(plan: Script, motion: Rollout) -> bool:
    radius_m = TARGET_RADIUS_M if plan.task == "push" else BOWL_RADIUS_M
    return bool(np.linalg.norm(motion.cube[-1, :3] - plan.goal) < radius_m - CUBE_M / 2)


def servo(times_s: Floats, command_times_s: Floats, commands: Floats) -> Floats:
    """A critically damped response to each command, held until the next."""
    held = commands[np.maximum(np.searchsorted(command_times_s, times_s, side="right") - 1, 0)]
    age_s = np.arange(0, SERVO_MEMORY_S, STEP_S)
    response = age_s * np.exp(-2 * age_s / SERVO_LAG_S)
    return np.convolve(np.pad(held, (len(age_s) - 1, 0), mode="edge"), response / response.sum(), mode="valid")


def _pushed(plan: Script, tool: Floats) -> Floats:
    along = np.array([np.cos(plan.cube_yaw), np.sin(plan.cube_yaw), 0])
    overlap_m = np.where(tool[:, 2] < CUBE_M, (tool - plan.cube) @ along + CONTACT_M, 0)
    slid_m = np.maximum.accumulate(np.maximum(overlap_m, 0))
    return np.column_stack([plan.cube + np.outer(slid_m, along), np.full(len(tool), plan.cube_yaw)])


def _carried(plan: Script, tool: Floats, held: NDArray[np.bool_]) -> Floats:
    grasp, release = np.flatnonzero(held)[[0, -1]]
    hand = np.column_stack([tool, np.arctan2(tool[:, 1], tool[:, 0])])
    cube: Floats = np.append(plan.cube, plan.cube_yaw) + hand[np.clip(np.arange(len(tool)), grasp, release)]
    cube -= hand[grasp]
    fall_s = np.arange(len(tool) - release) * STEP_S
    cube[release:, 2] -= GRAVITY * fall_s**2 / 2
    cube[:, 2] = np.maximum(cube[:, 2], CUBE_M / 2)
    return cube
