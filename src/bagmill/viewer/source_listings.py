"""Lists each robot's source in the background, again and again, but never more often than it can bear."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from bagmill.errors import explain
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan, scan_sources
from bagmill.project.load import Project
from bagmill.readers.discovery.entries import Listing
from bagmill.store.keys import key_of

FOLDER_EVERY_S, SERVER_EVERY_S = 1, 60
_REST = 10  # the least pause after a listing, as a multiple of the time that it took
_PATIENCE_S = 0.3  # a listing that takes longer is used by a later look
_AT_ONCE = 32


@dataclass(frozen=True)
class Listed:
    scan: SourceScan
    digest: str  # of all that the status takes from the scan
    basis: object  # the settings and scan cache that it was made with
    due_s: float  # when to list again, on the monotonic clock


class SourceListings:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._done: dict[str, Listed] = {}
        self._running: dict[str, Future[Listed]] = {}

    def now(self, project: Project, scan_cache: ScanCache, basis: object, *, fresh: bool) -> dict[str, Listed]:
        """By robot, without those whose listing is still awaited. With `fresh`, all are listed anew and waited for.

        `basis` changes with the settings and the scan cache, after which an earlier listing would mistake what is new.
        """
        robots = project.settings.robots
        self._collect()
        started = []
        for robot in robots:
            last = self._done.get(robot)
            is_due = last is None or last.basis != basis or time.monotonic() >= last.due_s
            if fresh or (is_due and robot not in self._running):
                self._running[robot] = self._pool.submit(_list, project, scan_cache, robot, basis)
                started.append(self._running[robot])
        wait(started, None if fresh else _PATIENCE_S)
        self._collect()
        # A robot that was away counts as away until it is heard from.
        known = {robot: self._done[robot] for robot in robots if robot in self._done}
        return {robot: last for robot, last in known.items() if last.basis == basis or _is_away(last.scan)}

    def _collect(self) -> None:
        for robot in [robot for robot, future in self._running.items() if future.done()]:
            self._done[robot] = self._running.pop(robot).result()


def _is_away(scan: SourceScan) -> bool:
    return bool(scan.problem) and not scan.listing.captures


def _list(project: Project, scan_cache: ScanCache, robot: str, basis: object) -> Listed:
    began_s = time.monotonic()
    try:
        [scan] = scan_sources(project, scan_cache, only=robot)
    except Exception as error:
        scan = SourceScan(robot, Listing(errors=[explain(error).rstrip(".")]))
    listing = scan.listing
    groups = listing.captures, listing.sidecars, listing.unopened, scan.new, scan.waiting, scan.left_out
    entries = [[(entry.name, entry.signature) for entry in group] for group in groups]
    digest = key_of(entries, listing.errors, listing.refused, listing.ignored)
    least_s = SERVER_EVERY_S if project.settings.robots[robot].url else FOLDER_EVERY_S
    # Waiting for a source that does not answer costs it nothing.
    rest_s = 0 if _is_away(scan) else _REST * (time.monotonic() - began_s)
    return Listed(scan, digest, basis, time.monotonic() + max(least_s, rest_s))
