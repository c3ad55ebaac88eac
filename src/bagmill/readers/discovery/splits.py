"""Tells the splits of one recording from separate recordings that are merely numbered."""

from functools import lru_cache
from typing import NamedTuple

from bagmill.errors import CaptureError
from bagmill.model.units import SECOND
from bagmill.readers.message import Damage, LogRange
from bagmill.readers.messages.containers import rosbag2
from bagmill.readers.messages.containers.parts import RecordingPart
from bagmill.readers.messages.containers.scan import Scan
from bagmill.readers.names import split_of, stem
from bagmill.remote.server import RefusedError

# A recorder loses nothing when it splits, so the pause between two parts is like any other between messages.
# Stopping one recorder and starting another takes longer.
_ANY_PAUSE_NS = SECOND // 10
_LONGEST_PAUSE_NS = SECOND
_USUAL_PAUSES = 3


class _PartSummary(NamedTuple):
    first_ns: int | None = None
    log_range: LogRange | None = None  # None if the file was not closed, since each listing would have to read it all
    listed: tuple[str, ...] = ()  # the stems of the parts so far, by rosbag2's own record


def continues(before: RecordingPart, after: RecordingPart, signatures: tuple[str, str]) -> bool:
    """Whether `after`, the next file with the same prefix, is a later split of the same recording."""
    old, new = split_of(before.path.name), split_of(after.path.name)
    if not old or not new or new.number <= old.number:
        return False
    # rosbag2 names its parts for their folder, and nothing else writes SQLite or .zstd recordings.
    named_for_folder = new.is_named_for(after.path.absolute().parent.name)
    if named_for_folder and any(part.path.suffix.lower() != ".mcap" for part in (before, after)):
        return True
    first, second = _summary_of(before, signatures[0]), _summary_of(after, signatures[1])
    names = stem(before.path.name), stem(after.path.name)
    if set(names) <= set(second.listed):
        return True
    began_a_recording = len(second.listed) == 1 and second.listed[0] != names[1]
    if new.number != old.number + 1 or began_a_recording or not first.log_range:
        return False
    if second.first_ns is None:
        return named_for_folder  # killed before it wrote a chunk
    usual_ns = (first.log_range.last_ns - first.log_range.first_ns) // max(1, first.log_range.messages - 1)
    # rosbag2 receives nothing while it writes out its cache, which takes a while with cameras.
    usual_ns = _LONGEST_PAUSE_NS if named_for_folder else usual_ns
    allowed_ns = min(max(_ANY_PAUSE_NS, _USUAL_PAUSES * usual_ns), _LONGEST_PAUSE_NS)
    return second.first_ns > first.log_range.first_ns and abs(second.first_ns - first.log_range.last_ns) <= allowed_ns


@lru_cache(maxsize=4096)
def _summary_of(part: RecordingPart, _signature: str) -> _PartSummary:
    scan = Scan(lambda _: True)
    try:
        with part.open() as container:
            log_range, batches = container.log_range(), container.batches(scan)
            next(filter(None, batches), None)
            if not log_range and container.was_closed():
                for _ in batches:
                    pass
                log_range = scan.log_range
    except (CaptureError, Damage, FileNotFoundError, PermissionError, RefusedError):
        return _PartSummary()  # ingesting the file will report the fault
    records = [values for name, values in scan.metadata if name == rosbag2.METADATA_RECORD]
    listed = tuple(stem(name) for name in rosbag2.from_record(records[-1]).parts) if records else ()
    known = log_range or scan.log_range
    return _PartSummary(known.first_ns if known else None, log_range, listed)
