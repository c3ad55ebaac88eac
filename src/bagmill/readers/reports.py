"""Topics that say something about a demonstration: labels, annotations, and the flags or events that mark it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.project.annotations import AnnotationMapping
from bagmill.project.episodes import Reported
from bagmill.readers.fields import value_at
from bagmill.readers.message import Message
from bagmill.readers.signal import Track, TrackBuilder


@dataclass(frozen=True)
class Reports:
    track: Track | None  # the track's values are indexes into `values`
    values: list[Any]


class ReportCollector:
    def __init__(self, mapping: Reported | AnnotationMapping) -> None:
        self._field, self._is_annotation = mapping.field, isinstance(mapping, AnnotationMapping)
        self._rows: TrackBuilder | None = None
        self._indexes: dict[tuple[type, Any], int] = {}
        self.dropped: Counter[str] = Counter()

    def add(self, message: Message, decoded: Any, times: tuple[int, int, int]) -> None:
        if (index := self.index_of(decoded)) >= 0:
            self.rows(message.channel.topic).add(times, np.array([index]))

    def index_of(self, sample: Any) -> int:
        """The number of the sample's value among the distinct values so far, or -1 if a label's has no value."""
        value = value_at(sample, self._field) if self._field else True
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if self._is_annotation and isinstance(value, list) and len(value) < 2:
            value = value[0] if value else None
        if value != value:  # NaN, or JSON's null
            if not self._is_annotation:
                return -1
            value = None
        if not self._is_annotation and isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = tuple(value)
        if not isinstance(value, str | int | float | tuple | None):
            raise CaptureError(f"its field {self._field!r} is not one text, truth value or number. Correct `field`.")
        return self._indexes.setdefault((type(value), value), len(self._indexes))

    def rows(self, topic: str) -> TrackBuilder:
        """All topics share one track, which is named after the first."""
        self._rows = self._rows or TrackBuilder(topic, np.dtype(np.int64))
        return self._rows

    def reports(self) -> Reports:
        values = [list(value) if isinstance(value, tuple) else value for _, value in self._indexes]
        return Reports(self._rows.track((0,)) if self._rows else None, values)
