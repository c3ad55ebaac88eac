"""Reads the date that a capture's own files give."""

from itertools import pairwise

from bagmill.errors import CaptureError
from bagmill.ingest.location import CaptureLocation
from bagmill.model.dates import is_date
from bagmill.model.units import SECOND
from bagmill.readers.captures import OwnDate, open_capture, read_date

JUMP_NS = 60 * SECOND

Jump = tuple[int, int]  # the dates on either side of a hole in its log times, the earlier first


def read_own_date(files: CaptureLocation) -> OwnDate | None:
    """The date in a capture's rows or metadata, or None if the capture cannot be read now."""
    try:
        return read_date(paths) if (paths := files.unfetched()) else None
    except CaptureError:
        return OwnDate()
    except OSError:
        return None


def read_jumps(files: CaptureLocation) -> list[Jump] | None:
    """The long holes in a capture's log times, or None if it cannot be read now.

    A pause of the recorder looks like a jump.
    """
    if not (paths := files.unfetched()):
        return None
    try:
        with open_capture(paths) as capture:
            times_ns = sorted({log_ns // SECOND * SECOND for log_ns in capture.log_times()})
    except CaptureError:
        return []
    except OSError:
        return None
    return [(earlier, later) for earlier, later in pairwise(filter(is_date, times_ns)) if later - earlier > JUMP_NS]
