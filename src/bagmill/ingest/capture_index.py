"""The archived captures at one moment: which are current, their labels and dates, and where their files lie."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

from bagmill.ingest.dating import Dating
from bagmill.ingest.joins import Extents, JoinedCapture, Joins, find_joins
from bagmill.ingest.labels.given import GivenLabels
from bagmill.ingest.location import NOWHERE, CaptureLocation
from bagmill.ingest.patterns import has_patterns, why_left_out
from bagmill.ingest.scan_cache import ScanCache
from bagmill.ingest.sources import SourceScan, scan_sources
from bagmill.plugins.plugin import Plugin
from bagmill.project.load import Project
from bagmill.readers.datasets.registry import plugin_for, plugins_by_suffix
from bagmill.readers.discovery.entries import SourceEntry
from bagmill.store.records import Capture, Records
from bagmill.store.store import Store

Key = TypeVar("Key")


@dataclass(frozen=True, eq=False, repr=False)
class CaptureIndex:
    """Each answer is worked out once. Whoever adds to `records` goes on with a new index."""

    project: Project
    store: Store
    records: Records
    scans: Sequence[SourceScan] = ()  # one for each robot, if the sources were listed
    in_sources: Mapping[str, SourceEntry] = field(default_factory=dict)  # by capture ID

    @classmethod
    def read(cls, project: Project, store: Store) -> Self:
        return cls(project, store, Records.read(store))

    def scan_sources(self, scan_cache: ScanCache | None = None, within_s: float | None = None) -> Self:
        """List every robot's source, which also finds the files of captures that are archived in place."""
        return self.with_scans(scan_sources(self.project, scan_cache or ScanCache.read(self.store), within_s))

    def with_scans(self, scans: Sequence[SourceScan]) -> Self:
        in_sources = {capture_id: entry for scan in scans for entry, capture_id in scan.known}
        return replace(self, scans=scans, in_sources=in_sources)

    @cached_property
    def successors(self) -> dict[str, str]:
        """For each superseded capture's ID, the ID of the current one."""
        return self.records.successors()

    def current(self, capture_id: str) -> str:
        return self.successors.get(capture_id, capture_id)

    def current_captures(self) -> Iterator[Capture]:
        return (capture for capture in self.records.captures.values() if capture.id not in self.successors)

    @cached_property
    def families(self) -> dict[str, list[str]]:
        """For each current capture, the IDs of those that it superseded, oldest first, and then its own."""
        ordered = sorted(self.records.captures.values(), key=lambda form: (form.id not in self.successors, form.size))
        families = grouped(ordered, lambda form: [self.current(form.id)])
        return {capture_id: [form.id for form in forms] for capture_id, forms in families.items()}

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The current captures that their robot's `include` or `exclude` does not take, and why."""
        robots = {name: robot for name, robot in self.project.settings.robots.items() if has_patterns(robot)}
        return {
            capture.id: why_left_out(robot, capture.name)
            for capture in (self.current_captures() if robots else ())
            if (robot := robots.get(capture.robot)) and not robot.takes(capture.name)
        }

    @cached_property
    def given(self) -> GivenLabels:
        return GivenLabels(self.records, self.successors, self.joins.own)

    @cached_property
    def extents(self) -> Extents:
        return Extents(self.store)

    def current_bags(self) -> Iterator[Capture]:
        return (capture for capture in self.current_captures() if not (capture.arrays or capture.id in self.left_out))

    @cached_property
    def joins(self) -> Joins:
        return find_joins(self.project, self.current_bags(), self.extents)

    @cached_property
    def dating(self) -> Dating:
        return Dating(self.project, self.store, self.given, self.files, self.reader_plugin)

    def files(self, capture: Capture) -> CaptureLocation:
        """Where a capture can be read: the archive, or else its source. Empty if it is in neither."""
        if isinstance(capture, JoinedCapture):
            return CaptureLocation.of_joined(list(map(self.files, capture.bags)))
        folder, plugin = self.archive_folder(capture), self.reader_plugin(capture)
        if os.path.isdir(folder):  # noqa: PTH112
            return CaptureLocation(tuple(f"{folder}/{file.name}" for file in capture.files), plugin=plugin)
        entry = self.in_sources.get(capture.id)
        return CaptureLocation.in_source(capture, entry, self.store.scratch, plugin) if entry else NOWHERE

    def reader_plugin(self, capture: Capture) -> Plugin | None:
        """The plug-in that reads this capture, if one does. An episode of a set stays with its set's reader."""
        is_one_file = self.readers and len(capture.files) == 1 and "excerpt" not in (capture.arrays or {})
        return plugin_for(capture.files[0].name, self.readers) if is_one_file else None

    @cached_property
    def readers(self) -> dict[str, Plugin]:
        return plugins_by_suffix(self.project.plugins)

    def archive_folder(self, capture: Capture) -> str:
        """A string, since making a Path for each of a fleet's captures takes seconds."""
        return f"{self.store.raw}/{capture.archive or f'{capture.robot}/{capture.id}'}"

    @cached_property
    def _names(self) -> tuple[dict[str, str], set[str]]:
        def age(capture: Capture) -> tuple[object, ...]:
            return capture.id not in self.successors, capture.archived_at, capture.arrival, capture.size, capture.id

        names, newest, overwritten = {}, dict[str, Capture](), set()
        for capture in self.records.captures.values():
            names[capture.id] = name = partition_name(f"{capture.robot}/{capture.name}")
            if (rival := newest.setdefault(name, capture)) is not capture:
                older, newest[name] = sorted((rival, capture), key=age)
                names[older.id] = partition_name(f"{older.robot}/{older.name} ({older.id[:8]})")
                overwritten.add(older.id)
        return names, overwritten

    @cached_property
    def overwritten(self) -> set[str]:
        """The IDs of the captures whose name a later one has taken."""
        return self._names[1]

    @cached_property
    def partitions(self) -> dict[str, str]:
        """Each capture's name in Dagster and in reports. One that was overwritten has its ID added."""
        return self._names[0]


def partition_name(text: str) -> str:
    """Dagster refuses control characters and three dots, and its UI takes | for a separator."""
    is_plain = text.isprintable() and "|" not in text and "..." not in text
    return text if is_plain else re.sub(r"[\x00-\x1f|]|\.{3,}", "_", text)


def grouped(captures: Iterable[Capture], keys_of: Callable[[Capture], Iterable[Key]]) -> dict[Key, list[Capture]]:
    """The captures under each of their keys, in the order given."""
    groups = defaultdict(list)
    for capture in captures:
        for key in keys_of(capture):
            groups[key].append(capture)
    return dict(groups)
