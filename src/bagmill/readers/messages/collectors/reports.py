"""Topics that say something about a demonstration: labels, and the flags or events that mark it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.project.episodes import Reported
from bagmill.readers.messages.collectors.fields import value_at
from bagmill.readers.messages.message import Message
from bagmill.readers.signal import Rows, Track


@dataclass(frozen=True)
class Reports:
    track: Track | None  # its values are indexes into `values`
    values: list[Any]


class ReportCollector:
    def __init__(self, settings: Reported) -> None:
        self._field = settings.field
        self._rows: Rows | None = None
        self._indexes: dict[tuple[type, Any], int] = {}
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        value = value_at(decoded, self._field) if self._field else True
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if value != value:  # NaN, or JSON's null
            return
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            value = tuple(value)
        if not isinstance(value, str | int | float | tuple | None):
            raise CaptureError(f"its field {self._field!r} is not one text, truth value or number. Correct `field`.")
        self._rows = self._rows or Rows(message.channel.topic, np.dtype(np.int64))
        self._rows.add(times, np.array([self._indexes.setdefault((type(value), value), len(self._indexes))]))

    def reports(self) -> Reports:
        values = [list(value) if isinstance(value, tuple) else value for _, value in self._indexes]
        return Reports(self._rows.track((0,)) if self._rows else None, values)
