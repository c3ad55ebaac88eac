"""Applies a person's cuts and splits to the pieces that a grid has made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bagmill.align.grid import GridPiece
from bagmill.align.row_grid import EVENTS
from bagmill.model.annotations import INSTRUCTION
from bagmill.model.episode import Episode
from bagmill.model.facts import Cutting, Trim
from bagmill.model.spans import SPLIT, Span, StepPositions

CUT_AWAY = "a person cut it away"


class _Part(NamedTuple):
    start: int
    end: int
    opens_at: int | None = None  # None for the part that keeps the piece's ID
    start_by: str | None = None
    end_by: str | None = None
    is_cut_away: bool = False


def cut_apart(whole: GridPiece, number: int, cuts: Sequence[Span], fps: float, least_steps: int) -> list[GridPiece]:
    """The parts of a capture's piece with this number. What a cut leaves of under `least_steps` goes with the cut."""
    parts = [_Part(0, len(whole.episode))]
    if not len(whole.episode):
        return [replace(whole, cutting=Cutting(number, whole.log_span_ns[0]))]
    positions = StepPositions(whole.positions, fps)
    first, end = whole.positions[[0, -1]].tolist()
    # One after the other as they were given, so that a later cut changes no ID that an earlier one made.
    for cut in (cut for cut in cuts if cut.end > first and cut.start < end):
        steps = positions.in_steps(cut._replace(end=cut.start) if cut.name == SPLIT else cut)
        parts = [smaller for part in parts for smaller in _without(part, steps, cut.start, least_steps)]
    reaches_from = [first, *(int(whole.positions[part.end - 1]) + 1 for part in parts[:-1])]
    reaches_to = [*(int(whole.positions[part.start + 1]) for part in parts[1:]), end]
    return [
        replace(
            _part_of(whole, part, fps, is_first=part is parts[0], is_last=part is parts[-1]),
            cutting=Cutting(
                number,
                whole.log_span_ns[0],
                None if part == _Part(0, len(whole.episode)) else (part.start, part.end),
                part.opens_at,
                reach,
                (int(whole.positions[part.start]), int(whole.positions[part.end - 1])),
            ),
        )
        for part, reach in zip(parts, zip(reaches_from, reaches_to, strict=True), strict=True)
    ]


def _without(part: _Part, cut: Span, position: int, least_steps: int) -> list[_Part]:
    if cut.end <= part.start or cut.start >= part.end or part.is_cut_away:
        return [part]
    before, after = part._replace(end=cut.start, end_by=cut.name), part._replace(start=cut.end, start_by=cut.name)
    left = [side for side in (before, after) if side.end - side.start >= least_steps]
    if len(left) == 2:
        return [before, after._replace(opens_at=position)]
    return left or [part._replace(is_cut_away=True)]  # it stays in the catalog, where the cut can be taken back


def _ended(episode: Episode, whole: Episode | None) -> Episode:
    """The last part ends as the `whole` did, since it keeps its success. Any other part is truncated."""
    values = {name: column.copy() if name.startswith("signals.") else column for name, column in episode.values.items()}
    for name in values.keys() & {*EVENTS, "signals.reward"}:
        is_sparse = name != "signals.reward" or not values[name].any()
        if whole and is_sparse:
            values[name][-1] = whole.values[name][-1]
        elif name == "signals.truncated":
            values[name][-1] = True
    return replace(episode, values=values)


def with_own_task(part: GridPiece, whole: GridPiece, recorded: Mapping[str, Any]) -> GridPiece:
    """A set names an episode's task after its first step. A part whose first step has another is named after that."""
    if INSTRUCTION not in whole.episode.annotations or not len(whole.episode):
        return part
    was, now = (str(piece.episode.annotations[INSTRUCTION][0]) for piece in (whole, part))
    names = [name for name in ("task", INSTRUCTION) if now and was != now and recorded.get(name) == was]
    return replace(part, labels=part.labels | dict.fromkeys(names, now))


def _part_of(whole: GridPiece, part: _Part, fps: float, *, is_first: bool, is_last: bool) -> GridPiece:
    episode, log_ns = whole.episode.part(part.start, part.end), whole.log_ns[part.start : part.end]
    if part.end < len(whole.episode):
        episode = _ended(episode, whole.episode if is_last else None)
    from_s, to_s, after_s = part.start / fps, (part.end - 1) / fps, (len(whole.episode) - part.end) / fps
    defects = (
        defect._replace(
            start_s=round(max(defect.start_s, from_s) - from_s, 4), end_s=round(min(defect.end_s, to_s) - from_s, 4)
        )
        for defect in whole.defects
        if defect.start_s < to_s and defect.end_s > from_s
    )
    return replace(
        whole,
        episode=episode,
        log_ns=log_ns,
        positions=whole.positions[part.start : part.end + 1],
        log_span_ns=(int(log_ns[0]), int(log_ns[-1])),
        start_ns=int(episode.time_ns[0]),
        recorded_ns=None if whole.recorded_ns is None else whole.recorded_ns + int(log_ns[0] - whole.log_ns[0]),
        holds_end=whole.holds_end and is_last,
        continues=whole.continues or not is_first,
        rejection=CUT_AWAY if part.is_cut_away else whole.rejection,
        defects=tuple(defects),
        cut_start=Trim(whole.cut_start.seconds + from_s, part.start_by or whole.cut_start.by),
        cut_end=Trim(whole.cut_end.seconds + after_s, part.end_by or whole.cut_end.by),
    )
