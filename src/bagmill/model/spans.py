"""Spans: stretches of a capture or an episode that are cut out, split at, or annotated."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bagmill.model.annotations import Annotation, AnnotationKind
from bagmill.model.episode import Array, Episode, EpisodeSchema, Times
from bagmill.model.labels import as_text

CUT, SPLIT = "cut", "split"
ROW = 1_000_000  # the positions in one row of a set

_ROUNDING_S = 0.00006  # a step's time that is typed with four decimals still means that step


class Span(NamedTuple):
    """A name and a value from `start` up to `end`. Those are positions in a capture, or steps of an episode."""

    name: str
    value: Any  # None erases
    start: int
    end: int

    @property
    def shapes(self) -> bool:
        """Whether it changes which episodes there are. Any other span is an annotation."""
        return self.name in (CUT, SPLIT)

    def without(self, other: "Span") -> list["Span"]:
        parts = self._replace(end=min(self.end, other.start)), self._replace(start=max(self.start, other.end))
        return [part for part in parts if part.start < part.end]


@dataclass(frozen=True, eq=False)
class StepPositions:
    """Where a piece's steps lie in its capture, in a measure that no setting changes.

    In a bag that is log time. In a set it is the row, times `ROW`, since a set's rate may be corrected later.
    """

    positions: Times  # of each step, and then of the end of the last
    fps: float

    @property
    def steps(self) -> int:
        return len(self.positions) - 1

    def position(self, seconds: float) -> int:
        """The position at so many seconds from the first step. Beyond the piece, its mean pace goes on."""
        step = seconds * self.fps
        inside = min(max(step, 0), self.steps)
        offset = np.interp(inside, np.arange(self.steps + 1), self._offsets) + (step - inside) * self._pace
        return int(self.positions[0]) + round(offset)

    def seconds(self, position: int) -> float:
        offset = position - int(self.positions[0])
        inside = min(max(offset, 0), self._offsets[-1])
        step = np.interp(inside, self._offsets, np.arange(self.steps + 1)) + (offset - inside) / self._pace
        return float(step / self.fps)

    def step(self, position: int) -> int:
        """The first step at or after a position, from 0 to `steps`."""
        return min(max(math.ceil((self.seconds(position) - _ROUNDING_S) * self.fps), 0), self.steps)

    def in_steps(self, span: Span) -> Span:
        return span._replace(start=self.step(span.start), end=self.step(span.end))

    @cached_property
    def _offsets(self) -> Array:
        return np.asarray(self.positions - self.positions[0], float)

    @property
    def _pace(self) -> float:
        return float(max(1, self._offsets[-1]) / self.steps)


def painted(spans: Iterable[Span]) -> list[Span]:
    """What is left when each span overwrites the earlier ones of its name, in order of name and start."""
    lanes: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        lane = lanes[span.name]
        first = bisect_right(lane, span.start, key=lambda other: other.end)
        last = bisect_left(lane, span.end, key=lambda other: other.start)
        left = [part for other in lane[first:last] for part in other.without(span)]
        lane[first:last] = sorted([*left, *[span] * (span.value is not None)], key=lambda other: other.start)
    return [span for name in sorted(lanes) for span in lanes[name]]


def cuts_in_force(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The cuts and splits less what was erased. They keep their order, which decides the pieces' IDs."""
    cuts: list[Span] = []
    for span in spans:
        if span.value:
            cuts.append(span)
        else:
            cuts = [part for cut in cuts for part in (cut.without(span) if cut.name == span.name else [cut])]
    return tuple(cuts)


def runs_of(annotations: Mapping[str, Array]) -> Iterator[Span]:
    """Each run of steps with one text, or with a flag that is set. Numbers change too often to be listed."""
    for name, values in sorted(annotations.items()):
        if values.dtype.kind in "Ub" and len(values):
            edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
            yield from (Span(name, values[start].item(), start, end) for start, end in pairwise(edges) if values[start])


def annotated_schema(schema: EpisodeSchema, spans: Iterable[Span]) -> EpisodeSchema:
    """The schema of an episode with these annotations laid over its own."""
    kinds = {annotation.name: annotation.kind for annotation in schema.annotations}
    for span in spans:
        kinds[span.name] = _common_kind(kinds.get(span.name), span.value)
    return replace(schema, annotations=tuple(sorted(Annotation(*pair) for pair in kinds.items())))


def annotated(episode: Episode, spans: Iterable[Span]) -> Episode:
    """The episode with these annotations, which are in steps, laid over its own."""
    columns, lanes = dict(episode.annotations), defaultdict(list)
    for span in spans:
        lanes[span.name].append(span)
    for name, lane in lanes.items():
        kind = own_kind = Annotation.of(name, columns[name]).kind if name in columns else None
        for span in lane:
            kind = _common_kind(kind, span.value)
        assert kind is not None
        values = (columns[name] if own_kind else Annotation(name, kind).none(len(episode))).tolist()
        for span in lane:
            values[span.start : span.end] = [span.value] * (span.end - span.start)
        if kind == "text":
            columns[name] = np.array([as_text(value) if value == value else "" for value in values], str)
        else:
            columns[name] = np.array(values, bool if kind == "flag" else float)
    return replace(episode, annotations=columns)


def times_text(from_s: float, to_s: float | None) -> str:
    start, end = (f"{round(seconds, 3) + 0.0:g}" for seconds in (from_s, to_s or 0))
    return f"from {start} s on" if to_s is None else f"at {start} s" if start == end else f"from {start} to {end} s"


def _common_kind(kind: AnnotationKind | None, value: object) -> AnnotationKind:
    """Only text can hold values of two kinds, but 0 and 1 may be typed for a flag."""
    own: AnnotationKind = "flag" if isinstance(value, bool) else "number" if isinstance(value, int | float) else "text"
    if kind is None or kind == own:
        return own
    return "flag" if kind == "flag" and value in (0, 1) else "text"
