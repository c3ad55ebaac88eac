"""Gives each piece of a converted capture its labels: the robot's, the capture's, its file's, then a person's.

Labels are applied when the catalog's rows are made, so that a new label converts nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from bagmill.convert.recipes import Conversion, PieceEntry
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.precedence import entry_labels, overlaid, settled_labels, with_entries
from bagmill.model.labels import Labels
from bagmill.store.records import Capture, LabelEntry

_UNCLEAR = "success_as_recorded"


class PieceLabels(NamedTuple):
    labels: Labels
    is_unclear: bool  # its own success is neither true nor false, and nothing has settled it
    credentials: list[str]  # the names of what was left out


def labels_of_pieces(index: CaptureIndex, capture: Capture, conversion: Conversion) -> Iterator[PieceLabels]:
    """Whatever this reads of the settings and records must be part of the rows' stamp; see `RowKeys`."""
    given = index.given
    sidecar, entries = given.sidecar(capture.id), given.entries(capture.id)
    layers = [
        settled_labels(index.project.settings.robots[capture.robot].labels),
        settled_labels(conversion.metadata, typed=False),
        settled_labels(sidecar.labels if sidecar else {}),
        *(entry_labels(entry) for entry in entries),
    ]
    defaults, recorded, filed = (labels for labels, _ in layers[:3])
    if described := recorded.get("task_description") or recorded.get("task_desc"):  # as some recorders call it
        defaults = {"task": str(described)} | defaults
    credentials = {name for _, names in layers for name in names}
    is_shared = sum(not piece.continues for piece in conversion.pieces) > 1 or given.shares_label_file(capture)
    if capture.arrays and conversion.uncut_pieces == 1:
        # Its times may have been corrected since it was labelled, or its rows trimmed.
        is_stepped = conversion.schema.is_stepped
        entries = [
            replace(entry, span_ns=None) if is_stepped or entry.capture_id != capture.id else entry for entry in entries
        ]
    for piece in conversion.pieces:
        (own, own_credentials), from_file, filed_at = settled_labels(piece.labels), filed, given.filed_at(capture.id)
        if is_shared:
            # A file that describes many episodes knows less of how this one went than the episode does.
            judged = ["success"] * (own.get("success") is not None or _UNCLEAR in own)
            judged += ["exclude"] * (own.get("exclude") is True)
            from_file = {name: value for name, value in filed.items() if name not in judged}
            filed_at = {name: at for name, at in filed_at.items() if name not in judged}
        labels = overlaid(defaults | recorded | own, from_file) | ({} if piece.holds_end else {"success": None})
        placed = [_placed(entry, piece) for entry in entries] if capture.arrays else entries
        labels = with_entries(labels, placed, piece.log_span_ns, holds_end=piece.holds_end, filed_at=filed_at)
        is_unclear = labels.get("success") is None and _UNCLEAR in recorded | own
        yield PieceLabels(labels, is_unclear, sorted(credentials.union(own_credentials)))


def _placed(entry: LabelEntry, piece: PieceEntry) -> LabelEntry:
    """A label for a part of a set's episode, with the log times that its rows have at the present rate."""
    if entry.seconds or not (entry.positions and piece.cutting and piece.cutting.positions):
        return entry
    (first, last), (first_ns, last_ns) = piece.cutting.positions, piece.log_span_ns
    start_ns, end_ns = (
        first_ns + (at - first) * (last_ns - first_ns) // max(1, last - first) for at in entry.positions
    )
    return replace(entry, span_ns=(start_ns, end_ns))
