"""An episode's ID, which outlives a new conversion of its capture."""

from bagmill.convert.recipes import Conversion
from bagmill.model.spans import ROW
from bagmill.model.units import MILLISECOND
from bagmill.store.records import Capture


def episode_ids(capture: Capture, conversion: Conversion) -> list[str]:
    """Each piece's ID: the capture's ID, and how many milliseconds of log time into the capture the piece opens.

    A piece that a cut begins in a set has the number of that row instead.
    """
    # Rows that are already steps count from the first, and not from the date of their file.
    began_ns = conversion.log_start_ns if conversion.schema.is_stepped else capture.start_ns or 0
    ids: dict[str, None] = {}
    for piece in conversion.pieces:
        opens = 0 if piece.opens_log_ns is None else abs(piece.opens_log_ns - began_ns) // MILLISECOND
        if piece.cutting and (cut_at := piece.cutting.opens_at) is not None:
            opens = cut_at // ROW if capture.arrays else abs(cut_at - began_ns) // MILLISECOND
        while (episode_id := f"{capture.first_id}-{opens}") in ids:
            opens += 1
        ids[episode_id] = None
    return list(ids)
