"""An episode's arrays, open as messages."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from bagmill.captures.arrays.contents import Array, Column, Contents, Frames, UnfinishedError, translated
from bagmill.captures.arrays.decoding import ENCODING, STAMP, VideoRow
from bagmill.captures.arrays.excerpt import described
from bagmill.captures.messages import LOOSE, Channel, Message, Place, Stepping, Wanted, same_topic
from bagmill.errors import CaptureError
from bagmill.units import SECOND

_ASSUMED_FPS = 30.0
_NOTHING = Column(np.array([""], object))
_OUR_TIMES = ("time_ns", "source.time_ns")


class EpisodeFile:
    def __init__(self, paths: Sequence[Path], fps: float | None = None) -> None:
        self._files, self._stack = described(paths), ExitStack()
        self._title = next(iter(self._files.excerpt.files), "it")
        self._assumed_fps = fps or _ASSUMED_FPS

    def close(self) -> None:
        self._stack.close()

    @cached_property
    def contents(self) -> Contents:
        excerpt = self._files.excerpt
        if excerpt.problem:
            raise CaptureError(excerpt.problem)
        # Each loads a large library, and a project of bags needs none of them.
        reader = import_module(f"bagmill.captures.arrays.{excerpt.layout}")
        with translated(self._title, (self._files.folder / name for name in excerpt.files[:1])):
            contents: Contents = reader.read_episode(self._files.folder, excerpt, self._stack)
        if contents.steps == 0:
            raise UnfinishedError("it has no rows. Remove it, or copy it again.")
        if contents.steps:
            times = _step_times(contents)
            contents.topics = {name: _finished(each, contents, times) for name, each in contents.topics.items()}
        return contents

    @cached_property
    def _topics(self) -> list[tuple[Channel, Column | Frames]]:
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
        dtypes = {channel.topic: each.values.dtype.name for channel, each in self._topics if isinstance(each, Column)}
        return Stepping(found.steps, found.fps, found.fps_is_measured, rows, dtypes)

    def was_closed(self) -> bool:
        try:
            sheets = (path for path in self._files if path.suffix.lower() == ".csv")
            return self._files.excerpt.is_whole and all(map(_ends_whole, sheets)) and bool(self.contents)
        except CaptureError as error:
            # What is wrong with a file that could be read will not mend by waiting.
            return error.__cause__ is None and not isinstance(error, UnfinishedError)

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        period_ns = SECOND / (self.contents.fps or self._assumed_fps)
        for number, (channel, topic) in enumerate(self._topics):
            if wanted(channel):
                with translated(self._title):
                    for row in range(topic.count):
                        log_ns = round(row * period_ns) if topic.times_ns is None else int(topic.times_ns[row])
                        data = _data(topic, row)
                        yield Message(channel, log_ns, memoryview(data), Place(number, LOOSE, row, len(data)))

    def fetch(self, place: Place) -> memoryview:
        with translated(self._title):
            data = _data(self._topics[place.file][1], place.offset)
        if isinstance(data, VideoRow):
            # Now, since a picture may outlive its file's handle. A broken frame raises again when it is used.
            with suppress(CaptureError):
                data.frame = data.decode_frame()
        return memoryview(data)


def _ends_whole(path: Path) -> bool:
    """A CSV file has no mark at its end, but one that is being copied seldom stops between lines."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2))
        return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))


def _step_times(contents: Contents) -> Array | None:
    """A table's time column, or what a set that bagmill exported tells."""
    columns = {name: each for name, each in contents.topics.items() if isinstance(each, Column)}
    ours = (each.values.ravel() for name, each in columns.items() if name in _OUR_TIMES)
    clocks = *ours, *(each.times_ns for each in columns.values() if each.times_ns is not None)
    return next((each for each in clocks if each.dtype == np.int64 and len(each) == contents.steps), None)


def _finished(topic: Column | Frames, contents: Contents, times: Array | None) -> Column | Frames:
    """Without a final observation that is only a repeat, and on the steps' times if it has none of its own."""
    steps = contents.steps or 0
    if contents.final_is_repeated and topic.count == steps + 1:
        topic = replace(topic, count=steps) if isinstance(topic, Frames) else replace(topic, values=topic.values[:-1])
    if times is None or topic.times_ns is not None:
        return topic
    beyond = np.arange(1, topic.count - steps + 1) * round(SECOND / (contents.fps or _ASSUMED_FPS))
    return replace(topic, times_ns=np.append(times, times[-1] + beyond))


def _channel(name: str, topic: Column | Frames) -> Channel:
    if isinstance(topic, Frames):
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


def _data(topic: Column | Frames, row: int) -> bytes:
    if isinstance(topic, Frames):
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
