"""Gives each signal its corrections: a latency, and a joint offset for each of its numbers."""

from collections.abc import Collection, Mapping

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.project.calibration import Corrections
from bagmill.project.mappings import NumberMapping, part_of
from bagmill.project.profile import Profile
from bagmill.readers.signal import Signal


def latencies_s(profile: Profile, corrections: Corrections) -> dict[str, float | None]:
    """By signal. A calibration's latency comes before the profile's."""
    return {
        name: mapping.latency_s if (calibrated := corrections.latency_of(name)) is None else calibrated
        for name, mapping in profile.mappings()
    }


def joint_offsets(
    signals: Mapping[str, Signal], joints: Collection[str], profile: Profile, corrections: Corrections
) -> dict[str, Array]:
    """The offset of each column of each signal that holds positions. `joints` are all that the capture names."""
    offsets = corrections.joint_offsets
    positions = {
        name: mapping
        for name, mapping in profile.mappings()
        if isinstance(mapping, NumberMapping) and _holds_positions(name, mapping)
    }
    names = {name: signals[name].names for name in positions}
    # Both branches of an action have its joints.
    columns = dict.fromkeys(
        (name.partition(".")[0], part_of(name), joint) for name in positions for joint in names[name]
    )
    known = {joint for _, _, joint in columns} | {f"{part}.{joint}" for _, part, joint in columns}
    for key in offsets:
        if key not in known and key not in joints:
            raise CaptureError(
                f"its calibration gives an offset for {key!r}, but the joints are {listed(sorted(known), 20)}."
                f"{did_you_mean(key, known)} Correct the calibration file."
            )

    def parts(group: str, joint: str) -> list[str]:
        return [part for other_group, part, name in columns if (other_group, name) == (group, joint)]

    def offset(part: str, joint: str) -> float:
        owners = parts("state", joint) or parts("action", joint)
        if len(owners) > 1 and joint in offsets:
            raise CaptureError(
                f"its calibration gives an offset for {joint!r}, which the parts {listed(owners)} share. "
                f"Write it as {owners[0]}.{joint} in the calibration file."
            )
        if f"{part}.{joint}" in offsets or (part in owners and len(owners) > 1):
            return offsets.get(f"{part}.{joint}", 0.0)
        given = [key for owner in owners if (key := f"{owner}.{joint}") in offsets]
        if len(owners) > 1 and given:
            raise CaptureError(
                f"its calibration gives an offset for {given[0]}, and {part!r} may hold the same joint. "
                f"Name that part as its state part is named, or add {part}.{joint} to the calibration file."
            )
        return offsets[given[0]] if given else offsets.get(joint, 0.0)

    by_signal = {name: np.array([offset(part_of(name), joint) for joint in names[name]]) for name in positions}
    moved = [name for name in by_signal if name.startswith("state.") and by_signal[name].any()]
    for name in (name for name in by_signal if name.startswith("action.") and not by_signal[name].any()):
        part, is_recorded = part_of(name), bool(signals[name].tracks)
        is_nameless = is_recorded and not positions[name].names and names[name][:1] in ((part,), (f"{part}_0",))
        if twins := [state for state in moved if is_nameless and len(names[state]) <= len(names[name])]:
            raise CaptureError(
                f"its calibration moves the joints of {twins[0]}, but {name} has no names, so its commands would not "
                f"move with them. Give {name} its `names`."
            )
    return by_signal


def _holds_positions(name: str, mapping: NumberMapping) -> bool:
    # An observation may give temperatures or currents under the joints' names.
    return not (mapping.tf or mapping.is_rate) and (name.startswith(("state.", "action.")) or "pos" in mapping.field)
