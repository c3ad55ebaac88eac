"""The demo's arm and its task of picking, driven command by command, so that a policy can be tried in a closed loop."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from bagmill.demo.cameras import CAMERAS
from bagmill.demo.kinematics import JOINTS, Floats, forward, tool_pose
from bagmill.demo.messages import Ros
from bagmill.demo.physics import SERVO_MEMORY_S, STEP_S, Rollout, joint_commands, servo, succeeded
from bagmill.demo.rig import CAMERA_HZ
from bagmill.demo.tasks import CUBE_M, OPEN_M, pick
from bagmill.model.units import SECOND

NAMES = (*JOINTS, "finger")
# The fingers catch the cube only if its centre is this near to the tool along each axis. It is their clearance.
REACH_M = (OPEN_M - CUBE_M) / 2
_MEMORY = round(SERVO_MEMORY_S / STEP_S)
_START_NS = 1_772_000_000 * SECOND


class Simulator:
    """One scene, with the cube and the bowl where the seed puts them. Only grasping is modelled, and no collision."""

    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self.script = pick(self._random)
        self._command = np.append(joint_commands(self.script, np.zeros(1))[0], OPEN_M)
        self._commands = np.tile(self._command, (_MEMORY, 1))
        cube = np.tile(np.append(self.script.cube, self.script.cube_yaw), (_MEMORY, 1))
        times_s = np.arange(1 - _MEMORY, 1, dtype=np.float64) * STEP_S
        self._recent = Rollout(times_s, self._commands[:, :4], self._commands[:, 4], cube)
        self._cube_from_hand: Floats | None = None

    @property
    def time_s(self) -> float:
        return float(self._recent.times_s[-1])

    @property
    def succeeded(self) -> bool:
        """Whether the cube lies in the bowl."""
        return self._cube_from_hand is None and succeeded(self.script, self._recent)

    def messages(self) -> dict[str, Any]:
        """Each topic's latest message. The pictures are as late as they reach the demo's recorder."""
        return latest_messages([self])[0]

    def send(self, command: Mapping[str, Mapping[str, float]]) -> None:
        """Takes what `Adapter.command` gives. The gripper's one value may have any name."""
        self._command = np.array([*(command["arm"][joint] for joint in JOINTS), *command["gripper"].values()])

    def wait(self, seconds: float) -> None:
        """Lets simulated time pass."""
        if (count := round(seconds / STEP_S)) < 1:
            return
        commands = np.vstack([self._commands, np.tile(self._command, (count, 1))])
        ticks = np.arange(len(commands), dtype=np.float64)
        moved = np.column_stack([servo(ticks, ticks, column)[-count:] for column in commands.T])
        joints, opening_m = moved[:, :4], moved[:, 4].clip(0, OPEN_M)
        cube = self._cube_along(joints, opening_m)
        before = self._recent
        rows = zip(
            (before.times_s, before.joints, before.opening_m, before.cube),
            (self.time_s + np.arange(1, count + 1) * STEP_S, joints, opening_m, cube),
            strict=True,
        )
        self._recent = Rollout(*(np.concatenate(pair)[-_MEMORY:] for pair in rows))
        self._commands = commands[-_MEMORY:]

    def _cube_along(self, joints: Floats, opening_m: Floats) -> Floats:
        """The cube at each of these moments. Fingers that hold it stall on it, which changes `opening_m`."""
        cube = np.tile(self._recent.cube[-1], (len(joints), 1))
        is_closed = opening_m <= CUBE_M
        closes = is_closed[-1] and self._recent.opening_m[-1] > CUBE_M
        if self._cube_from_hand is None and not closes:
            return cube
        tool = forward(joints).tool
        hand = np.column_stack([tool[:, :3, 3], joints[:, 0]])
        if self._cube_from_hand is None:
            grasp = is_closed.argmax()
            if np.abs((cube[0, :3] - hand[grasp, :3]) @ tool[grasp, :3, :3]).max() > REACH_M:
                return cube
            self._cube_from_hand = cube[0] - hand[grasp]
        cube[is_closed] = hand[is_closed] + self._cube_from_hand
        opening_m[is_closed] = CUBE_M
        if not is_closed[-1]:
            release = is_closed.argmin()
            cube[release:] = hand[release] + self._cube_from_hand
            cube[release:, 2], self._cube_from_hand = CUBE_M / 2, None
        return cube

    def _joint_messages(self) -> dict[str, Any]:
        ros, stamp_ns = _ros(), _START_NS + round(self.time_s * SECOND)
        before, now = np.column_stack([self._recent.joints[-2:], self._recent.opening_m[-2:]])
        return {
            "/joint_states": ros.decoded(ros.joint_state(stamp_ns, NAMES, now, (now - before) / STEP_S)),
            "/tool_pose": ros.decoded(ros.pose(stamp_ns, tool_pose(now[None, :4])[0])),
        }

    def _last_exposure(self, delay_ns: int) -> Rollout:
        age_s = delay_ns / SECOND + self._random.uniform(0, 1 / CAMERA_HZ)
        return self._recent.at(np.array([self.time_s - age_s]))


def latest_messages(scenes: Sequence[Simulator], cameras: Iterable[str] = CAMERAS) -> list[dict[str, Any]]:
    """`Simulator.messages` of many scenes, which are drawn much faster together."""
    ros, messages = _ros(), [scene._joint_messages() for scene in scenes]
    script = replace(scenes[0].script, goal=np.array([scene.script.goal for scene in scenes]))
    for name in cameras:
        topic, film, delay_ns = CAMERAS[name]
        exposures = [vars(scene._last_exposure(delay_ns)).values() for scene in scenes]
        shown = Rollout(*map(np.concatenate, zip(*exposures, strict=True)))
        for own, time_s, jpeg in zip(messages, shown.times_s, film(script, shown), strict=True):
            own[topic] = ros.decoded(ros.image(_START_NS + round(time_s * SECOND), name, jpeg))
    return messages


@cache
def _ros() -> Ros:
    return Ros(2)
