"""An episode of a set, open as named arrays with the times of their rows."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.labels import as_text
from bagmill.model.units import SECOND
from bagmill.readers.datasets.annotation_columns import add_annotations
from bagmill.readers.datasets.contents import Array, ArrayColumn, Contents, PictureColumn, UnfinishedError, translated
from bagmill.readers.datasets.episode_ref import ReaderInput, described
from bagmill.readers.datasets.picture_rows import with_rows
from bagmill.readers.datasets.registry import reader_of
from bagmill.readers.datasets.row_times import RowTimes, row_times, sample_times
from bagmill.readers.datasets.topics import ArrayTopic
from bagmill.readers.files import AnyFile, file_state
from bagmill.readers.names import same_topic
from bagmill.readers.stepping import Stepping

_ASSUMED_FPS = 30.0
_EXPORTED_TIMES = ("time_ns", "source.time_ns")  # where a set that bagmill exported has its times
_ONE_EMPTY_ROW = ArrayColumn(np.array([""], object))


class EpisodeArrays:
    """Use as a context manager. Nothing is read until it is asked for."""

    def __init__(self, paths: ReaderInput, fps: float | None = None) -> None:
        """`fps` gives times to rows that have none, in a file that states no rate."""
        self._files, self._stack = described(paths), ExitStack()
        self._title = next(iter(self._files.ref.files), "it")
        self._assumed_fps = fps or _ASSUMED_FPS
        self._row_times = RowTimes(None)  # known once `contents` is

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def contents(self) -> Contents:
        ref = self._files.ref
        if ref.problem:
            raise CaptureError(ref.problem)
        reader = reader_of(ref.layout, self._files.plugin)
        with translated(self._title, (self._files.folder / name for name in ref.files[:1])):
            contents = reader.read_episode(self._files.folder, ref, self._stack)
        if contents.steps == 0:
            raise UnfinishedError("it has no rows. Remove it, or copy it again.")
        if contents.steps:
            stamps = _step_stamps(contents)
            self._row_times = row_times(contents, stamps)
            for name, column in contents.topics.items():
                if isinstance(column, PictureColumn):
                    column = with_rows(column, contents.steps, self._row_times)
                contents.topics[name] = _stamped(_without_repeat(column, contents), stamps, contents.fps)
            add_annotations(contents, ref.layout)
        return contents

    @cached_property
    def topics(self) -> list[ArrayTopic]:
        """Stored streams name a topic by its place in this list, so the order must stay."""
        readable = [(name, column, None) for name, column in sorted(self.contents.topics.items())]
        unread = [(name, _ONE_EMPTY_ROW, why) for name, why in sorted(self.contents.unread.items())]
        period_ns = SECOND / (self._row_times.fps or self._assumed_fps)
        return [
            ArrayTopic(same_topic(name), number, column, why, self._row_times.elapsed_ns, period_ns, self._title)
            for number, (name, column, why) in enumerate([*readable, *unread])
        ]

    @property
    def metadata(self) -> dict[str, str]:
        return self.contents.set_labels | {name: as_text(value) for name, value in self.contents.labels.items()}

    @property
    def stepping(self) -> Stepping | None:
        """None if the arrays have times of their own, and must be aligned like a bag."""
        if self.contents.steps is None:
            return None
        columns = {topic.name: topic.column for topic in self.topics}
        pictures = {name: column for name, column in columns.items() if isinstance(column, PictureColumn)}
        steps = self.contents.steps
        whole = (topic.log_ns[:steps] for topic in self.topics if not topic.has_pictures and len(topic.log_ns) >= steps)
        return Stepping(
            self.contents.steps,
            self._row_times.fps,
            self._row_times.is_measured,
            self._row_times.elapsed_ns,
            {name: column.count for name, column in columns.items()},
            {name: column.values.dtype.name for name, column in columns.items() if isinstance(column, ArrayColumn)},
            {name: column.rows for name, column in pictures.items() if column.rows is not None},
            {name: column.assumed_channels for name, column in pictures.items() if column.assumed_channels},
            self.contents.parts,
            self.contents.annotations,
            frozenset(map(same_topic, self.contents.annotation_topics)),
            next(whole, np.empty(0, np.int64)),
        )

    def was_closed(self) -> bool:
        try:
            sheets = (path for path in self._files.paths if path.suffix.lower() == ".csv")
            if not (self._files.ref.is_whole and all(map(_ends_whole, sheets))):
                return False
            # Picture files that do not match the rows may still be arriving.
            return all(
                column.numbers is None or (not column.problem and column.rows is None)
                for column in self.contents.topics.values()
                if isinstance(column, PictureColumn)
            )
        except CaptureError as error:
            # What is wrong with a file that could be read will not mend by waiting.
            return error.__cause__ is None and not isinstance(error, UnfinishedError)

    def log_times(self) -> Iterator[int]:
        """The times of the rows of all topics but pictures."""
        return (time_ns for topic in self.topics if not topic.has_pictures for time_ns in topic.log_ns.tolist())


def _ends_whole(path: AnyFile) -> bool:
    """A CSV file has no mark at its end, but one that is being copied seldom stops between lines."""
    with path.open("rb") as file:
        file.seek(max(0, file_state(path).size - 2))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _step_stamps(contents: Contents) -> Array | None:
    """The time of each step, from a table's time column or from a set that bagmill exported."""
    columns = {name: column for name, column in contents.topics.items() if isinstance(column, ArrayColumn)}
    exported = (column.values.ravel() for name, column in columns.items() if name in _EXPORTED_TIMES)
    clocks = *exported, *(column.times_ns for column in columns.values() if column.times_ns is not None)
    return next((times for times in clocks if times.dtype == np.int64 and len(times) == contents.steps), None)


def _without_repeat(column: ArrayColumn | PictureColumn, contents: Contents) -> ArrayColumn | PictureColumn:
    """Drop a final observation that only repeats the last row."""
    if not contents.final_is_repeated or column.count - 1 != contents.steps:
        return column
    if isinstance(column, PictureColumn):
        return replace(column, count=column.count - 1)
    return replace(column, values=column.values[:-1])


def _stamped(
    column: ArrayColumn | PictureColumn, stamps: Array | None, fps: float | None
) -> ArrayColumn | PictureColumn:
    """Give the steps' times to a column that has no times of its own."""
    if stamps is None or column.times_ns is not None:
        return column
    return replace(column, times_ns=sample_times(column, stamps, round(SECOND / (fps or _ASSUMED_FPS))))
