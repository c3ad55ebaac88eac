"""Some messages from all over a topic, close enough together to show a lag."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.episode import Array, Times
from bagmill.model.units import SECOND
from bagmill.readers.batch import Batch
from bagmill.readers.fields import numbers_at, plan_at
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.choice import MalformedMessageError, decoder

_MOST_MESSAGES = 1024
_LONGEST = 8192  # bytes of a message; a plan may have a hundred times as many
_SLOT_NS, _WINDOW_NS = SECOND // 32, 4 * SECOND


@dataclass
class TopicSamples:
    """A topic's first message in each slot of time. A long topic keeps only every n-th window, as all others do."""

    kept: dict[tuple[int, int], tuple[int, Channel, bytes]] = field(default_factory=dict)
    stride: int = 1

    def add(self, batch: Batch, rows: Times, since_ns: Times, sizes: Times) -> None:
        """`since_ns` and `sizes` are for these rows of the batch."""
        channel, slots = batch[rows[0]].channel, since_ns // _SLOT_NS
        # Publishers that share a topic differ in their messages' length.
        lengths = sizes * (channel.encoding in ("cdr", "ros1"))
        is_wanted = sizes <= _LONGEST * (100 if "JointTrajectory" in channel.type else 1)
        is_wanted[1:] &= (slots[1:] != slots[:-1]) | (lengths[1:] != lengths[:-1])
        for place in np.flatnonzero(is_wanted & (since_ns // _WINDOW_NS % self.stride == 0)).tolist():
            key, at_ns = (int(slots[place]), int(lengths[place])), int(since_ns[place])
            if key not in self.kept and at_ns // _WINDOW_NS % self.stride == 0 and len(self.kept) <= _MOST_MESSAGES:
                message = batch[rows[place]]
                self.kept[key] = at_ns, message.channel, bytes(message.data)
                if len(self.kept) > _MOST_MESSAGES:
                    self.stride *= 2
                    self.kept = {at: old for at, old in self.kept.items() if old[0] // _WINDOW_NS % self.stride == 0}

    @cached_property
    def _decoded(self) -> list[tuple[int, object]]:
        messages = []
        for since_ns, channel, data in self.kept.values():
            with suppress(CaptureError, MalformedMessageError):
                messages.append((since_ns, decoder(channel)(memoryview(data))))
        return messages

    def values(self, path: str, names: list[str], size: int) -> tuple[Array, Array]:
        """A field's seconds and rows. A joint that a message lacks keeps its last value, and NaN begins a gap."""
        rows: dict[int, dict[object, float]] = {}
        for since_ns, message in self._decoded:
            with suppress(CaptureError):
                plan = plan_at(message, path)
                for due_ns, numbers in plan[1] if plan else [(0, numbers_at(message, path))]:
                    keys = (names and (numbers.joints or numbers.paths)) or range(len(numbers.values))
                    rows[since_ns + due_ns] = dict(zip(keys, numbers.values.tolist(), strict=False))
        times, table = sorted(rows), np.full((len(rows), size), np.nan)
        with suppress(TypeError, ValueError, OverflowError):  # JSON may hold anything in any message
            table[:] = [[rows[time].get(key, np.nan) for key in names or range(size)] for time in times]
        is_known = abs(table) < 1e25
        last = np.maximum.accumulate(np.where(is_known, np.arange(len(table))[:, None], -1), axis=0)
        first = is_known.argmax(axis=0) if times else 0
        table = np.take_along_axis(np.where(is_known, table, 0), np.where(last < 0, first, last), axis=0)
        if times and table.min() >= 0 and 350 < table.max() <= 360:  # degrees that wrap
            table = np.unwrap(table, period=360, axis=0)
        ends = sorted({(time // _WINDOW_NS + 1) * _WINDOW_NS for time in times}) if self.stride > 1 else []
        places = np.searchsorted(times, ends)
        return (np.insert(np.array(times, float), places, ends) / SECOND, np.insert(table, places, np.nan, axis=0))
