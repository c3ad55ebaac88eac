"""Which labels a piece has, from all the places that can give them."""

from collections.abc import Sequence

from bagmill.errors import LabelError
from bagmill.labels import Labels, clean_labels, label_name
from bagmill.store.records import LabelEntry
from bagmill.units import SECOND

Span = tuple[int, int]

_SLACK_NS = SECOND // 4  # a new rate or latency moves a piece's ends a little


def recorded_labels(metadata: Labels, *, typed: bool) -> tuple[Labels, list[str]]:
    """A capture's own labels, and flags. It cannot be edited, so a success that makes no sense is just unknown."""
    try:
        return clean_labels(metadata, typed=typed), []
    except LabelError:
        unclear = {"success": None, "success_as_recorded": _success_text(metadata)}
        others = {key: value for key, value in metadata.items() if label_name(key) != "success"}
        return clean_labels(others, typed=typed) | unclear, ["unclear_success"]


def _success_text(metadata: Labels) -> object:
    [text, *_] = (value for key, value in metadata.items() if label_name(key) == "success")
    return clean_labels({"text": text})["text"]


def labels_of_piece(whole: Labels, entries: Sequence[LabelEntry], span: Span, *, holds_end: bool) -> Labels:
    """`whole` describes the demonstration; the entries, oldest first, are stronger."""
    return with_entries(whole if holds_end else {**whole, "success": None}, entries, span, holds_end=holds_end)


def with_entries(labels: Labels, entries: Sequence[LabelEntry], span: Span, *, holds_end: bool) -> Labels:
    for entry in entries:
        if entry.span_ns is None:
            applies, has_end = True, holds_end
        else:
            applies, has_end = (
                _mostly_overlap(entry.span_ns, span),
                holds_end or entry.span_ns[1] <= span[1] + _SLACK_NS,
            )
        if applies:
            labels = labels | {name: value for name, value in entry.labels.items() if has_end or name != "success"}
    return labels


def _mostly_overlap(one: Span, other: Span) -> bool:
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return shared >= 0 and 2 * shared >= min(one[1] - one[0], other[1] - other[0])
