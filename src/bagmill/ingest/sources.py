"""Looks at every robot's source, and sorts what is there by what a run would do with it."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

from bagmill.ingest.labels.matching import LabelFiles
from bagmill.ingest.patterns import is_choosy
from bagmill.ingest.scan_cache import ScanCache
from bagmill.project.load import Project
from bagmill.readers.datasets.listing import Earlier, Note
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.discovery.folders import Listing, SourceEntry, list_source
from bagmill.readers.discovery.servers import list_remote
from bagmill.readers.messages.recording import Recording
from bagmill.remote.connections import server_kind
from bagmill.remote.server import UnreachableError
from bagmill.remote.urls import Url
from bagmill.store.fetches import read_fetches
from bagmill.store.keys import key_of
from bagmill.store.store import Store

ANSWER_WITHIN_S = 20

Seen = Callable[[str], list[str] | None]  # by name, a signature and its capture's ID

# By store and robot. The sensor looks each minute and saves nothing, and should not open again what it found ignorable.
_last_notes: dict[tuple[Path, str], dict[str, Note]] = {}


def never_seen(name: str) -> None:
    return None


@dataclass
class SourceScan:
    robot: str
    listing: Listing
    known: list[tuple[SourceEntry, str]] = field(default_factory=list)  # unchanged, with the capture's ID
    new: list[SourceEntry] = field(default_factory=list)
    waiting: list[SourceEntry] = field(default_factory=list)
    left_out: list[SourceEntry] = field(default_factory=list)  # by `include` or `exclude`
    left_out_ids: dict[str, str] = field(default_factory=dict)  # by name, of those that an earlier run took
    seen: Seen = never_seen  # before this look; only until its captures are archived
    label_files: LabelFiles | None = None  # once they are matched

    @property
    def problem(self) -> str | None:
        return f"{self.listing.errors[0]}. Check its `source`." if self.listing.errors else None

    @property
    def ahead(self) -> list[SourceEntry]:
        """Waiting, and dated in the future by a remote clock, so that only our own can tell when they have settled."""
        now_s = time.time() + 60
        return [each for each in self.waiting if each.modified_s > now_s]


def scan_sources(project: Project, scan_cache: ScanCache, within_s: float | None = None) -> list[SourceScan]:
    """Servers are asked side by side. One that takes longer than `within_s` counts as away."""
    began, robots = time.monotonic(), project.settings.robots
    for url in (robot.url for robot in robots.values() if robot.url):
        server_kind(url)
    remote = {
        name: _in_background(partial(_look_at_server, project, name, robot.url, scan_cache))
        for name, robot in robots.items()
        if robot.url
    }
    paths = {name: project.path(robot.source) for name, robot in robots.items() if not robot.url}
    answering, views = _answering(paths), {}
    for name, path in paths.items():
        seen, listing = scan_cache.seen(name), Listing(errors=[f"{path} does not answer within {ANSWER_WITHIN_S} s"])
        if name in answering:
            earlier = _earlier(project, name, scan_cache, seen, scan_cache.signatures(name))
            listing = list_source(path, project.store_path, earlier, _wanted(project, name, scan_cache))
        views[name] = _sorted(project, SourceScan(name, listing, seen=seen), {})
    wait(remote.values(), None if within_s is None else max(0, began + within_s - time.monotonic()))
    for name, future in remote.items():
        slow = Listing(errors=[f"{robots[name].source} takes long to list"])
        views[name] = future.result() if future.done() else SourceScan(name, slow)
    return [views[name] for name in robots]


def _look_at_server(project: Project, robot: str, url: Url, scan_cache: ScanCache) -> SourceScan:
    is_sighted = scan_cache.urls.get(robot) == key_of(str(url))
    seen = scan_cache.seen(robot) if is_sighted else read_fetches(Store(project.store_path), str(url))
    listing = list_remote(
        url,
        _earlier(project, robot, scan_cache, seen, scan_cache.signatures(robot) if is_sighted else {}),
        _wanted(project, robot, scan_cache),
        skip=[each.url / name for name, each in project.settings.datasets.items() if each.url],
        takes=project.settings.robots[robot].takes,
    )
    # A bucket has no folders, so a mistyped prefix only shows by being empty.
    is_empty = not (listing.captures or listing.sidecars or listing.unopened or listing.refused or listing.errors)
    if is_empty and url.scheme == "s3" and robot not in scan_cache.with_bags:
        listing.errors.append(f"{url} holds no capture yet")
    view = SourceScan(robot, listing, seen=seen)
    try:
        return _sorted(project, view, scan_cache.ahead.get(robot, {}))
    except UnreachableError as error:
        return SourceScan(robot, Listing(errors=[str(error)]), seen=seen)


def _earlier(project: Project, robot: str, scan_cache: ScanCache, seen: Seen, signatures: dict[str, str]) -> Earlier:
    notes = scan_cache.notes_of(robot) | _last_notes.get((project.store_path, robot), {})
    return Earlier(signatures, lambda name: (seen(name) or [""])[0], notes)


def _wanted(project: Project, robot: str, scan_cache: ScanCache) -> Wanted:
    profiles = (project.settings.profiles[each.name] for each in project.settings.robots[robot].profile)
    return Wanted.of(profiles, had_bags=robot in scan_cache.with_bags)


def mark_of(found: SourceEntry) -> str:
    return key_of(found.name, found.signature)


def _sorted(project: Project, view: SourceScan, first_seen_s: dict[str, float]) -> SourceScan:
    robot = project.settings.robots[view.robot]
    _last_notes[project.store_path, view.robot] = view.listing.notes
    if is_choosy(robot):
        listed, view.listing.captures = view.listing.captures, []
        for found in listed:
            (view.listing.captures if robot.takes(found.name) else view.left_out).append(found)
        for found in (*view.left_out, *view.listing.unopened):
            signature, capture_id = view.seen(found.name) or ("", "")
            view.left_out_ids |= {found.name: capture_id} if capture_id and found.has(signature) else {}
    settle_s = project.settings.settle_s if robot.settle_s is None else robot.settle_s
    for found in view.listing.captures:
        signature, capture_id = view.seen(found.name) or ("", "")
        if capture_id and found.has(signature):
            view.known.append((found, capture_id))
            continue
        since_s = min(found.modified_s, first_seen_s.get(mark_of(found), time.time()))
        is_ready = time.time() - since_s >= settle_s or _was_closed(found)
        (view.new if is_ready else view.waiting).append(found)
    return view


def _in_background(look: Callable[[], SourceScan]) -> Future[SourceScan]:
    """On a daemon thread, which unlike a pool's does not keep the program from ending."""
    future = Future[SourceScan]()

    def work() -> None:
        try:
            future.set_result(look())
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


def _was_closed(found: SourceEntry) -> bool:
    try:
        return _remembered_closure(found) if found.is_remote else _closure(found)
    except FileNotFoundError:
        return False
    except UnreachableError:
        raise
    except OSError:
        return True  # taking it will fail, and say why


def _closure(found: SourceEntry) -> bool:
    with Recording(found.files) as recording:
        return recording.was_closed()


# The sensor looks each minute, and a file that waits is read again only if it has changed.
_remembered_closure = lru_cache(maxsize=4096)(_closure)
