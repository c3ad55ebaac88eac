"""One run: it holds the store's lock and the workers, and hands each step's result to the next.

    ingest -> convert -> catalog -> export (once for each format) -> publish

The Dagster assets in the top-level `assets/` call these five methods, and `pipelines/launch.py` starts the assets.
An asset can be materialized alone, and then starts from what the store holds.
"""

import gc
import time
from collections.abc import Callable, Collection, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from bagmill.catalog.build import Catalog, build_catalog, write_catalog
from bagmill.catalog.captures_table import not_yet_catalogued
from bagmill.catalog.row_keys import capture_states
from bagmill.catalog.summary import CatalogSummary, summarize
from bagmill.convert.captures import Converted, convert_captures
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.ingest.archive import Ingester
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.captures import Ingested, ingest_captures
from bagmill.noting import note_converted, note_ingested, note_published, noting_error
from bagmill.progress import Progress, no_progress
from bagmill.project.load import Project
from bagmill.publish.export import Export, Exporter
from bagmill.publish.plans import Planner
from bagmill.publish.refusals import forget_refusals
from bagmill.publish.upload import upload_datasets
from bagmill.publish.versions import publish_version
from bagmill.report import Report, first_failures, make_report
from bagmill.store.inventory import take_inventory
from bagmill.store.store import Store
from bagmill.watch import TRY_AGAIN_AFTER_S, note_run
from bagmill.workers.choice import workers_for
from bagmill.workers.contract import Workers


@dataclass(frozen=True)
class Options:
    retry: bool = False  # convert and export again what failed before
    accept_loss: bool = False  # publish a dataset although it loses episodes that it had
    unattended: bool = False  # publish no more often than `publish_every_s`
    only_frees: bool = False  # the command only deletes, so it may start on a full disk


class Run:
    def __init__(self, project: Project, store: Store, workers: Workers, options: Options, progress: Progress) -> None:
        self.project, self.store, self.workers, self.options, self.progress = project, store, workers, options, progress
        self._ingester: Ingester | None = None
        self._summary = CatalogSummary()
        self._steps_done = set[str]()
        self.report = Report()  # until `publish` makes the real one

    def start_copying(self) -> None:
        """Dagster takes seconds to load. Meanwhile the workers load too, and hash and copy the first captures."""
        self._ingester = Ingester(self.project, self.store, self.workers)
        self._ingester.start_copying()

    @noting_error
    def ingest(self) -> Ingested:
        ingester, self._ingester = self._ingester or Ingester(self.project, self.store, self.workers), None
        self.ingested = ingest_captures(ingester, self.workers, self.progress)
        self._steps_done.add("ingest")
        note_ingested(self.store, self.ingested)
        return self.ingested

    @noting_error
    def convert(
        self, on_done: Callable[[CaptureState], None] = lambda _: None, retry: Set[str] = frozenset()
    ) -> Converted:
        """Convert what is out of date. The captures with the IDs under `retry` are tried again if they failed."""
        before = self.converted
        self.converted = convert_captures(
            before,
            self.workers,
            self.progress,
            retry=before.states if self.options.retry else retry,
            announce=not_yet_catalogued(before.results, before.states) | retry,
            just_hashed=self.ingested.just_hashed,
            on_done=on_done,
        )
        self._steps_done.add("convert")
        note_converted(self.store, self.converted)
        return self.converted

    @noting_error
    def update_catalog(self) -> CatalogSummary:
        failures = first_failures(self.ingested.failures, self.converted.failures)
        self._summary = summarize(self.catalog, write_catalog(self.catalog, failures), failures)
        self._steps_done.add("catalog")
        return self._summary

    def export(self, format_name: str) -> list[Export]:
        """Returns the datasets that have this format."""
        self.exports = [self._exporter.export_format(export, format_name) for export in self.exports]
        return [export for export in self.exports if format_name in export.plan.settings.formats]

    @noting_error
    def publish(self, only: Collection[str] | None = None) -> Report:
        """Publish every dataset, or `only` these."""
        ingested, exporter = self.ingested, self._exporter
        self.exports = [
            publish_version(exporter.export_missing_formats(export), self.catalog)
            for export in self.exports
            if only is None or export.plan.name in only
        ]
        if only is None:
            self._steps_done.add("publish")
        uploaded = upload_datasets(self.project, self.store, self.progress)
        take_inventory(self.store)
        note_published(self.store, self.exports, uploaded, self.workers)
        self.report = make_report(
            ingested, self.converted, self.catalog, self._summary, self.exports, uploaded, self.workers.refused
        )
        if self.is_complete:
            deferred = [export.due_s for export in self.exports if export.due_s]
            note_run(ingested.index, deferred + [time.time() + TRY_AGAIN_AFTER_S] * self.report.try_again)
        return self.report

    @property
    def is_complete(self) -> bool:
        """Whether the run has seen everything, which one that materializes only some assets has not."""
        return self._steps_done >= {"ingest", "convert", "catalog", "publish"}

    @property
    def has_converted(self) -> bool:
        return "convert" in self._steps_done

    # A step replaces its own result. Until then, these give what the store holds.

    @cached_property
    def ingested(self) -> Ingested:
        return Ingested(CaptureIndex.read(self.project, self.store).scan_sources())

    @cached_property
    def converted(self) -> Converted:
        results = StoredResults(self.ingested.index)
        return Converted(results, capture_states(results))

    @cached_property
    def catalog(self) -> Catalog:
        return build_catalog(self.converted.results, self.converted.states)

    @cached_property
    def exports(self) -> list[Export]:
        if self.options.retry:
            forget_refusals(self.store.derived)
        return [self._exporter.begin(name) for name in self.project.settings.datasets]

    @cached_property
    def _exporter(self) -> Exporter:
        options = self.options
        return Exporter(Planner(self.catalog), self.workers, self.progress, options.accept_loss, options.unattended)


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """A run keeps objects for every capture, and scanning them again and again would take a third of its time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, 20, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@contextmanager
def open_run(
    load: Callable[[], Project],
    options: Options = Options(),
    progress: Progress = no_progress,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[Run]:
    """Take the store's lock, waiting for it if need be, and get workers."""
    project, waited = load(), False
    store = Store(project.store_path)

    def wait() -> None:
        nonlocal waited
        waited = True
        on_wait()

    with store.locked(wait, only_frees=options.only_frees), _rare_garbage_collection():
        # A run that waited must not undo what the one before it did with newer settings.
        if waited and (newer := load()).store_path == store.root:
            project = newer
        workers = workers_for(project.settings, store.scratch)
        try:
            yield Run(project, store, workers, options, progress)
        finally:
            workers.close()
