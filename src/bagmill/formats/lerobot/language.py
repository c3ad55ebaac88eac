"""Converts between text annotations and lerobot's columns `language_persistent` and `language_events`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from bagmill.model.annotations import from_runs, run_starts
from bagmill.model.episode import Array
from bagmill.model.language import EVENTS, PERSISTENT, Row, Style, as_listed, listed_rows, row_of

_TEXT_FIELDS = (pa.field("role", pa.string(), nullable=False), ("content", pa.string()), ("style", pa.string()))
_TIMESTAMP = pa.field("timestamp", pa.float32(), nullable=False)
# Each step repeats the episode's rows. Past this many bytes for one style, it has only the rows around it.
_MOST_BYTES, _ROW_BYTES = 64 << 20, 64
# lerobot draws among all of a step's rows of this style, whatever their timestamps.
_TIMELESS = "task_aug"


def language_columns(texts: Mapping[Style, Array], timestamps: Array, camera: str | None) -> dict[str, pa.Array]:
    """Both columns of one episode. `camera` is the key for the rows that need a camera and name none."""
    columns = {}
    for column, place in ((PERSISTENT, _persistent), (EVENTS, _events)):
        rows, ranges = list[Row](), list[Array]()
        for style in (style for style in texts if style.column == column):
            its_rows, its_ranges = place(style, texts[style], timestamps)
            ranges.append(its_ranges + len(rows))
            defaults = {"style": style.name, "camera": camera if style.needs_camera else None}
            rows += [defaults | row for row in its_rows]
        columns[column] = _lists(rows, ranges, len(timestamps), column)
    return columns


def _persistent(style: Style, texts: Array, timestamps: Array) -> tuple[list[Row], Array]:
    """A style's rows, and the range of them that each step holds."""
    starts = run_starts(texts)
    runs = [style.rows(text) for text in texts[starts].tolist()]
    rows = [row | {"timestamp": float(timestamps[step])} for step, run in zip(starts, runs, strict=True) for row in run]
    before = np.cumsum([0, *map(len, runs)])
    run = from_runs(np.arange(len(runs)), starts, len(texts))
    run_bytes = (len(as_listed(rows)) + _ROW_BYTES * len(rows)) / len(runs)
    reach = 0 if style.name == _TIMELESS else max(2, int(_MOST_BYTES / (2 * len(texts) * run_bytes)))
    # No row can end another, so a step without a text goes without the rows that lerobot would hold to be in force.
    first = np.where(texts == "", run, np.maximum(run - reach, 0))
    return rows, np.column_stack([before[first], before[np.minimum(run + reach + 1, len(runs))]])


def _events(style: Style, texts: Array, _: Array) -> tuple[list[Row], Array]:
    """A plain text is one event, at the step where it begins. Rows listed as JSON are at each step that has them."""
    rows, counts = list[Row](), np.zeros(len(texts), np.int64)
    for start, end in pairwise([*run_starts(texts).tolist(), len(texts)]):
        its_rows, steps = style.rows(text := str(texts[start])), end - start if listed_rows(text) else 1
        rows += its_rows * steps
        counts[start : start + steps] = len(its_rows)
    return rows, np.column_stack([counts.cumsum() - counts, counts.cumsum()])


def _lists(rows: list[Row], ranges: list[Array], steps: int, column: str) -> pa.Array:
    """For each step, the rows in its range of each style, in order of time."""
    bounds = np.stack(ranges, axis=1) if ranges else np.zeros((steps, 1, 2), np.int64)
    counts = bounds[..., 1] - bounds[..., 0]
    ends = counts.cumsum()
    taken = np.arange(ends[-1]) + np.repeat(bounds[..., 1].ravel() - ends, counts.ravel())
    times = np.array([row.get("timestamp", 0.0) for row in rows])
    taken = taken[np.lexsort((times[taken], np.repeat(np.arange(steps), counts.sum(axis=1))))]
    for row in (row for row in rows if "tool_calls" in row and isinstance(row["tool_calls"], list)):
        row["tool_calls"] = [json.dumps(call) for call in row["tool_calls"]]
    structs = pa.array(rows, _row_type(column, pa.string())).cast(_row_type(column, pa.json_()))
    return pa.ListArray.from_arrays(
        pa.array(np.append(0, counts.sum(axis=1).cumsum()), pa.int32()), structs.take(taken)
    )


def _row_type(column: str, call: pa.DataType) -> pa.DataType:
    time = [_TIMESTAMP] if column == PERSISTENT else []
    return pa.struct([*_TEXT_FIELDS, *time, ("camera", pa.string()), ("tool_calls", pa.list_(call))])


def language_texts(column: str, lists: pa.Array, timestamps: Array) -> dict[str, Array]:
    """By annotation, each step's text in one episode's part of a column, as lerobot's resolvers find it."""
    texts: dict[str, Array] = defaultdict(lambda: np.full(len(lists), "", object))
    timestamps = timestamps.astype(np.float32)  # as lerobot loads them, whatever the file holds
    for start, end in pairwise([0, *_changes(lists, 0, len(lists)), len(lists)]) if len(lists) else ():
        by_style = defaultdict(list)
        for fields in filter(None, lists[start].as_py() or ()):
            by_style[fields.get("style")].append(fields)
        for name, rows in by_style.items():
            style = Style.of_rows(name, column)
            steps = texts[style.annotation]
            if column == EVENTS:
                steps[start:end] = _event_texts(style, _said(rows), steps[start - 1] if start else "", end - start)
            else:
                steps[start:end] = _in_force(style, rows, timestamps[start:end])
    return dict(texts)


def _changes(lists: pa.Array, start: int, end: int) -> Iterator[int]:
    """The steps whose rows differ from those of the step before. Most episodes have none, which Arrow sees at once."""
    if end - start < 2 or lists[start : end - 1].equals(lists[start + 1 : end]):
        return
    if end - start == 2:
        yield start + 1
    else:
        yield from _changes(lists, start, (middle := (start + end) // 2) + 1)
        yield from _changes(lists, middle, end)


def _event_texts(style: Style, rows: list[Row], before: str, steps: int) -> list[str]:
    """An event that repeats the one before is listed as JSON, so that it is written as an event again."""
    text, again = style.text(rows), as_listed(rows) if rows else ""
    return [again if text == before else text, *[again] * (steps - 1)]


def _in_force(style: Style, rows: list[dict[str, Any]], timestamps: Array) -> Array:
    by_time = defaultdict(list)
    for fields in rows:
        by_time[np.float32(-np.inf if style.name == _TIMELESS else fields.get("timestamp") or 0)].append(fields)
    times = sorted(by_time)
    texts = np.array(["", *(style.text(_said(by_time[time])) for time in times)], object)
    return texts[np.searchsorted(times, timestamps, side="right")]


def _said(rows: list[dict[str, Any]]) -> list[Row]:
    """The rows that say something."""
    said = []
    for fields in rows:
        calls = list(map(_call, fields.get("tool_calls") or ()))
        if calls or fields.get("content"):
            said.append(row_of(fields | {"role": fields.get("role") or "assistant", "tool_calls": calls}))
    return said


def _call(stored: Any) -> Any:
    """A tool call is JSON text, or a struct where lerobot's annotator wrote it."""
    with suppress(ValueError):
        return json.loads(stored) if isinstance(stored, str) else stored
    return stored
