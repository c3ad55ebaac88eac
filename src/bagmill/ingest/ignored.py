"""All that lies in the sources and is no capture, part of one or label file, each with its reason."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator

from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.labels.archiving import label_files_of
from bagmill.ingest.patterns import is_choosy, why_left_out
from bagmill.ingest.scan_cache import is_forgotten
from bagmill.ingest.sources import SourceScan
from bagmill.project.patterns import matches
from bagmill.readers.names import natural_order, printable

_MOST_ALIKE = 30  # more become one row


def ignored_files(index: CaptureIndex, views: list[SourceScan]) -> dict[tuple[str, str], str]:
    """By robot and name. Where robots share a folder, a file is listed once, and only if none of them takes it."""
    found: dict[tuple[str, str], str] = {}
    roots, seen = {view.robot: _root(index, view) for view in views}, set[str]()
    forgotten, taken = index.records.forgotten_names, dict[str, set[str]]()
    for view in views:
        own, root = _passed_over(index, view), roots[view.robot]
        for other in (each for each in views if own and each is not view and _overlap(root, roots[each.robot])):
            if other.robot not in taken:
                taken[other.robot] = {roots[other.robot] + name for name in _taken(index, other)}
            own = {name: why for name, why in own.items() if root + name not in taken[other.robot]}
        own = {name: why for name, why in own.items() if root + name not in seen and not is_forgotten(name, forgotten)}
        seen.update(root + name for name in own)
        found |= {(view.robot, name): why for name, why in folded_rows(own).items()}
    return found


def unmatched_patterns(index: CaptureIndex, views: list[SourceScan]) -> Iterator[str]:
    """Those of `include` and `exclude` that match nothing that a robot has or had. They may be mistyped."""
    for view in views:
        robot, listing = index.project.settings.robots[view.robot], view.listing
        if view.problem or not is_choosy(robot):
            continue
        names = [found.name for found in (*view.left_out, *listing.unopened, *listing.captures)]
        names += [
            *listing.ignored,
            *(each.name for each in index.records.captures.values() if each.robot == view.robot),
        ]
        for key, patterns in ("include", robot.include), ("exclude", robot.exclude):
            for pattern in patterns:
                if pattern != "*" and not any(matches(name, pattern) for name in names):
                    yield f"{view.robot}: `{key}` has {pattern!r}"


def _passed_over(index: CaptureIndex, view: SourceScan) -> dict[str, str]:
    robot, listing = index.project.settings.robots[view.robot], view.listing
    found = listing.ignored | _strays(index, view)
    for name in (name for name in found if any(matches(name, each) for each in robot.exclude)):
        found[name] = why_left_out(robot, name)
    # Those that are archived have rows of their own.
    archived = {
        each.name for each in map(index.records.captures.__getitem__, index.left_out) if each.robot == view.robot
    }
    for each in (*view.left_out, *listing.unopened):
        is_erased = view.left_out_ids.get(each.name) in index.records.forgotten
        if not is_erased and archived.isdisjoint((each.name, posixpath.dirname(each.name))):
            found[each.name] = why_left_out(robot, each.name)
    return found


def _strays(index: CaptureIndex, view: SourceScan) -> dict[str, str]:
    strays = {
        name: why for name, why in label_files_of(index, view).strays.items() if name not in view.listing.metadata
    }
    # One that was read before its capture was wiped or renamed has done its work.
    for capture_id, history in index.records.sidecars.items() if strays else ():
        for name in (name for name in (history[-1].files if history else ()) if name in strays):
            if (capture := index.records.captures.get(capture_id)) and capture.robot == view.robot:
                del strays[name]
    return strays


def _taken(index: CaptureIndex, view: SourceScan) -> Iterator[str]:
    """The names of its captures, and of their files."""
    robot = index.project.settings.robots[view.robot]
    start = len(f"{robot.url or index.project.path(robot.source)}".rstrip("/")) + 1
    sets, labels = {}, label_files_of(index, view)
    for found in view.listing.captures:
        yield from (found.name, *(printable(path[start:]) for path in found.paths))
        yield from (each.name for each in labels.of_present.get(found.name, ()))
        if found.in_set:
            sets[id(found.in_set)] = found.in_set
    for in_set in sets.values():
        yield from (printable(in_set.group.folder + name) for name in in_set.group.files)
    yield from (each.name for _, files in labels.of_wiped.values() for each in files)
    yield from view.listing.metadata


def _root(index: CaptureIndex, view: SourceScan) -> str:
    """With a slash at its end. A source that does not answer is not touched."""
    robot = index.project.settings.robots[view.robot]
    if robot.url:
        return f"{robot.url}".rstrip("/") + "/"
    path = index.project.path(robot.source)
    return f"{path}/" if view.problem else os.path.realpath(path.parent if path.is_file() else path) + "/"


def _overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def folded_rows(reasons: dict[str, str]) -> dict[str, str]:
    """Many names with one reason and suffix become a pattern, for the deepest folder that has so many."""
    alike = defaultdict(list)
    for name, why in reasons.items():
        suffix = posixpath.splitext(name)[1]
        alike[why, suffix if suffix[1:2].isalpha() and suffix[1:].isalnum() and len(suffix) < 10 else ""].append(name)
    rows = defaultdict(list)
    for (why, suffix), names in alike.items():
        counts = dict.fromkeys(names, 1)
        for depth in range(max(each.count("/") for each in names), -1, -1):
            under = defaultdict(list)
            for name in counts:
                if len(parts := name.rstrip("/").split("/")) > depth:
                    under["/".join(parts[:depth])].append(name)
            for members in (each for each in under.values() if len(each) > _MOST_ALIKE):
                start = os.path.commonprefix(members).rstrip("0123456789")  # noqa: RUF071
                counts[f"{start}*{suffix}"] = sum(map(counts.pop, members))
        for name, count in counts.items():
            rows[name].append(why if count == 1 else f"{count:,} alike: {why}")
    return {name: "; ".join(rows[name]) for name in sorted(rows, key=natural_order)}
