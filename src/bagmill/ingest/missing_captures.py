"""Finds the archived captures that their source no longer has. A source that cannot be listed tells nothing."""

from collections import Counter
from collections.abc import Iterator

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.copying import needs_reader_plugin
from bagmill.store.records import Capture


def find_gone(index: CaptureIndex) -> dict[str, str]:
    """The robot and name of each missing capture, by ID. A name that fits several captures comes with the ID."""
    if not (missing := list(_not_in_sources(index))):
        return {}
    holders = Counter((capture.robot, capture.name) for capture in index.current_captures())
    # A file that is there but cannot be read has failed, and may well be the same episode.
    unreadable = {
        (capture.robot, capture.name)
        for capture in index.current_captures()
        if capture.arrays and not capture.arrays["numbers"] and capture.id in index.in_sources
    }
    return {
        capture.id: f"{capture.robot}/{capture.name}" + f" ({capture.id})" * (holders[capture.robot, capture.name] > 1)
        for capture in missing
        if not (
            capture.arrays and unreadable & {(capture.robot, name) for name in (capture.name, capture.arrays["set"])}
        )
    }


def find_lost(index: CaptureIndex) -> dict[str, str]:
    """The missing captures that have no copy in the archive either: the remedy, by robot and name."""
    return {
        index.partitions[capture.id]: (
            f"it is archived in place, but has changed or is gone. Restore it, or `bagmill forget {capture.id}`."
        )
        for capture in _not_in_sources(index)
        if not capture.archive
        and not index.files(capture)
        and not (capture.start_ns is None and capture.id in index.overwritten)  # it held nothing
    }


def _not_in_sources(index: CaptureIndex) -> Iterator[Capture]:
    listed = {scan.robot: scan for scan in index.scans if not scan.problem}
    arriving = {(scan.robot, entry.name) for scan in listed.values() for entry in (*scan.new, *scan.waiting)}
    for capture in index.current_captures():
        is_missing = capture.id not in index.in_sources and (capture.robot, capture.name) not in arriving
        # Without its reader plug-in, a file is not listed as a capture, so nothing tells whether it is there.
        is_missing = is_missing and not (needs_reader_plugin(capture) and not index.reader_plugin(capture))
        if is_missing and capture.robot in listed and capture.id not in index.left_out:
            yield capture
