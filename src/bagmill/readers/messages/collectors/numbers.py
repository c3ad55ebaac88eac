"""Takes a signal's numbers from each message."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.project.mappings import CommandMapping, NumberMapping
from bagmill.readers.fields import Numbers, numbers_at, plan_at, stamp_of
from bagmill.readers.message import Message
from bagmill.readers.messages.collectors.bulk import Copied
from bagmill.readers.messages.decoders.events import Stop
from bagmill.readers.numbers import SignalBuilder
from bagmill.readers.signal import TrackBuilder

STAMP = "stamp"  # the name of a collector of numbers that may be stamps


class NumberCollector(SignalBuilder):
    def __init__(self, name: str, mapping: NumberMapping, function: Callable[[Any], Numbers] | None = None) -> None:
        super().__init__(name, mapping)
        self._function, self._may_be_plan = function, function is None

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        plan = plan_at(decoded, self.mapping.field) if self._may_be_plan else None
        if isinstance(decoded, Stop) and isinstance(self.mapping, CommandMapping):
            plan = 0, []
        if plan is None:
            self._may_be_plan = self._may_be_plan and len(self.mapping.topic) > 1
            numbers = self._function(decoded) if self._function else numbers_at(decoded, self.mapping.field)
            self._add(message, decoded, numbers, times, None)
            return
        if not isinstance(self.mapping, CommandMapping):
            raise CaptureError("it holds plans, which are commands. Put it under `action`.")
        stamp, points = plan
        for due_ns, numbers in points:
            self._add(message, decoded, numbers, (times[0], times[1], stamp), due_ns)
        if not points:  # some controllers take an empty plan for a stop
            topic = message.channel.topic
            rows = self.cancels.setdefault(topic, TrackBuilder(topic, np.dtype(np.float64)))
            rows.add((times[0], times[1], stamp), np.empty(0))
            rows.due_ns.append(0)

    def _add(
        self, message: Message, decoded: Any, numbers: Numbers, times: tuple[int, int, int], due_ns: int | None
    ) -> None:
        size = len(numbers.values)
        if size == 1 and message.channel.encoding == "json" and numbers.values[0] != numbers.values[0]:
            numbers = Numbers(np.empty(0))  # JSON's null stands for an array of any length
        elif numbers.values.dtype == np.uint64 and size and numbers.values.max() >> 63:
            numbers = numbers._replace(values=numbers.values.astype(float))  # as an int64 it would be negative
        if route := self.route(message.channel.topic, numbers, decoded.__msgtype__):
            route.rows.add(times, numbers.values[route.positions])
            if due_ns is not None:
                route.rows.due_ns.append(due_ns)
                for rates in numbers.derivatives or ((), ()):
                    known = rates if len(rates) == size else np.full(size, np.nan)
                    route.rows.derivatives.extend(known[route.positions])

    def copied(self, topic: str, decoded: Any, traced: Any) -> list[Copied] | None:
        if self._function or plan_at(decoded, self.mapping.field):
            return None
        try:
            numbers, traces = numbers_at(decoded, self.mapping.field), numbers_at(traced, self.mapping.field)
        except CaptureError:  # a JSON message may lack the field
            return None
        if (routes := self.known_routes(topic, numbers)) is None:
            return None
        stamp_ns, traced_stamp, may_be_large = stamp_of(decoded), stamp_of(traced), self.name != STAMP
        return [
            Copied(rows, numbers.values[taken], stamp_ns, traces.values[taken], traced_stamp, may_be_large)
            for rows, taken, _ in routes
        ]
