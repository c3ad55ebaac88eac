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
    for name, each in table.items():
        if (found := TIME.fullmatch(name)) and isinstance(each, ArrayColumn) and each.values.dtype.kind in "fiuM":
            times = nanoseconds(file, each.values.ravel(), found[1] or "", fps)
            others = {key: other for key, other in table.items() if key != name}
            if times is None:
                return with_times(file, others, fps)
            return {key: replace(it, times_ns=times) if it.count == len(times) else it for key, it in others.items()}
    return {
        key: each for key, each in table.items() if isinstance(each, PictureColumn) or each.values.dtype.kind != "M"
    }


def find_steps(contents: Contents) -> None:
    """It is in steps if all its arrays have one row for each, and any times that they have are the same."""
    columns = {name: each for name, each in contents.topics.items() if isinstance(each, ArrayColumn)}
    pictures = {name: each for name, each in contents.topics.items() if isinstance(each, PictureColumn)}
    if not columns:
        why = next((f"{name} {why}" for name, why in contents.unread.items()), "give each a header and a row a sample.")
        raise CaptureError(f"its tables hold no numbers: {why}")
    clocks = [each.times_ns for each in columns.values() if each.times_ns is not None]
    if not clocks:
        actions = [each.count for name, each in columns.items() if "action" in name.lower()]
        contents.steps = (
            actions[0] if actions else Counter(each.count for each in columns.values()).most_common(1)[0][0]
        )
        videos = (each.shown_s for each in pictures.values() if each.shown_s is not None and each.count > 1)
        rates = (round(measured_rate(np.diff(each) * SECOND), 3) for each in videos)
        contents.fps = contents.fps or next(rates, None)
        return
    times = max(clocks, key=len)
    steps = np.diff(times)
    period_ns = float(np.median(steps)) if len(steps) else 0
    is_shared = all(np.array_equal(each, times) for each in clocks)
    if is_shared and all(_goes_with_rows(each, times, period_ns) for each in pictures.values()):
        contents.steps = len(times)
        if (steps < 0).any():
            raise CaptureError(f"its time goes back after row {np.argmax(steps < 0) + 1}. Sort it, or split it there.")
        if steps.any() and not contents.fps:
            contents.fps, contents.fps_is_measured = measured_rate(steps), True
        return
    for name, each in list(contents.topics.items()):
        if each.times_ns is not None:
            continue
        if each.count == len(times):
            contents.topics[name] = replace(each, times_ns=times)
        elif isinstance(each, PictureColumn) and each.shown_s is not None:
            each = check_length(each, (times[-1] - times[0]) / SECOND, period_ns / SECOND)
            assert each.shown_s is not None
            elapsed_ns = ((each.shown_s - each.shown_s[:1]) * SECOND).astype(int)
            contents.topics[name] = replace(each, times_ns=times[0] + elapsed_ns)
        elif isinstance(each, PictureColumn):
            raise UnfinishedError(
                f"it has {each.count} pictures of {name} for {len(times)} rows, and nothing tells their times. "
                "Give a picture for each row, or name each file by its time."
            )
        else:
            del contents.topics[name]


def _goes_with_rows(pictures: PictureColumn, times: Array, period_ns: float) -> bool:
    """Whether it was saved by the loop that wrote the rows, and not at a pace of its own."""
    extra = pictures.count - len(times)
    if pictures.shown_s is not None:
        return -2 <= extra <= 1  # an encoder often loses the last frame or two
    if pictures.numbers is not None or not 0 <= extra <= 1:
        return pictures.numbers is not None
    # Rows that count from their own start cannot be compared with a date.
    is_comparable = pictures.times_ns is not None and times[0] >= CALENDAR_NS
    return not is_comparable or bool(abs(np.asarray(pictures.times_ns)[: len(times)] - times).max() < period_ns)
