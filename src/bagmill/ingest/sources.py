"""Lists every robot's source, and sorts its entries into known, new, waiting and left out."""

import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

from bagmill.ingest.labels.matching import LabelFiles
from bagmill.ingest.patterns import has_patterns
from bagmill.ingest.scan_cache import ScanCache
from bagmill.project.load import Project
from bagmill.readers.captures import open_capture
from bagmill.readers.datasets.listing import Earlier, Note
from bagmill.readers.datasets.registry import plugins_by_suffix
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.discovery.entries import Listing, SourceEntry
from bagmill.readers.discovery.folders import list_source
from bagmill.readers.discovery.servers import list_remote
from bagmill.remote.connections import server_kind
from bagmill.remote.server import UnreachableError
from bagmill.remote.urls import Url
from bagmill.store.fetches import note_fetches, read_fetches
from bagmill.store.keys import key_of
from bagmill.store.records import Records
from bagmill.store.store import Store

ANSWER_WITHIN_S = 20
Seen = Callable[[str], list[str] | None]  # for a name, its signature and its capture's ID at the last scan
# By store and robot. The sensor scans each minute and saves nothing, yet should not open ignored files again.
_last_notes: dict[tuple[Path, str], dict[str, Note]] = {}


def never_seen(name: str) -> None:
    return None


@dataclass(frozen=True)
class SourceScan:
    """What one robot's source holds."""

    robot: str
    listing: Listing
    known: Sequence[tuple[SourceEntry, str]] = ()  # unchanged since they were archived, with the capture's ID
    new: Sequence[SourceEntry] = ()
    waiting: Sequence[SourceEntry] = ()  # not closed, and changed too lately
    left_out: Sequence[SourceEntry] = ()  # by `include` or `exclude`
    left_out_ids: Mapping[str, str] = field(default_factory=dict)  # by name, of those that an earlier run took
    seen: Seen = never_seen
    label_files: LabelFiles | None = None  # once they are matched to captures

    @property
    def problem(self) -> str | None:
        return f"{self.listing.errors[0]}. Check its `source`." if self.listing.errors else None

    @property
    def ahead(self) -> list[SourceEntry]:
        """Waiting entries that a remote clock dates in the future, so that only ours can tell when they settle."""
        now_s = time.time() + 60
        return [entry for entry in self.waiting if entry.modified_s > now_s]


def scan_sources(
    project: Project, scan_cache: ScanCache, within_s: float | None = None, only: str | None = None
) -> list[SourceScan]:
    """List every robot, or `only` one. Servers are listed side by side; one slower than `within_s` is unreachable."""
    began = time.monotonic()
    robots = {name: robot for name, robot in project.settings.robots.items() if only in (None, name)}
    for url in (robot.url for robot in robots.values() if robot.url):
        server_kind(url)  # raises if its extra is not installed
    remote = {
        name: _in_background(partial(_scan_server, project, name, robot.url, scan_cache))
        for name, robot in robots.items()
        if robot.url
    }
    paths = {name: project.path(robot.source) for name, robot in robots.items() if not robot.url}
    answering, scans = _answering(paths), {}
    for name, path in paths.items():
        seen, listing = scan_cache.seen(name), Listing(errors=[f"{path} does not answer within {ANSWER_WITHIN_S} s"])
        if name in answering:
            earlier = _earlier(project, name, scan_cache, seen, scan_cache.signatures(name))
            listing = list_source(path, project.store_path, earlier, _wanted(project, name, scan_cache))
        scans[name] = _classified(project, name, listing, seen, {})
    wait(remote.values(), None if within_s is None else max(0, began + within_s - time.monotonic()))
    for name, future in remote.items():
        slow = Listing(errors=[f"{robots[name].source} takes long to list"])
        scans[name] = future.result() if future.done() else SourceScan(name, slow)
    return [scans[name] for name in robots]


def _scan_server(project: Project, robot: str, url: Url, scan_cache: ScanCache) -> SourceScan:
    is_cached = scan_cache.urls.get(robot) == key_of(str(url))
    seen = scan_cache.seen(robot) if is_cached else read_fetches(Store(project.store_path), str(url))
    listing = list_remote(
        url,
        _earlier(project, robot, scan_cache, seen, scan_cache.signatures(robot) if is_cached else {}),
        _wanted(project, robot, scan_cache),
        skip=[home for name, dataset in project.settings.datasets.items() if (home := dataset.home(name))],
        takes=project.settings.robots[robot].takes,
    )
    # A bucket has no folders, so a mistyped prefix only shows by being empty.
    is_empty = not (listing.captures or listing.sidecars or listing.unopened or listing.refused or listing.errors)
    if is_empty and url.scheme == "s3" and robot not in scan_cache.with_bags:
        listing.errors.append(f"{url} holds no capture yet")
    try:
        return _classified(project, robot, listing, seen, scan_cache.ahead.get(robot, {}))
    except UnreachableError as error:
        return SourceScan(robot, Listing(errors=[str(error)]), seen=seen)


def _earlier(project: Project, robot: str, scan_cache: ScanCache, seen: Seen, signatures: dict[str, str]) -> Earlier:
    notes = scan_cache.notes_of(robot) | _last_notes.get((project.store_path, robot), {})
    return Earlier(signatures, lambda name: (seen(name) or [""])[0], notes)


def _wanted(project: Project, robot: str, scan_cache: ScanCache) -> Wanted:
    profiles = (project.settings.profiles[profile.name] for profile in project.settings.robots[robot].profile)
    wanted = Wanted.of(profiles, plugins_by_suffix(project.plugins), had_bags=robot in scan_cache.with_bags)
    return replace(wanted, layouts=project.layouts[robot])


def _entry_key(entry: SourceEntry) -> str:
    return key_of(entry.name, entry.signature)


def _classified(
    project: Project, name: str, listing: Listing, seen: Seen, first_seen_s: dict[str, float]
) -> SourceScan:
    def archived_id(entry: SourceEntry) -> str:
        signature, capture_id = seen(entry.name) or ("", "")
        return capture_id if capture_id and entry.has(signature) else ""

    robot = project.settings.robots[name]
    _last_notes[project.store_path, name] = listing.notes
    taken, left_out, left_out_ids = list[SourceEntry](), list[SourceEntry](), {}
    if has_patterns(robot):
        for entry in listing.captures:
            (taken if robot.takes(entry.name) else left_out).append(entry)
        listing = replace(listing, captures=taken)
        left_out_ids = {entry.name: old for entry in (*left_out, *listing.unopened) if (old := archived_id(entry))}
    settle_s = project.settings.settle_s if robot.settle_s is None else robot.settle_s
    known, new, waiting = [], list[SourceEntry](), list[SourceEntry]()
    for entry in listing.captures:
        if capture_id := archived_id(entry):
            known.append((entry, capture_id))
            continue
        since_s = min(entry.modified_s, first_seen_s.get(_entry_key(entry), time.time()))
        (new if time.time() - since_s >= settle_s or _was_closed(entry) else waiting).append(entry)
    return SourceScan(name, listing, known, new, waiting, left_out, left_out_ids, seen)


def save_scans(
    project: Project,
    records: Records,
    scans: Sequence[SourceScan],
    before: ScanCache,
    label_files: dict[str, dict[str, list[str]]],
) -> None:
    """Write the scan cache, so that the next scan opens no file that has stayed the same."""
    captures, notes, urls, ahead = (dict(before.captures), dict(before.notes), dict(before.urls), dict(before.ahead))
    for scan in scans:
        robot, url = scan.robot, project.settings.robots[scan.robot].url
        known = {entry.name: [entry.signature, capture_id] for entry, capture_id in scan.known}
        # What is left out counts too, or it would be opened at every scan to tell what it is.
        others = {entry.name: [entry.signature, scan.left_out_ids.get(entry.name, "")] for entry in scan.left_out}
        others |= {entry.name: seen for entry in scan.listing.unopened if (seen := scan.seen(entry.name))}
        captures[robot] = (captures.get(robot, {}) if scan.problem else {}) | others | known
        notes[robot] = (notes.get(robot, {}) if scan.problem else {}) | scan.listing.notes
        if url is None:
            urls.pop(robot, None)
            continue
        note_fetches(records.store, str(url), {name: now for name, now in known.items() if scan.seen(name) != now})
        if not scan.problem:
            ahead[robot] = {key: ahead.get(robot, {}).get(key, time.time()) for key in map(_entry_key, scan.ahead)}
            urls[robot] = key_of(str(url))
    with_bags = sorted({capture.robot for capture in records.captures.values() if not capture.arrays})
    after = ScanCache(captures, before.sidecars | label_files, with_bags, urls, ahead, notes)
    after.save(records.store, records.forgotten, records.forgotten_names)


def _in_background(scan: Callable[[], SourceScan]) -> Future[SourceScan]:
    """Run a scan on a daemon thread, which unlike a pool's does not keep the program from ending."""
    future = Future[SourceScan]()

    def work() -> None:
        try:
            future.set_result(scan())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def _answering(paths: dict[str, Path]) -> set[str]:
    """A dead network mount blocks whoever touches it, so each source is first touched from a thread."""
    threads = {
        name: threading.Thread(target=os.access, args=(path, os.R_OK), daemon=True) for name, path in paths.items()
    }
    for thread in threads.values():
        thread.start()
    deadline = time.monotonic() + ANSWER_WITHIN_S
    for thread in threads.values():
        thread.join(max(0, deadline - time.monotonic()))
    return {name for name, thread in threads.items() if not thread.is_alive()}


def _was_closed(entry: SourceEntry) -> bool:
    try:
        return _cached_is_closed(entry) if entry.is_remote else _is_closed(entry)
    except FileNotFoundError:
        return False
    except UnreachableError:
        raise
    except OSError:
        return True  # archiving it will fail, and say why


def _is_closed(entry: SourceEntry) -> bool:
    with open_capture(entry.files) as recording:
        return recording.was_closed()


# The sensor scans each minute, and a remote file that waits is read again only if it has changed.
_cached_is_closed = lru_cache(maxsize=4096)(_is_closed)
