"""One attempt as the recorder receives it: sampled, offset, late and jittered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np

from bagmill.demo.cameras import CAMERAS
from bagmill.demo.captures import DemoCapture
from bagmill.demo.kinematics import JOINTS, Floats, tool_pose
from bagmill.demo.messages import DemoMessage, Payload, Ros
from bagmill.demo.physics import Rollout, joint_commands, simulate, succeeded
from bagmill.demo.tasks import Script
from bagmill.model.units import MILLISECOND, SECOND

JOINT_HZ, COMMAND_HZ, CAMERA_HZ = 100, 50, 30
ROBOT_DELAY_NS = 1 * MILLISECOND
STAMP_JITTER_S = 0.0004
ENCODER_NOISE_RAD = 0.0001


class RigRecording(NamedTuple):
    messages: list[DemoMessage]  # in log-time order
    labels: dict[str, str | bool | list[str]]


def record(capture: DemoCapture, ros: Ros) -> RigRecording:
    rng = np.random.default_rng(crc32(f"{capture.robot.name}/{capture.name}".encode()))
    plans = {arm: capture.task(rng) for arm in capture.robot.arms}
    duration_s = max(plan.duration_s for plan in plans.values())
    messages, outcomes = [], []
    for arm, own in plans.items():
        plan = own.lasting(duration_s)
        rig = _Rig(capture, arm, plan, ros, rng)
        command_times_s = rig.ticks(COMMAND_HZ)
        commands = joint_commands(plan, command_times_s)
        motion = simulate(plan, command_times_s, commands)
        messages += [*rig.commands(command_times_s, commands), *rig.measurements(motion), *rig.cameras(motion)]
        outcomes.append(succeeded(plan, motion))
    return RigRecording(
        sorted(messages),
        {
            "task": plan.task,
            "instruction": plan.instruction,
            "operator": capture.operator,
            "success": all(outcomes),
            "objects": list(plan.objects),
        },
    )


@dataclass(frozen=True)
class _Rig:
    capture: DemoCapture
    arm: str
    plan: Script
    ros: Ros
    rng: np.random.Generator

    def ticks(self, rate_hz: int) -> Floats:
        """The times at which a free-running sensor takes its samples."""
        times_s = np.arange(self.rng.uniform(0.1, 1) / rate_hz, self.plan.duration_s, 1 / rate_hz)
        return times_s + self.rng.uniform(-STAMP_JITTER_S, STAMP_JITTER_S, len(times_s))

    def commands(self, times_s: Floats, joints: Floats) -> Iterator[DemoMessage]:
        stamps = self._stamps(times_s)
        rows = zip(self._by_controller(stamps), self._as_encoders_read(joints), strict=True)
        payloads = (self.ros.joint_state(stamp, JOINTS, row, np.empty(0)) for stamp, row in rows)
        yield from self._logged("/arm/command", stamps, payloads)
        grip_times_s, openings_m = np.array(self.plan.grips).T
        yield from self._logged("/gripper/command", self._stamps(grip_times_s), map(self.ros.number, openings_m))

    def measurements(self, motion: Rollout) -> Iterator[DemoMessage]:
        times_s = self.ticks(JOINT_HZ)
        stamps, state = self._stamps(times_s), motion.at(times_s)
        angles = self._as_encoders_read(state.joints) + self.rng.normal(0, ENCODER_NOISE_RAD, state.joints.shape)
        names = self.capture.robot.joint_order
        order = [(*JOINTS, "finger").index(name) for name in names]
        position = np.column_stack([angles, state.opening_m]).take(order, axis=1)
        velocity, own_stamps = np.ascontiguousarray(np.gradient(position, times_s, axis=0)), self._by_controller(stamps)
        rows = zip(own_stamps, position, velocity, strict=True)
        payloads = (self.ros.joint_state(stamp, names, q, qvel) for stamp, q, qvel in rows)
        yield from self._logged("/joint_states", stamps, payloads)
        yield from self._logged(
            "/tool_pose", stamps[::2], map(self.ros.pose, own_stamps[::2], tool_pose(state.joints[::2]))
        )

    def cameras(self, motion: Rollout) -> Iterator[DemoMessage]:
        top_s, wrist_s = self.ticks(CAMERA_HZ), self.ticks(CAMERA_HZ)
        if dropout_s := self.capture.top_dropout_s:
            top_s = top_s[(top_s < dropout_s[0]) | (top_s > dropout_s[1])]
        calibration = self.capture.calibration
        taken = {"top": (top_s, 0.0), "wrist": (wrist_s, calibration.wrist_latency_s if calibration else 0.0)}
        for name in self.capture.robot.cameras:
            (times_s, latency_s), (topic, film, delay_ns) = taken[name], CAMERAS[name]
            stamps = self._stamps(times_s + latency_s)
            frames = zip(stamps, film(self.plan, motion.at(times_s)), strict=True)
            payloads = (self.ros.image(stamp, name, jpeg) for stamp, jpeg in frames)
            yield from self._logged(topic, stamps, payloads, delay_ns)

    def _as_encoders_read(self, joints: Floats) -> Floats:
        given = self.capture.calibration.joint_offsets if self.capture.calibration else {}
        offsets: Floats = np.array([given.get(f"{self.arm}/{name}", given.get(name, 0.0)) for name in JOINTS])
        return joints - offsets

    def _by_controller(self, stamps: list[int]) -> list[int]:
        return [stamp - round(self.capture.robot.clock_behind_s * SECOND) for stamp in stamps]

    def _stamps(self, times_s: Floats) -> list[int]:
        start_ns = int(self.capture.start.timestamp()) * SECOND
        return [start_ns + round(time_s * SECOND) for time_s in times_s.tolist()]

    def _logged(
        self, topic: str, stamps: list[int], payloads: Iterable[Payload], delay_ns: int = ROBOT_DELAY_NS
    ) -> Iterator[DemoMessage]:
        # A message can be held up but never hurried, and never for so long that the next one overtakes it.
        jitter_ns = np.minimum(self.rng.exponential(1.2, len(stamps)), 6) * MILLISECOND
        for stamp, late_ns, payload in zip(stamps, jitter_ns, payloads, strict=True):
            yield DemoMessage(stamp + delay_ns + int(late_ns), self.arm + topic, payload)
