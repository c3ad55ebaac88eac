"""Which row each picture of an episode belongs to, by a video's times or the numbers of picture files."""

from dataclasses import replace

import numpy as np

from bagmill.model.units import SECOND
from bagmill.readers.datasets.contents import Array, PictureColumn
from bagmill.readers.datasets.row_times import RowTimes

_LOST_AT_THE_END = 2  # an encoder that is not flushed loses so many frames
_FEW = 5  # extra frames, which another rate would not explain


class _ContradictionError(Exception):
    pass


def with_rows(frames: PictureColumn, steps: int, times: RowTimes) -> PictureColumn:
    """The pictures with the row that each belongs to, or refused with the reason why that is unknown."""
    try:
        if frames.count < 2 or steps < 2:
            return frames
        if frames.shown_s is not None and frames.runs_on and times.fps:
            last_s = (steps - 1) / times.fps if times.elapsed_ns is None else times.elapsed_ns[-1] / SECOND
            count = int(np.searchsorted(frames.shown_s, frames.shown_s[0] + last_s + np.diff(frames.shown_s)[0] / 2))
            frames = replace(frames, count=max(count, 2), shown_s=frames.shown_s[: max(count, 2)])
        if frames.shown_s is not None:
            return _by_time(frames, frames.shown_s, steps, times)
        return frames if frames.numbers is None else replace(frames, rows=_by_number(frames.numbers, steps, times))
    except _ContradictionError as error:
        return frames.refused(str(error))


def check_length(frames: PictureColumn, duration_s: float, period_s: float) -> PictureColumn:
    """Refuse a video that does not last as long as the tables beside it, which have another rate.

    Both are taken to begin together, so they must also end together.
    """
    assert frames.shown_s is not None
    shown = frames.shown_s
    period = max(period_s, float(np.median(np.diff(shown))) if len(shown) > 1 else 0)
    if len(shown) and -(_LOST_AT_THE_END + 1.5) * period < np.ptp(shown) - duration_s < 1.5 * period:
        return frames
    extra = round((np.ptp(shown) - duration_s) / np.median(np.diff(shown))) if len(shown) > 1 and np.ptp(shown) else 0
    return _refused(frames, shown, "its tables last", duration_s, extra)


def _by_time(frames: PictureColumn, shown_s: Array, steps: int, times: RowTimes) -> PictureColumn:
    count, period = len(shown_s), float(np.median(np.diff(shown_s)))
    is_even = np.diff(shown_s).max() < 1.5 * period
    if count == steps and (is_even or not times.fps):
        return frames
    row_period = 1 / times.fps if times.fps else period
    rows_s = np.arange(steps) * row_period if times.elapsed_ns is None else times.elapsed_ns / SECOND
    is_alike = is_even and abs(period / row_period - 1) < 0.1 and np.diff(rows_s).max() < 1.5 * row_period
    # The video or the rows may have lost their beginning, or count from somewhere else.
    choices = [shown_s - origin for origin in (times.first_s, 0, shown_s[0])]
    longer = max(period, row_period)
    exact = (
        choice
        for choice in choices
        if abs(choice[-1] - rows_s[-1]) < max(0.6 * period, longer - min(period, row_period))
    )
    placed_s = next((choice for choice in exact if not is_alike or choice[0] > 0.5 * period), None)
    if placed_s is None and is_even and -_LOST_AT_THE_END <= count - steps <= 1:
        return frames
    if (
        placed_s is None
        and not is_alike
        and -(_LOST_AT_THE_END + 0.5) * longer < choices[2][-1] - rows_s[-1] < 1.5 * longer
    ):
        placed_s = choices[2]
    if placed_s is None:
        extra = count - steps if is_alike or (is_even and count - steps <= _FEW) else 0
        return _refused(frames, shown_s, f"its {steps} rows last", float(rows_s[-1]), extra)
    return replace(frames, rows=_among(placed_s, rows_s, row_period))


def _refused(frames: PictureColumn, shown_s: Array, rows: str, duration_s: float, extra: int) -> PictureColumn:
    remedy = (
        "If they began together, give the camera `extra_frames: last`; if they ended together, `extra_frames: first`"
    )
    return replace(frames, extra=max(extra, 0)).refused(
        f"has {len(shown_s)} frames over {np.ptp(shown_s) if len(shown_s) else 0:.2f} s, while {rows} "
        f"{duration_s:.2f} s, and nothing tells which belong together. "
        f"{remedy if extra > 0 else 'Copy it again, or cut the video to its rows'}."
    )


def _by_number(numbers: Array, steps: int, times: RowTimes) -> Array | None:
    differences = np.diff(numbers)
    stride = int(differences.min())
    # Numbers that rise unevenly, such as milliseconds, give only the order.
    counts = stride > 0 and np.median(differences) == stride and not (differences % stride).any()
    if len(numbers) - steps in (0, 1) and not counts:
        return None
    if counts:
        places = (numbers - numbers[0]) // stride
        if len(numbers) == steps == places[-1] + 1:
            return None
        if times.elapsed_ns is not None and times.fps:
            # A loop that missed a beat may have skipped its number too.
            beats = np.append(0, np.cumsum(np.maximum(1, np.rint(np.diff(times.elapsed_ns) * times.fps / SECOND))))
            if beats[-1] == places[-1]:
                return _among(places, beats, 1)
        if places[-1] == steps - 1 or (places[-1] == steps and (numbers[0] == 0 or len(numbers) > steps)):
            return np.asarray(places, float)
        # Numbers from 1 to 99 for 100 rows may lack the first or the last. From 0, or from 2, there is only one
        # reading.
        if steps - stride - _LOST_AT_THE_END * (numbers[0] == 0) <= numbers[-1] < steps and numbers[0] != 1:
            return np.asarray(numbers, float)
    raise _ContradictionError(
        f"has {len(numbers)} pictures for {steps} rows, numbered from {numbers[0]} to {numbers[-1]}, and nothing tells "
        "which belong to which. Give a picture for each row, or name each file by its time."
    )


def _among(pictures: Array, rows: Array, period: float) -> Array:
    """Each picture's place among the rows, in rows."""
    far = 1e7
    ends = np.r_[rows[0] - far * period, rows, rows[-1] + far * period]
    return np.interp(pictures, ends, np.r_[-far, np.arange(len(rows)), len(rows) - 1 + far]).round(4)
