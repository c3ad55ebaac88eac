"""Forward kinematics: a pose from the joints of the same step."""

from dataclasses import dataclass

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array, Times
from bagmill.model.poses import IDENTITY, compose, invert, pose, rotation
from bagmill.project.urdf import Joint


@dataclass(frozen=True)
class Kinematics:
    chain: list[tuple[Joint, bool]]
    inputs: dict[str, tuple[str, int, float, float]]  # by joint: the signal, its column, a multiplier and an offset

    @classmethod
    def of(cls, name: str, chain: list[tuple[Joint, bool]], signals: dict[str, AlignedSignal]) -> "Kinematics":
        """A commanded pose takes commanded joints, and measured ones only for those that nothing commands."""
        groups = ("action", "state", "observations")[not name.startswith("action.") :]
        offers = [
            [
                signal
                for signal in signals.values()
                if signal.name.startswith(f"{group}.") and signal.joint_offsets is not None
            ]
            for group in groups
        ]
        inputs = {joint.name: _input(name, joint, offers) for joint, _ in chain if joint.kind != "fixed"}
        if name.startswith("action.") and not any(signal.startswith("action.") for signal, *_ in inputs.values()):
            raise CaptureError(f"{name} is a commanded pose, but no action part has any of {listed(inputs)}. Add one.")
        return cls(chain, inputs)

    def at(self, values: dict[str, Array], stamps: dict[str, Times], steps: int) -> tuple[Array, Times]:
        """The pose and its stamp for each step, and for the final observation if all joints have one."""
        rows = min((len(values[signal]) for signal, *_ in self.inputs.values()), default=steps)
        poses: Array = np.tile(IDENTITY, (rows, 1))
        for joint, upward in self.chain:
            step = pose(joint.xyz, rotation().from_euler("xyz", joint.rpy))
            if joint.name in self.inputs:
                signal, column, multiplier, offset = self.inputs[joint.name]
                along = (
                    (values[signal][:rows, [column]] * multiplier + offset) * joint.axis / np.linalg.norm(joint.axis)
                )
                slides = joint.kind == "prismatic"
                step = compose(step, pose(along * slides, rotation().from_rotvec(along * (not slides))))
            poses = compose(poses, invert(step) if upward else step)
        # The stamp of the joint nearest to the tip; a commanded one, if there is any.
        used = sorted((signal for signal, *_ in reversed(self.inputs.values())), key=lambda name: name[0] != "a")
        return poses, stamps[used[0]][:rows] if used else np.zeros(rows, np.int64)


def _input(name: str, joint: Joint, offers: list[list[AlignedSignal]]) -> tuple[str, int, float, float]:
    for signals in offers:
        for wanted, multiplier, offset in filter(None, [(joint.name, 1.0, 0.0), joint.mimics]):
            holders = [signal for signal in signals if wanted in signal.names]
            if len(holders) > 1:
                # Two arms of one make: left_pose goes with left_arm.
                words = set(name.partition(".")[2].split("_"))
                holders = [signal for signal in holders if words & set(signal.name.partition(".")[2].split("_"))]
                if len(holders) != 1:
                    raise CaptureError(
                        f"{name} needs the joint {wanted!r}, which several parts have. Let its name share a word with "
                        "one of them, as left_pose does with left_arm."
                    )
            if holders:
                return holders[0].name, holders[0].names.index(wanted), multiplier, offset
    known = [joint_name for signals in offers for signal in signals for joint_name in signal.names]
    raise CaptureError(
        f"{name} needs the position of the joint {joint.name!r}, "
        f"but the profile gives {listed(dict.fromkeys(known), 20)}."
        f"{did_you_mean(joint.name, known)} Add it to a state part's `names`."
    )
