"""Says in words which span labels an episode has, and how they differ between two of its rows."""

from collections.abc import Iterator
from typing import Any

from bagmill.catalog.tables import Row
from bagmill.model.labels import as_text
from bagmill.model.spans import CUT, SPLIT, times_text
from bagmill.model.units import SECOND

_MOST = 3


def span_text(span: dict[str, Any], shift_s: float = 0) -> str:
    what = span["name"] if span["value"] is True else f"{span['name']}={as_text(span['value'])}"
    return f"{what} {times_text(span['from_s'] + shift_s, span['to_s'] + shift_s)}"


def span_changes(old: Row, new: Row) -> Iterator[str]:
    """The seconds are those of the old episode, which are the ones that a person saw when labelling it."""
    was, now = ({_identity(span): span for span in row.get("span_labels") or ()} for row in (old, new))
    shift_s = (new["log_start_ns"] - old["log_start_ns"]) / SECOND
    changes = [(span, f"new span: {span_text(span, shift_s)}") for key, span in now.items() if key not in was]
    changes += [(span, f"span gone: {span_text(span)}") for key, span in was.items() if key not in now]
    is_reshaped = old["steps"] != new["steps"] or shift_s  # a cut beside it may have changed only its neighbour
    texts = [text for span, text in changes if is_reshaped or span["name"] not in (CUT, SPLIT)]
    yield from texts[:_MOST]
    if len(texts) > _MOST:
        yield f"{len(texts) - _MOST:,} more changes of spans"


def opening_cut(row: Row, others: list[Row]) -> str | None:
    """`cut` or `split`, if one parts this episode from the one before, and these other rows of its capture lack it."""
    known = {_identity(span) for other in others for span in other.get("span_labels") or ()}
    before = (span for span in row.get("span_labels") or () if span["name"] in (CUT, SPLIT) and span["end_step"] == 0)
    is_within = any(other["log_start_ns"] < row["log_start_ns"] <= other["log_end_ns"] for other in others)
    return next((span["name"] for span in before if is_within and _identity(span) not in known), None)


def _identity(span: dict[str, Any]) -> tuple[object, ...]:
    return span["name"], span["value"], *span["positions"]
