"""Amends the records of captures that change robots, come back in an earlier form, or move in or out of `exclude`."""

import posixpath
from collections import defaultdict
from dataclasses import replace

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.sources import SourceScan
from bagmill.readers.datasets.listing import SET_MARK
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.readers.names import stem
from bagmill.store.records import Capture


def follow_moves(index: CaptureIndex) -> CaptureIndex:
    """Give each capture the robot and name under which a source has it now. Returns the index after that."""
    robots, records, left_out = index.project.settings.robots, index.records, set(index.left_out)
    for scan in index.scans:
        for entry, capture_id in scan.known:
            if capture_id in left_out:
                # Another robot takes it now, or it has moved to where its own robot does.
                records.amend(records.captures[capture_id], robot=scan.robot, name=entry.name)
                left_out.remove(capture_id)
            elif (capture := records.captures.get(capture_id)) and capture.robot not in robots:
                records.amend(capture, robot=scan.robot)
        if scan.left_out or scan.listing.unopened:
            left_out |= _follow_into_exclude(index, scan, left_out)
    return replace(index)


def _follow_into_exclude(index: CaptureIndex, scan: SourceScan, left_out: set[str]) -> set[str]:
    """A file that `exclude` leaves out is not opened, so it is known by its name, size and time. Returns the IDs."""
    robots, records, moved = index.project.settings.robots, index.records, set[str]()

    def is_missing(capture: Capture) -> bool:
        is_this_robots = capture.robot == scan.robot or capture.robot not in robots
        return is_this_robots and not any(capture.id in ids for ids in (index.in_sources, left_out, moved))

    missing = defaultdict(set)
    for capture in filter(is_missing, records.captures.values()):
        last_signature, owner = scan.seen(capture.name) or ("", "")
        for signature in {capture.signature, *([last_signature] if owner == capture.id else [])}:
            missing[_kept_by_a_move(capture.name, signature)].add(capture.id)
    for entry in (*scan.left_out, *scan.listing.unopened) if missing else ():
        ids = {scan.left_out_ids.get(entry.name, "")} - {""} or missing[_kept_by_a_move(entry.name, entry.signature)]
        matches = [records.captures[old] for old in ids if old in records.captures and old not in index.successors]
        if len(matches) == 1 and is_missing(matches[0]):
            records.amend(matches[0], robot=scan.robot, name=entry.name)
            moved.add(matches[0].id)
    return moved


def _kept_by_a_move(name: str, signature: str) -> tuple[str, ...]:
    """The file's name, and the size and modification time of each of its parts."""
    files = signature.partition(SET_MARK)[0].split()
    return posixpath.basename(name), *(file.rpartition(":")[0] for file in files)


def follow_returns(index: CaptureIndex) -> CaptureIndex:
    """Make an episode's earlier form current again if it was put back under its name. Returns the index after that."""
    records = index.records
    for scan in index.scans:
        unreadable = defaultdict(list)
        for old in index.current_captures():
            if old.arrays and not old.arrays["numbers"] and old.robot == scan.robot and old.id not in index.in_sources:
                unreadable[old.name].append(old)
        for entry, capture_id in scan.known:
            capture = records.captures.get(capture_id) if unreadable or capture_id in index.successors else None
            if not capture or not capture.arrays or not capture.arrays["numbers"]:
                continue
            for old in (*unreadable.pop(entry.name, ()), *unreadable.pop(_set_name(entry), ())):
                records.amend(old, part_of=capture.id)
            current = records.captures.get(index.current(capture_id))
            if current and current.id not in index.in_sources and _replaces(capture, entry, current):
                newest, turn = current.put_back or (current.id, 0)
                records.amend(capture, arrays=capture.arrays | {"put_back": [newest, turn + 1]})
    return replace(index)


def _set_name(entry: SourceEntry) -> str:
    return entry.in_set.set_name if entry.in_set else entry.name


def _replaces(earlier: Capture, entry: SourceEntry, current: Capture) -> bool:
    if not earlier.arrays or not current.arrays or earlier.part_of:
        return False
    if stem(_set_name(entry)) != stem(current.arrays["set"]) and stem(entry.name) != stem(current.name):
        return False  # it is an old copy that lies elsewhere
    # Videos are often deleted to make room, and that is no correction.
    has_same_rows = earlier.arrays["numbers"] == current.arrays["numbers"]
    return not (has_same_rows and earlier.arrays["cameras"] < current.arrays["cameras"])
