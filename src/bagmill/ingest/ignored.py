"""Lists each file in the sources that is no capture, part of one or label file, with the reason."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.label_files import label_files_of
from bagmill.ingest.patterns import has_patterns, why_left_out
from bagmill.ingest.scan_cache import is_forgotten
from bagmill.ingest.sources import SourceScan
from bagmill.project.patterns import matches
from bagmill.readers.names import natural_order, printable

_MOST_ALIKE = 30  # more become one row


def ignored_files(index: CaptureIndex) -> dict[tuple[str, str], str]:
    """The reason, by robot and name. Where robots share a folder, a file is listed once, if none of them takes it."""
    ignored: dict[tuple[str, str], str] = {}
    roots, listed = {scan.robot: _root(index, scan) for scan in index.scans}, set[str]()
    forgotten, taken = index.records.forgotten_names, dict[str, set[str]]()
    for scan in index.scans:
        reasons, root = _ignored_in(index, scan), roots[scan.robot]
        for other in index.scans:
            if reasons and other is not scan and _overlap(root, roots[other.robot]):
                if other.robot not in taken:
                    taken[other.robot] = {roots[other.robot] + name for name in _taken_names(index, other)}
                reasons = {name: why for name, why in reasons.items() if root + name not in taken[other.robot]}
        reasons = {
            name: why
            for name, why in reasons.items()
            if root + name not in listed and not is_forgotten(name, forgotten)
        }
        listed.update(root + name for name in reasons)
        ignored |= {(scan.robot, name): why for name, why in folded_rows(reasons).items()}
    return ignored


def unmatched_patterns(index: CaptureIndex) -> Iterator[str]:
    """The patterns of `include` and `exclude` that match nothing that a robot has or had. They may be mistyped."""
    for scan in index.scans:
        robot, listing = index.project.settings.robots[scan.robot], scan.listing
        if scan.problem or not has_patterns(robot):
            continue
        names = [*(entry.name for entry in (*scan.left_out, *listing.unopened, *listing.captures)), *listing.ignored]
        names += (capture.name for capture in index.records.captures.values() if capture.robot == scan.robot)
        for key, patterns in ("include", robot.include), ("exclude", robot.exclude):
            for pattern in patterns:
                if pattern != "*" and not any(matches(name, pattern) for name in names):
                    yield f"{scan.robot}: `{key}` has {pattern!r}"


def _ignored_in(index: CaptureIndex, scan: SourceScan) -> dict[str, str]:
    robot = index.project.settings.robots[scan.robot]
    reasons = scan.listing.ignored | _stray_label_files(index, scan)
    for name in (name for name in reasons if any(matches(name, pattern) for pattern in robot.exclude)):
        reasons[name] = why_left_out(robot, name)
    # Captures that are left out but archived have rows of their own.
    left_out = map(index.records.captures.__getitem__, index.left_out)
    archived = {capture.name for capture in left_out if capture.robot == scan.robot}
    for entry in (*scan.left_out, *scan.listing.unopened):
        is_erased = scan.left_out_ids.get(entry.name) in index.records.forgotten
        if not is_erased and archived.isdisjoint((entry.name, posixpath.dirname(entry.name))):
            reasons[entry.name] = why_left_out(robot, entry.name)
    return reasons


def _stray_label_files(index: CaptureIndex, scan: SourceScan) -> dict[str, str]:
    strays = {
        name: why for name, why in label_files_of(index, scan).strays.items() if name not in scan.listing.metadata
    }
    # A file that was read before its capture was wiped or renamed has done its work.
    for capture_id, history in index.records.sidecars.items() if strays else ():
        for name in (name for name in (history[-1].files if history else ()) if name in strays):
            if (capture := index.records.captures.get(capture_id)) and capture.robot == scan.robot:
                del strays[name]
    return strays


def _taken_names(index: CaptureIndex, scan: SourceScan) -> Iterator[str]:
    """The names of a robot's captures, of their files and of their label files."""
    robot = index.project.settings.robots[scan.robot]
    start = len(f"{robot.url or index.project.path(robot.source)}".rstrip("/")) + 1
    sets, labels = {}, label_files_of(index, scan)
    for entry in scan.listing.captures:
        yield from (entry.name, *(printable(path[start:]) for path in entry.paths))
        yield from (file.name for file in labels.of_present.get(entry.name, ()))
        if entry.in_set:
            sets[id(entry.in_set)] = entry.in_set
    for in_set in sets.values():
        yield from (printable(in_set.group.folder + name) for name in in_set.group.files)
    yield from (file.name for _, files in labels.of_wiped.values() for file in files)
    yield from scan.listing.metadata


def _root(index: CaptureIndex, scan: SourceScan) -> str:
    """The source's folder or URL, ending in a slash. A source that does not answer is not touched."""
    robot = index.project.settings.robots[scan.robot]
    if robot.url:
        return f"{robot.url}".rstrip("/") + "/"
    path = index.project.path(robot.source)
    return f"{path}/" if scan.problem else os.path.realpath(path.parent if path.is_file() else path) + "/"


def _overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def folded_rows(reasons: dict[str, str]) -> dict[str, str]:
    """Fold many names with one reason and suffix into a pattern, at the deepest folder that has so many."""
    alike = defaultdict(list)
    for name, why in reasons.items():
        suffix = posixpath.splitext(name)[1]
        alike[why, suffix if suffix[1:2].isalpha() and suffix[1:].isalnum() and len(suffix) < 10 else ""].append(name)
    rows = defaultdict(list)
    for (why, suffix), names in alike.items():
        counts = dict.fromkeys(names, 1)
        for depth in range(max(name.count("/") for name in names), -1, -1):
            by_folder = defaultdict(list)
            for name in counts:
                if len(parts := name.rstrip("/").split("/")) > depth:
                    by_folder["/".join(parts[:depth])].append(name)
            for members in (members for members in by_folder.values() if len(members) > _MOST_ALIKE):
                start = os.path.commonprefix(members).rstrip("0123456789")  # noqa: RUF071
                counts[f"{start}*{suffix}"] = sum(map(counts.pop, members))
        for name, count in counts.items():
            rows[name].append(why if count == 1 else f"{count:,} alike: {why}")
    return {name: "; ".join(rows[name]) for name in sorted(rows, key=natural_order)}
