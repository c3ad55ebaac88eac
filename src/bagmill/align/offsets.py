"""Decides which joint offset of a calibration goes to which number."""

import numpy as np

from bagmill.errors import CaptureError, did_you_mean, listed
from bagmill.model.episode import Array
from bagmill.project.mappings import NumberMapping


def joint_offsets(
    offsets: dict[str, float],
    sources: dict[str, NumberMapping],
    names: dict[str, tuple[str, ...]],
    seen: frozenset[str],
) -> dict[str, Array]:
    """The offset of each column of each source that holds positions. `seen` are the capture's other joints."""
    positions = [name for name, source in sources.items() if _holds_positions(name, source)]
    columns = [(*name.split(".", 1), joint) for name in positions for joint in names[name]]
    known = {joint for _, _, joint in columns} | {f"{part}.{joint}" for _, part, joint in columns}
    for key in offsets:
        if key not in known and key not in seen:
            raise CaptureError(
                f"its calibration gives an offset for {key!r}, but the joints are {listed(sorted(known), 20)}."
                f"{did_you_mean(key, known)} Correct the calibration file."
            )

    def parts(group: str, joint: str) -> list[str]:
        return [part for each, part, name in columns if (each, name) == (group, joint)]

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

    found = {name: np.array([offset(name.split(".", 1)[1], joint) for joint in names[name]]) for name in positions}
    moved = [name for name in found if name.startswith("state.") and found[name].any()]
    for name in (name for name in found if name.startswith("action.") and not found[name].any()):
        part = name.partition(".")[2]
        is_nameless = not sources[name].names and names[name][:1] in ((part,), (f"{part}_0",))
        if twins := [each for each in moved if is_nameless and len(names[each]) <= len(names[name])]:
            raise CaptureError(
                f"its calibration moves the joints of {twins[0]}, but {name} has no names, so its commands would not "
                f"move with them. Give {name} its `names`."
            )
    return found


def _holds_positions(name: str, source: NumberMapping) -> bool:
    # An observation may give temperatures or currents under the joints' names.
    return not source.is_rate and (name.startswith(("state.", "action.")) or "pos" in source.field)
