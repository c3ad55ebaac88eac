"""Decides which label wins where a robot, a capture, a label file and `bagmill label` all give one."""

from collections.abc import Mapping, Sequence

from bagmill.errors import LabelError
from bagmill.ingest.labels.misspellings import meant_labels
from bagmill.model.credentials import WITHHELD, without_credentials
from bagmill.model.labels import RECORDED_AT, Labels, clean_labels, label_name
from bagmill.model.units import SECOND
from bagmill.store.records import LabelEntry

Period = tuple[int, int]

_SLACK_NS = SECOND // 4  # a new rate or latency moves a piece's ends a little
# What a word that is neither true nor false counts as. Neither can put a wrong episode into a dataset.
_IF_UNCLEAR = {"success": None, "exclude": True}


def settled_labels(raw: Labels, *, typed: bool = True, by_hand: bool = False) -> tuple[Labels, list[str]]:
    """Clean the labels of a capture or record, which cannot be edited. Also returns the credentials' names."""
    labels = _cleaned(raw, typed=typed)
    if meant := meant_labels(labels):
        labels |= _cleaned(meant, typed=True)
    return without_credentials(labels, by_hand=by_hand)


def _cleaned(raw: Labels, *, typed: bool) -> Labels:
    try:
        labels = clean_labels(raw, typed=typed)
    except LabelError:
        unclear = {key: value for key, value in raw.items() if not _is_clear(key, value)}
        labels = clean_labels({key: value for key, value in raw.items() if key not in unclear}, typed=typed)
        for key, value in unclear.items():
            name = label_name(key)
            labels |= {name: _IF_UNCLEAR[name]} | clean_labels({f"{name}_as_recorded": value})
    return labels


def entry_labels(entry: LabelEntry) -> tuple[Labels, list[str]]:
    return settled_labels(entry.labels, by_hand=True)


def shown_labels(stored: Labels) -> Labels:
    """Labels as a message may show them. A record or an older version may hold credentials."""
    labels, credentials = settled_labels(stored, by_hand=True)
    return labels | dict.fromkeys(credentials, WITHHELD)


def _is_clear(key: str, value: object) -> bool:
    try:
        clean_labels({key: value})
    except LabelError:
        return False
    return True


def overlaid(weakest: Labels, *stronger: Labels) -> Labels:
    """Stronger labels win. An instruction that only repeats the task, as a set's does, follows a new task."""
    labels = weakest
    for layer in stronger:
        repeats_task = labels.get("instruction") is not None and labels["instruction"] == labels.get("task")
        labels = labels | ({"instruction": layer["task"]} if repeats_task and "task" in layer else {}) | layer
    return labels


def in_force(entries: Sequence[LabelEntry]) -> list[LabelEntry]:
    """One capture's entries, oldest first, without those that were undone. An undo can be undone too."""
    undone, kept = set(), []
    for entry in reversed(entries):
        if entry.change in undone:
            continue
        if entry.undoes:
            undone.add(entry.undoes)
        else:
            kept.append(entry)
    return kept[::-1]


def with_entries(
    labels: Labels,
    entries: Sequence[LabelEntry],
    period: Period | None,
    *,
    holds_end: bool,
    filed_at: Mapping[str, str] | None = None,
) -> Labels:
    """Apply the entries of `bagmill label`, oldest first, to a piece. With no `period`, it is the whole capture.

    `filed_at` tells when a label file gave each label. A label that was cleared before then has its value again.
    """
    weaker, filed_at = labels, filed_at or {}
    for entry in (entry for entry in in_force(entries) if not entry.seconds):
        applies, has_end = True, holds_end
        if entry.span_ns and period:
            applies = _mostly_overlap(entry.span_ns, period)
            has_end = holds_end or entry.span_ns[1] <= period[1] + _SLACK_NS
        given = {
            name: weaker.get(name) if value is None and filed_at.get(name, "") > entry.at else value
            for name, value in entry_labels(entry)[0].items()
            if name == RECORDED_AT or (applies and (has_end or name != "success") and _holds(entry, name, period))
        }
        labels = overlaid(labels, given)
    return labels


def _holds(entry: LabelEntry, name: str, period: Period | None) -> bool:
    """Whether what was said of one part of an episode holds for this piece, which may be the parts joined again."""
    if not entry.part or name == "exclude" or (name == "success" and entry.part == "last"):
        return True
    if not (entry.span_ns and period):
        return False
    if name == "success":
        return period[1] <= entry.span_ns[1] + _SLACK_NS
    return 2 * (min(entry.span_ns[1], period[1]) - max(entry.span_ns[0], period[0])) > period[1] - period[0]


def _mostly_overlap(one: Period, other: Period) -> bool:
    shared = min(one[1], other[1]) - max(one[0], other[0])
    return shared >= 0 and 2 * shared >= min(one[1] - one[0], other[1] - other[0])
