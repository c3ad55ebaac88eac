"""Knows an episode by what it holds, since the files that hold it change as its set grows."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from bagmill.captures.arrays.episode_file import EpisodeFile
from bagmill.captures.arrays.simulator import simulator_of
from bagmill.errors import CaptureError
from bagmill.heartbeat import beat

# LeRobot's tools renumber these when they delete or merge episodes.
_POSITIONS = ("/index", "/episode_index", "/task_index")
_YEAR_2000_NS = 946_684_800 * 10**9


class Identity(NamedTuple):
    whole: str  # of its numbers, pictures, labels, rate and simulator
    numbers: str
    cameras: int
    start_ns: int | None  # if its rows are dated


def identity_of(paths: Sequence[Path], *, pictures: bool) -> Identity | None:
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
    dated = start_ns if _YEAR_2000_NS < start_ns < 2**63 else None
    return Identity(whole.hexdigest(), numbers.hexdigest(), cameras, dated)
