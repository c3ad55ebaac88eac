"""The two branches of an action with `when`, and how their values correspond."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bagmill.align.aligned_signal import AlignedSignal
from bagmill.errors import CaptureError, listed
from bagmill.project.mappings import CommandMapping
from bagmill.project.profile import Profile
from bagmill.readers.numbers import numbered
from bagmill.readers.reading import Reading
from bagmill.readers.signal import Signal


def switched_parts(profile: Profile) -> Iterator[tuple[str, CommandMapping]]:
    """The parts of the action that have branches, with their signals' names."""
    return ((f"action.{name}", part) for name, part in profile.action.items() if part.when)


def with_matched_branches(reading: Reading, profile: Profile) -> Reading:
    """The reading with a signal of no samples for each such part, whose names both of its branches have."""
    signals = dict(reading.signals)
    for name, part in switched_parts(profile):
        ways = [(f"{name}.{key}", part.branches[key]) for key in ("else", "then")]
        # The profile's `names` come first, so that the order is the same whichever branch a capture has.
        ways.sort(key=lambda way: (not way[1].names, not signals[way[0]].tracks, _is_bare(way[0], signals[way[0]])))
        (first, first_mapping), (second, second_mapping) = ways
        leading, other = signals[first], signals[second]
        ours, theirs = set(leading.names), set(other.names)
        is_paired = len(ours) == len(theirs) and (
            len(ours) == 1 or bool(first_mapping.names and second_mapping.names and not ours & theirs)
        )
        if is_paired or not (other.tracks or second_mapping.names):
            signals[second] = replace(other, names=leading.names)
        elif ours != theirs and not (ours < theirs and first_mapping.names and not second_mapping.names):
            raise CaptureError(
                f"{first} has the values {listed(leading.names)}, but {second} has {listed(other.names)}. "
                "Give each branch `names` for the same joints."
            )
        signals[name] = Signal(
            leading.names, (), leading.quaternions or other.quaternions * (other.names == leading.names)
        )
    return replace(reading, signals=signals)


def whole_part(name: str, part: CommandMapping, reading: Reading) -> AlignedSignal:
    """The part with no samples yet. Its branches have taken the joint offsets already."""
    signal = reading.signals[name]
    return AlignedSignal(
        name, part, signal.names, [], signal.quaternions, None if part.is_rate else np.zeros(len(signal.names))
    )


def check_present(name: str, part: CommandMapping, key: str, reading: Reading) -> None:
    """Refuse a capture that lacks a branch which comes into force."""
    if lack := reading.signals[f"{name}.{key}"].lack:
        raise CaptureError(
            f"{part.when} is {'true' if key == 'then' else 'false'} in it, so {name}.{key} reads "
            f"{' or '.join(part.branches[key].topics)}, but {lack}"
        )


def _is_bare(name: str, signal: Signal) -> bool:
    return signal.names == numbered(name, len(signal.names))
