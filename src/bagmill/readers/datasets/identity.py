"""Knows an episode by what it holds, since the files that hold it change as its set grows."""

import hashlib
import json
from contextlib import closing
from typing import Any, NamedTuple

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.model.labels import date_among
from bagmill.readers.datasets.episode_file import EpisodeFile
from bagmill.readers.datasets.episode_ref import ReaderInput
from bagmill.readers.datasets.simulator import simulator_of

# LeRobot's tools renumber these when they delete or merge episodes.
_POSITIONS = ("/index", "/episode_index", "/task_index")


class Identity(NamedTuple):
    whole: str  # of its numbers, pictures, labels, rate and simulator
    numbers: str
    cameras: int
    start_ns: int | None  # of its first row; zero if its rows have no times
    recorded_at: Any  # its own label of that name


def identity_of(paths: ReaderInput, *, pictures: bool) -> Identity | None:
    """None if it cannot be read."""
    whole, numbers, channel, start_ns = hashlib.sha256(), hashlib.sha256(), None, 2**63
    try:
        with closing(EpisodeFile(paths)) as episode:
            for message in episode.messages(lambda each: pictures or not each.type.endswith("pictures")):
                if message.channel is not channel:
                    channel, start_ns = message.channel, min(start_ns, message.log_ns)
                    whole.update(repr(channel).encode())
                beat()
                whole.update(message.data)
                if not channel.type.endswith("pictures") and channel.topic not in _POSITIONS:
                    numbers.update(message.data)
            facts = episode.contents.labels, episode.contents.fps, simulator_of(paths)
            whole.update(json.dumps(facts, default=str).encode())
            cameras = sum(each.type.endswith("pictures") for each in episode.channels)
    except CaptureError:
        return None
    first_ns = start_ns if start_ns < 2**63 else None
    return Identity(whole.hexdigest(), numbers.hexdigest(), cameras, first_ns, date_among(facts[0]))
