"""Places a capture's span labels on the steps of one piece. Like all labels but cuts, they convert nothing."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from bagmill.convert.recipes import PieceEntry
from bagmill.model.spans import SPLIT, Span, StepPositions


class PieceSpan(NamedTuple):
    """A span label as one piece has it. The seconds of a cut or split may lie outside the piece."""

    name: str
    value: Any
    from_s: float
    to_s: float
    first_step: int
    end_step: int
    positions: tuple[int, int]  # in the capture

    @property
    def in_steps(self) -> Span:
        return Span(self.name, self.value, self.first_step, self.end_step)


def spans_of_piece(spans: Iterable[Span], piece: PieceEntry, positions: StepPositions) -> list[PieceSpan]:
    """The annotations that hold a step of the piece, and the cuts and splits that lie in it or bound it."""
    first, end = (piece.cutting and piece.cutting.reach) or positions.positions[[0, -1]].tolist()
    placed = []
    for span in (span for span in spans if span.end > first and span.start < end):
        steps = positions.in_steps(span)
        if span.shapes:
            ends = span.start, span.start if span.name == SPLIT else span.end
            from_s, to_s = (round(positions.seconds(position), 6) + 0.0 for position in ends)
        elif steps.start < steps.end:
            from_s, to_s = steps.start / positions.fps, steps.end / positions.fps
        else:
            continue
        placed.append(PieceSpan(span.name, span.value, from_s, to_s, steps.start, steps.end, (span.start, span.end)))
    return sorted(placed, key=lambda span: (span.from_s, span.name))


def spans_text(spans: Sequence[PieceSpan]) -> str:
    """The catalog's column `span_labels`."""
    return json.dumps([span._asdict() for span in spans], ensure_ascii=False) if spans else "[]"


def annotations_in(span_labels: Iterable[dict[str, Any]]) -> list[Span]:
    """The annotations among the values of that column, in steps."""
    spans = (PieceSpan(**span).in_steps for span in span_labels)
    return [span for span in spans if not span.shapes]
