"""What a capture that is already in steps says about its steps."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bagmill.model.episode import Array

STALL = 1.75  # a step that lasts this many usual steps has missed a beat


class NamedPart(NamedTuple):
    """A signal that a set itself defines."""

    group: str  # state, action or cameras
    name: str
    topic: str
    field: str
    kind: str = ""
    rotation: str = ""  # GR00T's `rotation_type`


@dataclass(frozen=True)
class Stepping:
    steps: int
    fps: float | None  # None if the capture states no rate
    fps_is_measured: bool  # the rate comes from timestamps, so it is only approximate
    elapsed_ns: Array | None  # from the first row to each row; None if the rows are evenly spaced
    # The other fields are by topic.
    rows: dict[str, int]
    dtypes: dict[str, str]  # of the topics that hold no pictures
    picture_rows: dict[str, Array]  # the row of each picture, unless picture k belongs to row k
    assumed_channels: dict[str, str]  # rgb or bgr, for pictures whose file does not say which
    parts: tuple[NamedPart, ...] = ()
    annotations: dict[str, Array] = field(default_factory=dict)  # the set's own, by name, with a value for each row
    annotation_topics: frozenset[str] = frozenset()  # the topics that they come from
    log_ns: Array = field(default_factory=lambda: np.empty(0, np.int64))  # of each row
