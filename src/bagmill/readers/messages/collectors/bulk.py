"""Reads a channel's numbers many messages at a time, for the shapes of message that it has already shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.readers.batch import Batch
from bagmill.readers.fields import stamp_of
from bagmill.readers.message import Message
from bagmill.readers.messages.collectors.numbers import STAMP, NumberCollector
from bagmill.readers.messages.decoders.field_offsets import FieldOffsets
from bagmill.readers.messages.decoders.ros_decoding import RosDecoder
from bagmill.readers.signal import TrackBuilder

LEAST_BATCH = 16  # fewer messages are quicker one by one

_LEAST_SEEN = 20
_MOST_SHAPES = 16
_LONGEST = 16 << 10


@dataclass(frozen=True)
class _MessageForm:
    offsets: FieldOffsets
    stamp: list[int]  # where its seconds and nanoseconds lie, if it has them
    targets: list[tuple[TrackBuilder, list[int]]]

    def read(self, messages: Array, order: Times, log_ns: Times) -> None:
        stamp_ns = np.zeros(len(messages), np.int64)
        if self.stamp:
            seconds, nanoseconds = self.offsets.read(messages, self.stamp, np.dtype(np.int64)).T
            stamp_ns = seconds * SECOND + nanoseconds
        times = np.column_stack([order, log_ns, stamp_ns])
        for rows, positions in self.targets:
            rows.add_many(times, self.offsets.read(messages, positions, rows.dtype))


class BulkReader:
    """Reads messages of known shapes from their bytes.

    Any other message is left to the decoder, which settles every doubt.
    """

    def __init__(self, decoder: RosDecoder, collectors: Sequence[NumberCollector]) -> None:
        self._decoder, self._collectors = decoder, collectors
        self._shapes: list[_MessageForm] = []
        self._seen = self._tried = 0

    def take(self, batch: Batch, table: Times, rows: Times, first_order: int) -> Times:
        """Read what it can of these rows of the batch's table, and return the other rows."""
        for shape in self._shapes:
            size = shape.offsets.size
            [sized] = np.nonzero(table[rows, 3] == size)
            if len(sized):
                from_each_byte = np.ndarray((len(batch.content) - size + 1, size), np.uint8, batch.content, 0, (1, 1))
                messages = from_each_byte[table[rows[sized], 2]]
                fits = shape.offsets.fits(messages)
                taken = rows[sized[fits]]
                shape.read(messages if fits.all() else messages[fits], first_order + taken, table[taken, 1])
                rows = np.delete(rows, sized[fits])
        return rows

    def learn(self, message: Message, decoded: Any) -> None:
        """Learn the shape of a message that the collectors have just been given."""
        self._seen += 1
        if self._seen < _LEAST_SEEN * (1 + self._tried) ** 2 or self._tried == 4 * _MOST_SHAPES:
            return
        self._tried += 1
        data = np.frombuffer(message.data, np.uint8)[None]
        known = any(earlier.offsets.size == data.size and earlier.offsets.fits(data)[0] for earlier in self._shapes)
        if not known and len(self._shapes) < _MOST_SHAPES and data.size <= _LONGEST:
            shape = self._shape(message, decoded, data)
            self._shapes += [shape] if shape else []

    def _shape(self, message: Message, decoded: Any, data: Array) -> _MessageForm | None:
        offsets = self._decoder.offsets(message.data)
        if offsets is None:
            return None
        stamp = list(divmod(traced, SECOND)) if (traced := stamp_of(offsets.positions)) else []
        # Wider fields could overflow, which `stamp_of` guards against.
        if any(
            position not in offsets.dtypes or offsets.dtypes[position].str[1:] not in ("i4", "u4") for position in stamp
        ):
            return None
        targets = []
        for collector in self._collectors:
            destinations = collector.destination(message.channel.topic, decoded, offsets.positions)
            if destinations is None:
                return None
            for rows, positions, values in destinations:
                # Among other integers, a uint64 makes floats of them all, but only while it is large. No stamp is.
                if collector.name != STAMP and any(offsets.dtypes[position].str[1:] == "u8" for position in positions):
                    return None
                if offsets.read(data, positions, rows.dtype).tobytes() != values.astype(rows.dtype).tobytes():
                    return None
                targets.append((rows, positions))
        return _MessageForm(offsets, stamp, targets)
