"""What every container hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

LOOSE = -1  # the block of a message that can be read straight from the file


@dataclass(frozen=True)
class Channel:
    """Messages on one topic, of one type."""

    topic: str
    type: str
    encoding: str  # ros1, cdr, ...
    schema_encoding: str  # ros1msg, ros2msg, ros2idl, ...
    schema: bytes


class MessageLocation(NamedTuple):
    """Where a message lies, so that it can be fetched again without a search."""

    file: int
    block: int  # the position of its compressed chunk, or LOOSE
    offset: int  # within that chunk, or else within the file; in SQLite, its row
    size: int


class Message(NamedTuple):
    channel: Channel
    log_ns: int
    data: memoryview
    place: MessageLocation


class Loss(NamedTuple):
    """A stretch of log time in which messages are missing, though later ones could be read."""

    start_ns: int
    end_ns: int
    topics: frozenset[str] | None  # the topics that lost messages, as `same_topic` gives them; None if unknown
    why: str = "the file is damaged"


class LogRange(NamedTuple):
    """The log times of a file's first and last message."""

    first_ns: int
    last_ns: int
    messages: int

    @staticmethod
    def of(times: list[int]) -> "LogRange | None":
        return LogRange(min(times), max(times), len(times)) if times else None


class Damage(Exception):
    """A part of a file cannot be read."""


class MalformedMessageError(Exception):
    """One message does not fit its type."""

    reason = "malformed message"  # the name under which such messages are counted


class UnreadFormError(MalformedMessageError):
    reason = "written as XCDR2 or a CDR parameter list, while bagmill reads only the plain CDR of ROS 2"


ChannelFilter = Callable[[Channel], bool]
