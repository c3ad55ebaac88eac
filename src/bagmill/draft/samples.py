"""Some messages from all over a topic, close enough together to show a lag."""

from contextlib import suppress

import numpy as np

from bagmill.draft.evidence import Timed
from bagmill.errors import CaptureError
from bagmill.model.units import SECOND
from bagmill.readers.fields import numbers_at, plan_at
from bagmill.readers.message import Channel, Message
from bagmill.readers.messages.decoders.choice import MalformedMessageError, decoder

_MOST = 1024
_LONGEST = 8192  # bytes of a message; a plan may have a hundred times as many
_SLOT_NS, _WINDOW_NS = SECOND // 32, 4 * SECOND


class TopicSamples:
    """The first message in each slot of time. A long topic keeps only every n-th window, as all other topics do."""

    def __init__(self, origin_ns: int) -> None:
        self._origin_ns, self._stride = origin_ns, 1
        self._kept: dict[tuple[int, int], tuple[int, Channel, bytes]] = {}

    def add(self, message: Message) -> None:
        since_ns, size, channel = message.log_ns - self._origin_ns, len(message.data), message.channel
        # Publishers that share a topic differ in their messages' length.
        key = since_ns // _SLOT_NS, size if channel.encoding in ("cdr", "ros1") else 0
        is_wanted = key not in self._kept and since_ns // _WINDOW_NS % self._stride == 0 and len(self._kept) <= _MOST
        if is_wanted and size <= _LONGEST * (100 if "JointTrajectory" in channel.type else 1):
            self._kept[key] = since_ns, channel, bytes(message.data)
            if len(self._kept) > _MOST:
                self._stride *= 2
                self._kept = {at: kept for at, kept in self._kept.items() if kept[0] // _WINDOW_NS % self._stride == 0}

    def decoded(self) -> list[tuple[int, object]]:
        messages = []
        for since_ns, channel, data in self._kept.values():
            with suppress(CaptureError, MalformedMessageError):
                messages.append((since_ns, decoder(channel)(memoryview(data))))
        return messages

    def timed(self, messages: list[tuple[int, object]], path: str, names: list[str], size: int) -> Timed:
        """A field's values in these messages. A joint that a message leaves out keeps its last value."""
        rows: dict[int, dict[object, float]] = {}
        for since_ns, message in messages:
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
        ends = sorted({(time // _WINDOW_NS + 1) * _WINDOW_NS for time in times}) if self._stride > 1 else []
        places = np.searchsorted(times, ends)
        return Timed(np.insert(np.array(times, float), places, ends) / SECOND, np.insert(table, places, np.nan, axis=0))
