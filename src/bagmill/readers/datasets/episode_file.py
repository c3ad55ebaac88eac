"""An episode's arrays, open as messages."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.units import SECOND
from bagmill.readers.datasets.contents import Array, ArrayColumn, Contents, PictureColumn, UnfinishedError, translated
from bagmill.readers.datasets.decoding import ENCODING, STAMP, VideoRow
from bagmill.readers.datasets.episode_ref import ReaderInput, described
from bagmill.readers.datasets.picture_rows import with_rows
from bagmill.readers.datasets.row_times import RowTimes, row_times
from bagmill.readers.files import AnyFile, state_of
from bagmill.readers.messages.message import LOOSE, Channel, Message, MessageLocation, Stepping, Wanted, same_topic

_ASSUMED_FPS = 30.0
_NOTHING = ArrayColumn(np.array([""], object))
_OUR_TIMES = ("time_ns", "source.time_ns")


class EpisodeFile:
    def __init__(self, paths: ReaderInput, fps: float | None = None) -> None:
        self._files, self._stack = described(paths), ExitStack()
        self._title = next(iter(self._files.ref.files), "it")
        self._assumed_fps = fps or _ASSUMED_FPS
        self._row_times = RowTimes(None)  # known once `contents` is

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def contents(self) -> Contents:
        ref = self._files.ref
        if ref.problem:
            raise CaptureError(ref.problem)
        # Each loads a large library, and a project of bags needs none of them.
        reader = import_module(f"bagmill.readers.datasets.{ref.layout}")
        with translated(self._title, (self._files.folder / name for name in ref.files[:1])):
            contents: Contents = reader.read_episode(self._files.folder, ref, self._stack)
        if contents.steps == 0:
            raise UnfinishedError("it has no rows. Remove it, or copy it again.")
        if contents.steps:
            times = _step_times(contents)
            self._row_times = row_times(contents, times)
            for name, each in contents.topics.items():
                placed = with_rows(each, contents.steps, self._row_times) if isinstance(each, PictureColumn) else each
                contents.topics[name] = _finished(placed, contents, times)
        return contents

    @cached_property
    def _topics(self) -> list[tuple[Channel, ArrayColumn | PictureColumn]]:
        found = [(_channel(name, each), each) for name, each in sorted(self.contents.topics.items())]
        # One empty message, so that whoever asks for the topic is told why it cannot be had.
        return found + [
            (
                Channel(
                    same_topic(name), f"{ENCODING}/unread", ENCODING, "json", json.dumps({"problem": why}).encode()
                ),
                _NOTHING,
            )
            for name, why in sorted(self.contents.unread.items())
        ]

    @property
    def channels(self) -> list[Channel]:
        return [channel for channel, _ in self._topics]

    @property
    def stepping(self) -> Stepping | None:
        found = self.contents
        if found.steps is None:
            return None
        rows = {channel.topic: each.count for channel, each in self._topics}
        dtypes = {
            channel.topic: each.values.dtype.name for channel, each in self._topics if isinstance(each, ArrayColumn)
        }
        pictures = {channel.topic: each for channel, each in self._topics if isinstance(each, PictureColumn)}
        places = {topic: each.rows for topic, each in pictures.items() if each.rows is not None}
        assumed = {topic: each.assumed_channels for topic, each in pictures.items() if each.assumed_channels}
        fps, is_measured, elapsed_ns, _ = self._row_times
        return Stepping(found.steps, fps, is_measured, elapsed_ns, rows, dtypes, places, assumed)

    def was_closed(self) -> bool:
        try:
            sheets = (path for path in self._files.paths if path.suffix.lower() == ".csv")
            if not (self._files.ref.is_whole and all(map(_ends_whole, sheets))):
                return False
            # Picture files that do not match the rows may still be arriving.
            pictures = [each for each in self.contents.topics.values() if isinstance(each, PictureColumn)]
            return all(each.numbers is None or ("problem" not in each.form and each.rows is None) for each in pictures)
        except CaptureError as error:
            # What is wrong with a file that could be read will not mend by waiting.
            return error.__cause__ is None and not isinstance(error, UnfinishedError)

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        for number, (channel, topic) in enumerate(self._topics):
            if wanted(channel):
                times = self._elapsed_ns(topic) if topic.times_ns is None else topic.times_ns
                with translated(self._title):
                    for row, log_ns in enumerate(times[: topic.count].tolist()):
                        data = _data(topic, row)
                        yield Message(channel, log_ns, memoryview(data), MessageLocation(number, LOOSE, row, len(data)))

    def _elapsed_ns(self, topic: ArrayColumn | PictureColumn) -> Array:
        elapsed = np.zeros(1, np.int64) if self._row_times.elapsed_ns is None else self._row_times.elapsed_ns
        return _times_of(topic, elapsed, SECOND / (self._row_times.fps or self._assumed_fps))

    def fetch(self, place: MessageLocation) -> memoryview:
        with translated(self._title):
            data = _data(self._topics[place.file][1], place.offset)
        if isinstance(data, VideoRow):
            # Now, since a picture may outlive its file's handle. A broken frame raises again when it is used.
            with suppress(CaptureError):
                data.frame = data.decode_frame()
        return memoryview(data)


def _ends_whole(path: AnyFile) -> bool:
    """A CSV file has no mark at its end, but one that is being copied seldom stops between lines."""
    with path.open("rb") as file:
        file.seek(max(0, state_of(path).size - 2))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _step_times(contents: Contents) -> Array | None:
    """A table's time column, or what a set that bagmill exported tells."""
    columns = {name: each for name, each in contents.topics.items() if isinstance(each, ArrayColumn)}
    ours = (each.values.ravel() for name, each in columns.items() if name in _OUR_TIMES)
    clocks = *ours, *(each.times_ns for each in columns.values() if each.times_ns is not None)
    return next((each for each in clocks if each.dtype == np.int64 and len(each) == contents.steps), None)


def _finished(
    topic: ArrayColumn | PictureColumn, contents: Contents, times: Array | None
) -> ArrayColumn | PictureColumn:
    """Without a final observation that is only a repeat, and on the steps' times if it has none of its own."""
    steps = contents.steps or 0
    if contents.final_is_repeated and topic.count == steps + 1:
        topic = (
            replace(topic, count=steps)
            if isinstance(topic, PictureColumn)
            else replace(topic, values=topic.values[:-1])
        )
    if times is None or topic.times_ns is not None:
        return topic
    return replace(topic, times_ns=_times_of(topic, times, round(SECOND / (contents.fps or _ASSUMED_FPS))))


def _times_of(topic: ArrayColumn | PictureColumn, times: Array, period_ns: float) -> Array:
    """Of each of its samples, given the times of the first rows. Any others follow at this period."""
    rows = topic.rows if isinstance(topic, PictureColumn) and topic.rows is not None else np.arange(topic.count)
    within = np.clip(rows, 0, len(times) - 1)
    before = within.astype(np.int64)
    between = (within - before) * (times[np.minimum(before + 1, len(times) - 1)] - times[before])
    return np.asarray(times[before] + (between + (rows - within) * period_ns).round().astype(np.int64))


def _channel(name: str, topic: ArrayColumn | PictureColumn) -> Channel:
    if isinstance(topic, PictureColumn):
        kind, fields = "pictures", topic.form
    elif topic.values.dtype.kind not in "fiub":
        kind, fields = "text", {"dtype": "text"}
    else:
        size = int(np.prod(topic.values.shape[1:]))
        kind, fields = f"{topic.values.dtype.name}[{size}]", {"dtype": topic.values.dtype.str}
        if topic.names and len(topic.names) == len(set(topic.names)) == size:
            fields["names"] = list(topic.names)
    schema = json.dumps(fields | {"stamped": topic.times_ns is not None}).encode()
    return Channel(same_topic(name), f"{ENCODING}/{kind}", ENCODING, "json", schema)


def _data(topic: ArrayColumn | PictureColumn, row: int) -> bytes:
    if isinstance(topic, PictureColumn):
        data = topic.read(row)
    elif topic.values.dtype.kind in "fiub":
        data = topic.values[row : row + 1].tobytes()
    else:
        data = str(topic.values[row]).encode(errors="replace")
    if topic.times_ns is None:
        return data
    stamped = STAMP.pack(topic.times_ns[row]) + data
    if isinstance(data, VideoRow):
        stamped = VideoRow(stamped)
        stamped.decode_frame = data.decode_frame
    return stamped
