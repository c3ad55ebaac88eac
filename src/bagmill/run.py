"""One run: the store's lock, the workers, and settings and labels that are read once."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bagmill.formats.contract import Folders
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.sources import SourceScan, scan_sources
from bagmill.project.load import Project
from bagmill.publish.plans import Plans
from bagmill.report import Progress, Report, no_progress
from bagmill.store.store import Store
from bagmill.workers.choice import workers_for
from bagmill.workers.contract import Workers

if TYPE_CHECKING:
    from bagmill.ingest.archive import Ingester


@dataclass(frozen=True)
class Options:
    retry: bool = False  # convert failed captures again
    accept_loss: bool = False  # publish a dataset although a capture that it held no longer converts
    unattended: bool = False  # publish no more often than `publish_every_s`
    only_frees: bool = False  # it makes nothing, and so may begin on a full disk


@dataclass
class Exported:
    folders: Folders
    results: set[tuple[str, str]]


@dataclass
class Run:
    project: Project
    store: Store
    workers: Workers
    options: Options = Options()
    progress: Progress = no_progress
    report: Report = field(default_factory=Report)
    just_hashed: set[str] = field(default_factory=set)
    archivist: "Ingester | None" = None  # one that has begun to copy
    stages_done: set[str] = field(default_factory=set)
    exports: dict[tuple[str, str], Exported] = field(default_factory=dict)  # by dataset and format

    @property
    def is_complete(self) -> bool:
        """Dagster can also materialize a few assets alone."""
        return self.stages_done >= {"archive", "convert", "catalog"}

    @cached_property
    def index(self) -> CaptureIndex:
        return CaptureIndex(self.project, self.store)

    @cached_property
    def sources(self) -> list[SourceScan]:
        views = scan_sources(self.project, self.index.scan_cache)
        self.index.in_sources.update({capture_id: found for view in views for found, capture_id in view.known})
        return views

    @cached_property
    def plans(self) -> Plans:
        """Only for use once conversion is over."""
        _ = self.sources
        return Plans(self.index)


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
            yield Run(project, store, workers, options, progress, Report(refused_workers=workers.refused))
        finally:
            workers.close()
