"""A camera's darkness and its missing frames."""

from collections.abc import Iterator

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.quality.measured_span import MeasuredSpan, least_within, ranked, run_around
from bagmill.spool import blocks

_DARK_S = 0.5
_LOOKS_A_SECOND = 10
_STEADY = 4  # so many equal gaps in a row show a camera's rate


def darkness(source: str, thumbnails: Array, fps: float) -> Iterator[MeasuredSpan]:
    """By the brightest hundredth of the picture: a black backdrop is not dark, and one small lamp is no light."""
    stride = max(1, round(fps / _LOOKS_A_SECOND))
    looks = thumbnails.reshape(len(thumbnails), -1)[::stride]
    batches = (each.astype(np.int32) for _, each in blocks(looks))
    index = int(0.99 * (looks.shape[1] - 1))
    levels = np.concatenate([np.partition(each, index, axis=1).take(index, axis=1) for each in batches])
    lasting = -least_within(-levels, max(1, round(_DARK_S * fps / stride)))
    darkest = int(lasting.argmin())
    start, end = run_around(levels <= 1.5 * lasting[darkest] + 4, darkest)
    yield MeasuredSpan(
        "dark_camera", source, start * stride, min(end * stride, len(thumbnails)), float(lasting[darkest]) / 255
    )


def dropped_frames(source: str, frames: Times, stamps: Times) -> Iterator[MeasuredSpan]:
    """Against the camera's own rate, so that one slower than the grid has dropped nothing."""
    fresh = np.flatnonzero(np.diff(frames, prepend=-1))
    taken, gaps = np.diff(frames[fresh]), np.diff(stamps[fresh])
    if len(taken) < 5 or (taken <= 0).any() or (period := _period(gaps / taken)) <= 0:
        return
    # A frame that was only late is made up for by the next.
    missing = np.rint(gaps / period) - taken
    count = min(missing.sum(), gaps.sum() / period - taken.sum() + 0.5)
    holes = np.flatnonzero(missing > 0)
    if count < 2 or not len(holes):
        yield MeasuredSpan("dropped_frames", source, 0, len(frames), 0.0)
    else:
        start, end = int(fresh[holes[0]]), int(fresh[holes[-1] + 1])
        yield MeasuredSpan(
            "dropped_frames", source, start, end, float(missing.sum() / (missing.sum() + taken.sum() + 1))
        )


def _period(gaps: Array) -> float:
    """The usual gap, unless the camera shows for a while that it is two to four times as quick."""
    usual = float(ranked(gaps, 0.5))
    shortest, longest = least_within(gaps, _STEADY), -least_within(-gaps, _STEADY)
    quick = (longest < 1.3 * shortest) & (longest < 0.6 * usual) & (shortest > 0.22 * usual)
    return float((shortest + longest)[quick].mean() / 2) if quick.any() else usual
