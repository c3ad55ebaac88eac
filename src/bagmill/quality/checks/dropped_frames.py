"""A camera's missing frames, counted against its own rate, so that a camera slower than the steps has dropped none."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bagmill.quality.contract import Check, Measurement, Threshold
from bagmill.quality.subject import Subject

if TYPE_CHECKING:
    from bagmill.model.episode import Array, Times

_STEADY = 4  # so many equal gaps in a row show a camera's rate


def measure(subject: Subject) -> Iterator[Measurement]:
    # A set that was already in steps has flags of its own for what it lacks.
    for signal in () if subject.schema.is_stepped else subject.cameras:
        if not subject.sampling[signal].on_change:
            yield from _dropped(signal, subject.episode.frames[signal], subject.episode.stamps[signal])


def _dropped(signal: str, frames: "Times", stamps: "Times") -> Iterator[Measurement]:
    import numpy as np

    fresh = np.flatnonzero(np.diff(frames, prepend=-1))
    taken, gaps = np.diff(frames[fresh]), np.diff(stamps[fresh])
    if len(taken) < 5 or (taken <= 0).any() or (period := _period(gaps / taken)) <= 0:
        return
    # A frame that was only late is made up for by the next.
    missing = np.rint(gaps / period) - taken
    count = min(missing.sum(), gaps.sum() / period - taken.sum() + 0.5)
    holes = np.flatnonzero(missing > 0)
    if count < 2 or not len(holes):
        yield Measurement(signal, 0, len(frames), 0.0)
    else:
        # Steps take the nearest frame, so the one after a hole shows from the hole's middle until it is due.
        start, end = int(fresh[holes[0]]), int(np.append(fresh, len(frames))[holes[-1] + 2]) - 1
        yield Measurement(signal, start, end, float(missing.sum() / (missing.sum() + taken.sum() + 1)))


def _period(gaps: "Array") -> float:
    """The usual gap between frames, unless the camera shows for a while that it is two to four times as quick."""
    from bagmill.quality.arrays import least_within, ranked

    usual = float(ranked(gaps, 0.5))
    shortest, longest = least_within(gaps, _STEADY), -least_within(-gaps, _STEADY)
    quick = (longest < 1.3 * shortest) & (longest < 0.6 * usual) & (shortest > 0.22 * usual)
    return float((shortest + longest)[quick].mean() / 2) if quick.any() else usual


CHECK = Check(
    "dropped_frames",
    version=0,
    measure=measure,
    detail="{value:.0%} of the camera's frames are missing.",
    column="dropped_share",
    meaning="The share of a camera's frames that are missing",
    threshold=Threshold(0.02),
)
