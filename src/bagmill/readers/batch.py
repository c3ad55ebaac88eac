"""Messages that lie in one buffer. An hour at 1 kHz has millions, so none becomes an object until it is asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bagmill.readers.message import Channel, Message, MessageLocation

COLUMNS = 5


@dataclass(frozen=True)
class Batch:
    content: memoryview
    channels: Sequence[Channel]
    # For each message in turn: its channel's index, its log time, its start and size here, and its location's offset.
    table: Sequence[int]
    file: int
    block: int

    def __len__(self) -> int:
        return len(self.table) // COLUMNS

    def __iter__(self) -> Iterator[Message]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> Message:
        channel, log_ns, start, size, offset = self.table[row * COLUMNS : (row + 1) * COLUMNS]
        place = MessageLocation(self.file, self.block, offset, size)
        return Message(self.channels[channel], log_ns, self.content[start : start + size], place)
