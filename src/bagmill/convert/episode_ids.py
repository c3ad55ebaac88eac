"""An episode's ID, which outlives a new conversion of its capture."""

from bagmill.convert.recipes import Conversion
from bagmill.model.units import MILLISECOND
from bagmill.store.records import Capture


def episode_ids(capture: Capture, conversion: Conversion) -> list[str]:
    """Each piece's ID: the capture's ID, and how many milliseconds of log time into the capture the piece opens."""
    # Rows that are already steps count from the first, and not from the date of their file.
    began_ns = conversion.pieces[0].log_span_ns[0] if conversion.schema.is_stepped else capture.start_ns or 0
    ids: dict[str, None] = {}
    for piece in conversion.pieces:
        opens = 0 if piece.opens_log_ns is None else abs(piece.opens_log_ns - began_ns) // MILLISECOND
        while (episode_id := f"{capture.first_id}-{opens}") in ids:
            opens += 1
        ids[episode_id] = None
    return list(ids)
