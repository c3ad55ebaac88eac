"""Follows the archived captures that change robots, come back in an earlier form, or move in or out of `exclude`."""

import posixpath
from collections import defaultdict

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.sources import SourceScan
from bagmill.readers.datasets.listing import SET_MARK
from bagmill.readers.discovery.folders import SourceEntry
from bagmill.readers.names import stem
from bagmill.store.records import Capture


def follow_moves(index: CaptureIndex, view: SourceScan) -> None:
    """`survey.in_sources` is complete."""
    robots, records = index.project.settings.robots, index.records
    for found, capture_id in view.known:
        if capture_id in index.left_out:
            # Another robot takes it now, or it has moved to where its own does.
            records.amend(records.captures[capture_id], robot=view.robot, name=found.name)
            del index.left_out[capture_id]
        elif (capture := records.captures.get(capture_id)) and capture.robot not in robots:
            records.amend(capture, robot=view.robot)
    if view.left_out or view.listing.unopened:
        _follow_out(index, view)


def _follow_out(index: CaptureIndex, view: SourceScan) -> None:
    """What was moved to where `exclude` leaves it out is not opened, but known by its file's name, size and time."""
    robots, records, missing = index.project.settings.robots, index.records, defaultdict(set)
    for capture in records.captures.values():
        is_ours = capture.robot == view.robot or capture.robot not in robots
        if is_ours and capture.id not in index.in_sources and capture.id not in index.left_out:
            sighted, owner = view.seen(capture.name) or ("", "")
            for signature in {capture.signature, *([sighted] if owner == capture.id else [])}:
                missing[_looks(capture.name, signature)].add(capture.id)
    for found in (*view.left_out, *view.listing.unopened) if missing else ():
        ids = {view.left_out_ids.get(found.name, "")} - {""} or missing.get(_looks(found.name, found.signature), set())
        ids = {each for each in ids if each in records.captures and each not in index.successors}
        if len(ids) == 1 and (capture_id := ids.pop()) not in index.in_sources and capture_id not in index.left_out:
            capture = records.captures[capture_id]
            if capture.robot == view.robot or capture.robot not in robots:
                records.amend(capture, robot=view.robot, name=found.name)
                index.left_out[capture_id] = ""


def _looks(name: str, signature: str) -> tuple[str, ...]:
    """What a move leaves as it was."""
    files = signature.partition(SET_MARK)[0].split()
    return posixpath.basename(name), *(each.rpartition(":")[0] for each in files)


def follow_returns(index: CaptureIndex, view: SourceScan) -> None:
    """An earlier form of an episode that is put back under its name is the current one again."""
    records = index.records
    broken = defaultdict(list)
    for each in records.captures.values():
        is_unreadable = each.arrays and not each.arrays["numbers"] and each.robot == view.robot
        if is_unreadable and each.id not in index.in_sources and each.id not in index.successors:
            broken[each.name].append(each)
    for found, capture_id in view.known:
        if (capture_id not in index.successors and not broken) or not (capture := records.captures.get(capture_id)):
            continue
        if not capture.arrays or not capture.arrays["numbers"]:
            continue
        for each in (*broken.pop(found.name, ()), *broken.pop(_set_name(found), ())):
            records.amend(each, part_of=capture.id)
        current = records.captures.get(index.current(capture_id))
        if current and current.id not in index.in_sources and _replaces(capture, found, current):
            newest, turn = current.put_back or (current.id, 0)
            records.amend(capture, arrays=capture.arrays | {"put_back": [newest, turn + 1]})


def _set_name(found: SourceEntry) -> str:
    return found.in_set.set_name if found.in_set else found.name


def _replaces(earlier: Capture, found: SourceEntry, current: Capture) -> bool:
    if not earlier.arrays or not current.arrays or earlier.part_of:
        return False
    if stem(_set_name(found)) != stem(current.arrays["set"]) and stem(found.name) != stem(current.name):
        return False  # it is an old copy that lies elsewhere
    # Videos are often deleted to make room, and that is no correction.
    has_same_rows = earlier.arrays["numbers"] == current.arrays["numbers"]
    return not (has_same_rows and earlier.arrays["cameras"] < current.arrays["cameras"])
