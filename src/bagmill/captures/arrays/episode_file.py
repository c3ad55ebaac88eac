"""An episode's arrays, open as messages."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path

import numpy as np

from bagmill.captures.arrays.contents import Column, Contents, Frames, UnfinishedError, translated
from bagmill.captures.arrays.decoding import ENCODING, STAMP, VideoRow
from bagmill.captures.arrays.excerpt import described
from bagmill.captures.messages import LOOSE, Channel, Message, Place, Stepping, Wanted, same_topic
from bagmill.errors import CaptureError
from bagmill.units import SECOND

_ASSUMED_FPS = 30.0
_LAYOUTS = ("lerobot", "rlds", "hdf5", "tables")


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
        assert excerpt.layout in _LAYOUTS
        # Each loads a large library, and a project of bags needs none of them.
        reader = import_module(f"bagmill.captures.arrays.{excerpt.layout}")
        with translated(self._title):
            contents: Contents = reader.read_episode(self._files.folder, excerpt, self._stack)
        if contents.steps == 0:
            raise UnfinishedError("it has no rows. Remove it, or copy it again.")
        return contents

    @cached_property
    def _topics(self) -> list[tuple[Channel, Column | Frames]]:
        return [(_channel(name, each), each) for name, each in sorted(self.contents.topics.items())]

    @property
    def channels(self) -> list[Channel]:
        return [channel for channel, _ in self._topics]

    @property
    def stepping(self) -> Stepping | None:
        found = self.contents
        if found.steps is None:
            return None
        rows = {channel.topic: _count(each) for channel, each in self._topics}
        dtypes = {channel.topic: each.values.dtype.name for channel, each in self._topics if isinstance(each, Column)}
        return Stepping(found.steps, found.fps, found.fps_is_measured, rows, dtypes)

    def was_closed(self) -> bool:
        from bagmill.captures.arrays.table_files import ends_whole

        try:
            sheets = (path for path in self._files if path.suffix.lower() == ".csv")
            return self._files.excerpt.is_whole and all(map(ends_whole, sheets)) and bool(self.contents)
        except CaptureError as error:
            # What is wrong with a file that could be read will not mend by waiting.
            return error.__cause__ is None and not isinstance(error, UnfinishedError)

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        period_ns = SECOND / (self.contents.fps or self._assumed_fps)
        for number, (channel, topic) in enumerate(self._topics):
            if wanted(channel):
                with translated(self._title):
                    for row in range(_count(topic)):
                        log_ns = round(row * period_ns) if topic.times_ns is None else int(topic.times_ns[row])
                        data = _data(topic, row)
                        yield Message(channel, log_ns, memoryview(data), Place(number, LOOSE, row, len(data)))

    def fetch(self, place: Place) -> memoryview:
        with translated(self._title):
            data = _data(self._topics[place.file][1], place.offset)
        if isinstance(data, VideoRow):
            data.frame = data.decode_frame()  # now, since a picture may outlive its file's handle
        return memoryview(data)


def _count(topic: Column | Frames) -> int:
    return topic.count if isinstance(topic, Frames) else len(topic.values)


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
