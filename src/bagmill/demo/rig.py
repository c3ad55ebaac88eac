"""One attempt as the recorder receives it: sampled, offset, late and jittered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np

from bagmill.demo.cameras import film_top, film_wrist
from bagmill.demo.captures import DemoCapture
from bagmill.demo.kinematics import JOINTS, Floats, tool_pose
from bagmill.demo.messages import DemoMessage, Payload, Ros
from bagmill.demo.physics import Rollout, joint_commands, simulate, succeeded
from bagmill.demo.tasks import Script
from bagmill.model.units import MILLISECOND, SECOND

JOINT_HZ, COMMAND_HZ, CAMERA_HZ = 100, 50, 30
ROBOT_DELAY_NS = 1 * MILLISECOND
TOP_DELAY_NS = 60 * MILLISECOND
WRIST_DELAY_NS = 48 * MILLISECOND
STAMP_JITTER_S = 0.0004
ENCODER_NOISE_RAD = 0.0001


class RigRecording(NamedTuple):
    messages: list[DemoMessage]  # in log-time order
    labels: dict[str, str | bool | list[str]]


def record(capture: DemoCapture, ros: Ros) -> RigRecording:
    rng = np.random.default_rng(crc32(f"{capture.robot.name}/{capture.name}".encode()))
    plan = capture.task(rng)
    rig = _Rig(capture, plan, ros, rng)
    command_times_s = rig.ticks(COMMAND_HZ)
    commands = joint_commands(plan, command_times_s)
    motion = simulate(plan, command_times_s, commands)
    messages = [*rig.commands(command_times_s, commands), *rig.measurements(motion), *rig.cameras(motion)]
    return RigRecording(
        sorted(messages),
        {
            "task": plan.task,
            "instruction": plan.instruction,
            "operator": capture.operator,
            "success": succeeded(plan, motion),
            "objects": list(plan.objects),
        },
    )


@dataclass(frozen=True)
class _Rig:
    capture: DemoCapture
    plan: Script
    ros: Ros
    rng: np.random.Generator

    def ticks(self, rate_hz: int) -> Floats:
        """The times at which a free-running sensor takes its samples."""
        times_s = np.arange(self.rng.uniform(0.1, 1) / rate_hz, self.plan.duration_s, 1 / rate_hz)
        return times_s + self.rng.uniform(-STAMP_JITTER_S, STAMP_JITTER_S, len(times_s))

    def commands(self, times_s: Floats, joints: Floats) -> Iterator[DemoMessage]:
        stamps = self._stamps(times_s)
        rows = zip(stamps, self._as_encoders_read(joints), strict=True)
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
        rows = zip(stamps, position, np.ascontiguousarray(np.gradient(position, times_s, axis=0)), strict=True)
        payloads = (self.ros.joint_state(stamp, names, q, qvel) for stamp, q, qvel in rows)
        yield from self._logged("/joint_states", stamps, payloads)
        yield from self._logged(
            "/tool_pose", stamps[::2], map(self.ros.pose, stamps[::2], tool_pose(state.joints[::2]))
        )

    def cameras(self, motion: Rollout) -> Iterator[DemoMessage]:
        top_s, wrist_s = self.ticks(CAMERA_HZ), self.ticks(CAMERA_HZ)
        if dropout_s := self.capture.top_dropout_s:
            top_s = top_s[(top_s < dropout_s[0]) | (top_s > dropout_s[1])]
        for name, film, times_s, latency_s, delay_ns in (
            ("top", film_top, top_s, 0.0, TOP_DELAY_NS),
            ("wrist", film_wrist, wrist_s, self.capture.calibration.wrist_latency_s, WRIST_DELAY_NS),
        ):
            stamps = self._stamps(times_s + latency_s)
            frames = zip(stamps, film(self.plan, motion.at(times_s)), strict=True)
            payloads = (self.ros.image(stamp, name, jpeg) for stamp, jpeg in frames)
            yield from self._logged(f"/{name}/image_raw/compressed", stamps, payloads, delay_ns)

    def _as_encoders_read(self, joints: Floats) -> Floats:
        offsets: Floats = np.array([self.capture.calibration.joint_offsets.get(name, 0.0) for name in JOINTS])
        return joints - offsets

    def _stamps(self, times_s: Floats) -> list[int]:
        start_ns = int(self.capture.start.timestamp()) * SECOND
        return [start_ns + round(time_s * SECOND) for time_s in times_s.tolist()]

    def _logged(
        self, topic: str, stamps: list[int], payloads: Iterable[Payload], delay_ns: int = ROBOT_DELAY_NS
    ) -> Iterator[DemoMessage]:
        # A message can be held up but never hurried, and never for so long that the next one overtakes it.
        jitter_ns = np.minimum(self.rng.exponential(1.2, len(stamps)), 6) * MILLISECOND
        for stamp, late_ns, payload in zip(stamps, jitter_ns, payloads, strict=True):
            yield DemoMessage(stamp + delay_ns + int(late_ns), topic, payload)
