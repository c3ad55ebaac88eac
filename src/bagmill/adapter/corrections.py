"""A robot's signals with their scales, offsets and calibration, which turn recorded values into a set's and back."""

from pathlib import Path

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.align.offsets import joint_offsets
from bagmill.errors import AdapterError, CaptureError, ProjectError
from bagmill.model.episode import Array, EpisodeSchema
from bagmill.model.poses import compose, invert
from bagmill.project.calibration import Corrections, read_calibration
from bagmill.project.profile import Profile
from bagmill.readers.signal import Signal


class CorrectedSignals:
    def __init__(self, profile: Profile, given: EpisodeSchema, corrections: Corrections, joints: list[str]) -> None:
        """`joints` are those beyond the profile's that a calibration may name."""
        names = {feature.signal: feature.names for feature in given.features}
        mappings = {name: mapping for name, mapping in profile.mappings() if name in names}
        try:
            offsets = joint_offsets({name: Signal(names[name], ()) for name in mappings}, joints, profile, corrections)
        except CaptureError as error:
            raise AdapterError(f"The calibration does not fit the set: {error}") from error
        self.signals = {
            name: AlignedSignal(name, mapping, names[name], [], (), offsets.get(name))
            for name, mapping in mappings.items()
        }
        self._tools = corrections.tool

    def with_tool(self, signal: str, poses: Array) -> Array:
        tool = self._tools.get(signal.partition(".")[2])
        return compose(poses.astype(float), tool) if tool else poses

    def as_recorded(self, signal: str, values: Array) -> Array:
        """A set's values in the robot's own units. A pose is without its calibrated tool."""
        if tool := self._tools.get(signal.partition(".")[2]):
            values = compose(values, invert(np.array(tool)))
        aligned = self.signals.get(signal)
        return aligned.uncorrected(values) if aligned else values


def read_corrections(files: list[Path], profile: Profile) -> Corrections:
    try:
        return read_calibration("given", files, [], [profile]).corrections
    except ProjectError as error:
        raise AdapterError(str(error)) from error
