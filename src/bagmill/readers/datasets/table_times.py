"""Gives the columns of tables their times, and tells whether their rows are steps."""

from collections import Counter
from dataclasses import replace

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.units import CALENDAR_NS, SECOND
from bagmill.readers.datasets.contents import (
    Array,
    ArrayColumn,
    Contents,
    PictureColumn,
    Table,
    UnfinishedError,
)
from bagmill.readers.datasets.picture_rows import check_length
from bagmill.readers.datasets.row_times import TIME, measured_rate, nanoseconds


def with_times(file: str, table: Table, fps: float | None) -> Table:
    """The table without its time column, whose times go to each other column of the same length."""
    for name, column in table.items():
        if (match := TIME.fullmatch(name)) and isinstance(column, ArrayColumn) and column.values.dtype.kind in "fiuM":
            times = nanoseconds(file, column.values.ravel(), match[1] or "", fps)
            others = {key: other for key, other in table.items() if key != name}
            if times is None:
                return with_times(file, others, fps)
            return {
                key: replace(other, times_ns=times) if other.count == len(times) else other
                for key, other in others.items()
            }
    return {
        key: kept for key, kept in table.items() if isinstance(kept, PictureColumn) or kept.values.dtype.kind != "M"
    }


def find_steps(contents: Contents) -> None:
    """Set `steps` if all arrays have a row for each step and share their times.

    Otherwise give every array times of its own.
    """
    columns = {name: array for name, array in contents.topics.items() if isinstance(array, ArrayColumn)}
    pictures = {name: frames for name, frames in contents.topics.items() if isinstance(frames, PictureColumn)}
    if not columns:
        why = next((f"{name} {why}" for name, why in contents.unread.items()), "give each a header and a row a sample.")
        raise CaptureError(f"its tables hold no numbers: {why}")
    clocks = [array.times_ns for array in columns.values() if array.times_ns is not None]
    if not clocks:
        actions = [array.count for name, array in columns.items() if "action" in name.lower()]
        contents.steps = (
            actions[0] if actions else Counter(array.count for array in columns.values()).most_common(1)[0][0]
        )
        videos = (frames.shown_s for frames in pictures.values() if frames.shown_s is not None and frames.count > 1)
        rates = (round(measured_rate(np.diff(shown_s) * SECOND), 3) for shown_s in videos)
        contents.fps = contents.fps or next(rates, None)
        return
    times = max(clocks, key=len)
    steps = np.diff(times)
    period_ns = float(np.median(steps)) if len(steps) else 0
    is_shared = all(np.array_equal(clock, times) for clock in clocks)
    if is_shared and all(_goes_with_rows(frames, times, period_ns) for frames in pictures.values()):
        contents.steps = len(times)
        if (steps < 0).any():
            raise CaptureError(f"its time goes back after row {np.argmax(steps < 0) + 1}. Sort it, or split it there.")
        if steps.any() and not contents.fps:
            contents.fps, contents.fps_is_measured = measured_rate(steps), True
        return
    for name, column in list(contents.topics.items()):
        if column.times_ns is not None:
            continue
        if column.count == len(times):
            contents.topics[name] = replace(column, times_ns=times)
        elif isinstance(column, PictureColumn) and column.shown_s is not None:
            column = check_length(column, (times[-1] - times[0]) / SECOND, period_ns / SECOND)
            assert column.shown_s is not None
            elapsed_ns = ((column.shown_s - column.shown_s[:1]) * SECOND).astype(int)
            contents.topics[name] = replace(column, times_ns=times[0] + elapsed_ns)
        elif isinstance(column, PictureColumn):
            raise UnfinishedError(
                f"it has {column.count} pictures of {name} for {len(times)} rows, and nothing tells their times. "
                "Give a picture for each row, or name each file by its time."
            )
        else:
            del contents.topics[name]


def _goes_with_rows(pictures: PictureColumn, times: Array, period_ns: float) -> bool:
    """Whether the pictures were saved by the loop that wrote the rows, and not at a pace of their own."""
    extra = pictures.count - len(times)
    if pictures.shown_s is not None:
        return -2 <= extra <= 1  # an encoder often loses the last frame or two
    if pictures.numbers is not None or not 0 <= extra <= 1:
        return pictures.numbers is not None
    # Rows that count from their own start cannot be compared with a date.
    is_comparable = pictures.times_ns is not None and times[0] >= CALENDAR_NS
    return not is_comparable or bool(abs(np.asarray(pictures.times_ns)[: len(times)] - times).max() < period_ns)
