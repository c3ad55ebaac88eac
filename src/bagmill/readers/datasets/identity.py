"""Identifies an episode by what it holds, since the files that hold it change as its set grows."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.model.annotations import INSTRUCTION, run_starts
from bagmill.model.labels import date_among
from bagmill.model.language import Style
from bagmill.readers.datasets.contents import ArrayColumn
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput, described
from bagmill.readers.datasets.simulator import simulator_of
from bagmill.readers.datasets.topics import ArrayTopic
from bagmill.spool import blocks

# LeRobot's tools renumber these when they delete or merge episodes.
_POSITIONS = ("/index", "/episode_index", "/task_index")


class Identity(NamedTuple):
    whole: str  # the hash of its numbers, pictures, labels, rate and simulator
    numbers: str
    cameras: int
    start_ns: int | None  # of its first row; zero if its rows have no times
    recorded_at: Any  # its own label of that name


def identity_of(paths: ReaderInput, *, pictures: bool) -> Identity | None:
    """None if the episode cannot be read. Archived episodes are known by these hashes, so their inputs must stay."""
    whole, numbers = hashlib.sha256(), hashlib.sha256()
    try:
        with EpisodeArrays(paths) as episode:
            topics = [topic for topic in episode.topics if (pictures or not topic.has_pictures) and len(topic.log_ns)]
            for topic in topics:
                whole.update(repr(topic.description).encode())
                for content in _stamped_rows(topic):
                    beat()
                    whole.update(content)
                    if not topic.has_pictures and topic.name not in _POSITIONS:
                        numbers.update(content)
            # These may come from lists and nested columns, which are no topics.
            for name, texts in episode.contents.annotations.items():
                is_listed = name in (ref := described(paths).ref).where.get("subtasks", ())
                if ref.layout == "lerobot" and (is_listed or name == INSTRUCTION or Style.of_annotation(name)):
                    starts = run_starts(texts)
                    whole.update(json.dumps([name, starts.tolist(), texts[starts].tolist()]).encode())
            labels, fps = episode.contents.known_by or (episode.contents.labels, episode.contents.fps)
            whole.update(json.dumps([labels, fps, simulator_of(paths)], default=str).encode())
    except CaptureError:
        return None
    cameras = sum(topic.has_pictures for topic in episode.topics)
    start_ns = min((int(topic.log_ns[0]) for topic in topics), default=None)
    return Identity(whole.hexdigest(), numbers.hexdigest(), cameras, start_ns, date_among(labels))


def _stamped_rows(topic: ArrayTopic) -> Iterator[bytes]:
    """The bytes of all rows in turn, each after its own time if it has one."""
    if topic.numbers is None and isinstance(topic.column, ArrayColumn) and topic.column.times_ns is None:
        texts = topic.column.values[: len(topic.log_ns)]
        yield from ("".join(map(str, block)).encode(errors="replace") for _, block in blocks(texts))
        return
    if topic.numbers is None:
        yield from (topic.stamp_bytes(row) + topic.content(row) for row in range(len(topic.log_ns)))
        return
    for first, block in blocks(topic.numbers):
        parts = [block] if topic.column.times_ns is None else [topic.stamp_ns[first : first + len(block), None], block]
        yield np.hstack([np.ascontiguousarray(part).view(np.uint8) for part in parts]).tobytes()
