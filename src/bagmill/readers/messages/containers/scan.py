"""One pass over a recording: what is asked of its containers, and what they find besides messages."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from bagmill.errors import CaptureError
from bagmill.readers.batch import Batch
from bagmill.readers.limits import MAX_CHANNELS
from bagmill.readers.message import Channel, ChannelFilter, LogRange, Loss, MessageLocation
from bagmill.readers.messages.decoders.definitions import with_supplied

_MOST_LINES = 20


class Scan:
    def __init__(self, wanted: ChannelFilter, definitions: Mapping[str, str] | None = None) -> None:
        self._wanted, self._definitions = wanted, definitions or {}
        self._admitted: dict[Channel, int | None] = {}
        self._in_gap = False
        self.part = ""  # the file being read, where there are several
        self.channels: list[Channel] = []
        self.metadata: list[tuple[str, dict[str, str]]] = []
        self.damage: list[str] = []
        self.losses: list[Loss] = []
        self.log_range: LogRange | None = None

    def admit(self, recorded: Channel) -> int | None:
        """The index in `channels` that stands for this channel in every part, or None if it is not wanted."""
        if recorded not in self._admitted:
            if len(self.channels) == MAX_CHANNELS:
                raise CaptureError(f"it has more than the limit of {MAX_CHANNELS:,} channels. Record fewer topics.")
            channel = with_supplied(recorded, self._definitions)
            self.channels.append(channel)
            self._admitted[recorded] = len(self.channels) - 1 if self._wanted(channel) else None
        return self._admitted[recorded]

    def saw(self, seen: LogRange | None) -> None:
        """Note the log times of whole messages, wanted or not."""
        if seen is None:
            return
        first, last = seen.first_ns, seen.last_ns
        before = self.log_range or LogRange(first, first, 0)
        if self._in_gap:
            self.losses.append(Loss(min(before.last_ns, first), max(before.last_ns, first), None))
            self._in_gap = False
        self.log_range = LogRange(
            min(before.first_ns, first), max(before.last_ns, last), before.messages + seen.messages
        )

    def note(self, damage: str) -> None:
        """Note damage that took no message."""
        if len(self.damage) < _MOST_LINES:
            self.damage.append(f"{self.part}: {damage}" if self.part else damage)
        elif len(self.damage) == _MOST_LINES:
            self.damage.append("there is more damage")

    def lose(self, damage: str, loss: Loss | None = None) -> None:
        """Note damage that took messages. Unless their times are known, the loss lasts until the next whole message."""
        self.note(damage)
        if loss and 0 <= loss.start_ns <= loss.end_ns < 1 << 63:
            self.losses.append(loss)
        else:
            self._in_gap = True

    @property
    def is_cut(self) -> bool:
        return self._in_gap or any(not self.log_range or loss.end_ns > self.log_range.last_ns for loss in self.losses)


class Container(Protocol):
    """One open file."""

    def was_closed(self) -> bool:
        """Whether the recorder finished this file, and all of it is here."""

    def log_range(self) -> LogRange | None:
        """The log times that the file's index gives, if it has one."""

    def topics(self) -> list[str]:
        """The topics that the file's index lists, if it has one."""

    def batches(self, scan: Scan) -> Iterator[Batch]:
        """The wanted messages that are whole, in file order."""

    def fetch(self, place: MessageLocation) -> memoryview:
        """The data of a message that `batches` gave."""
