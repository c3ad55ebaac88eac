"""What every container hands back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

LOOSE = -1  # the block of a message that can be read straight from the file


@dataclass(frozen=True)
class Channel:
    """Messages on one topic, of one type."""

    topic: str
    type: str
    encoding: str  # ros1, cdr, ...
    schema_encoding: str  # ros1msg, ros2msg, ros2idl, ...
    schema: bytes


class Place(NamedTuple):
    """Where a message lies, so that it can be fetched again without a search."""

    file: int
    block: int  # the position of its compressed chunk, or LOOSE
    offset: int  # within that chunk, or else within the file
    size: int


class Message(NamedTuple):
    channel: Channel
    log_ns: int
    data: memoryview
    place: Place


class Loss(NamedTuple):
    """A stretch of log time in which messages are missing, though later ones could be read."""

    start_ns: int
    end_ns: int
    topics: frozenset[str] | None  # those that lost messages, as `same_topic` gives them; None if unknown


class Damage(Exception):
    """The file cannot be read past this point."""


Wanted = Callable[[Channel], bool]


class Container(Protocol):
    """One open file. `channels` and `metadata` fill as `messages` is read."""

    channels: dict[int, Channel]
    metadata: list[tuple[str, dict[str, str]]]

    def was_closed(self) -> bool:
        """Whether the recorder finished this file, and all of it is here."""

    def messages(self, wanted: Wanted) -> Iterator[Message]:
        """The wanted messages in file order. Raises Damage after the last whole one."""

    def block(self, position: int) -> memoryview:
        """The unpacked content of the chunk at this position."""


def same_topic(topic: str) -> str:
    """ROS 1 records `joint_states` or `/joint_states`, as it was typed; they are one topic."""
    return "/" + topic.lstrip("/")
