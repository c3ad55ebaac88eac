"""What `bagmill.open` returns. Each command is one of these methods.

Imports are inside the methods, so that a question about the catalog does not wait for Dagster or the codecs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bagmill.errors import BagmillError, listed
from bagmill.progress import Progress, no_progress
from bagmill.project.load import Project, find_project, load_project
from bagmill.store.store import Store
from bagmill.store.versions import Version, dataset_names, find_version, known_versions

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    import polars as pl

    from bagmill.commands.diff import Difference
    from bagmill.commands.episode.opened_episode import OpenedEpisode
    from bagmill.commands.forget import Erasure
    from bagmill.commands.gc import Garbage
    from bagmill.commands.label import Labelled, Labeller
    from bagmill.commands.status import Status
    from bagmill.commands.verify import Verified
    from bagmill.report import Report
    from bagmill.run import Run


class Mill:
    """A project. Its file is read afresh by each call."""

    def __init__(
        self,
        project: str | Path | None = None,
        progress: Progress = no_progress,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        self.root = find_project(project)
        self._progress, self._on_wait = progress, on_wait
        self.store_path = self.settings().store_path

    def __repr__(self) -> str:
        return f"bagmill.open({str(self.root)!r})"

    def settings(self) -> Project:
        return load_project(self.root)

    def run(self, *, retry: bool = False, accept_loss: bool = False) -> Report:
        """Bring everything up to date, by materializing the Dagster assets."""
        with self._locked(retry=retry, accept_loss=accept_loss) as run:
            run.start_copying()
            from bagmill.pipelines.launch import materialize

            materialize(run)
            return run.report

    def status(self) -> Status:
        """What the next run would do, and why."""
        from bagmill.commands.status import find_status

        return find_status(self.settings(), self._store())

    def episodes(
        self,
        where: str | None = None,
        *,
        task: str | None = None,
        success: bool | None = None,
        robot: str | None = None,
    ) -> pl.DataFrame:
        """The catalog's rows that match all that is given. `where` is a SQL condition."""
        from bagmill.catalog.query import collect

        return collect(self.scan_episodes(where, task=task, success=success, robot=robot), where)

    def scan_episodes(
        self,
        where: str | None = None,
        *,
        task: str | None = None,
        success: bool | None = None,
        robot: str | None = None,
    ) -> pl.LazyFrame:
        """The same rows, not yet read."""
        from bagmill.catalog.query import select_rows

        return select_rows(self._store().catalog / "episodes.parquet", where, task=task, success=success, robot=robot)

    def episode(self, episode_id: str) -> OpenedEpisode:
        """Its arrays and frames, as in `.state`, `.action` and `.frames("top")[10]`."""
        from bagmill.catalog.query import scan
        from bagmill.commands.episode.opened_episode import OpenedEpisode

        captures = scan(self._store().catalog / "captures.parquet")
        return OpenedEpisode(self.settings(), self._store(), self.scan_episodes(), captures, episode_id)

    def spans(self, where: str | None = None) -> pl.DataFrame:
        """A row for each cut, split and annotated span. `where` is a SQL condition on those rows."""
        from bagmill.catalog.query import collect, select_rows

        return collect(select_rows(self._store().catalog / "spans.parquet", where), where)

    def captures(
        self, where: str | None = None, *, status: str | None = None, robot: str | None = None
    ) -> pl.DataFrame:
        """A row for every capture, with the reason where it was not converted."""
        from bagmill.catalog.query import collect, select_rows

        return collect(
            select_rows(self._store().catalog / "captures.parquet", where, status=status, robot=robot), where
        )

    def dataset(self, name: str) -> Path:
        """The folder of a version, such as `pick` (the newest) or `pick/v2`."""
        return self._version(name).path

    def lineage(self, of: str | Path) -> dict[str, Any]:
        """From a dataset, episode, capture or calibration, or the path of an exported set."""
        from bagmill.commands.lineage import Tracer, trace_copy

        tracer = Tracer(self._store())
        is_name = isinstance(of, str) and not Path(of).is_absolute() and self._names_version(of)
        if not is_name and (copy := trace_copy(Path(of))):
            return copy | ({"published_as": tracer.version_with_key(copy["key"])} if "key" in copy else {})
        return tracer.trace(str(of))

    def diff(self, old: str, new: str | None = None) -> Difference:
        """Compare two versions, such as `pick/v1` and `pick/v2`. One alone is compared with the one before it."""
        from bagmill.commands.diff import diff_versions

        store, first = self._store(), self._version(old, or_removed=True)
        if new is not None:
            return diff_versions(store, first, self._version(new, or_removed=True))
        earlier = [version for version in known_versions(store, first.dataset) if version.number < first.number]
        if not earlier:
            raise BagmillError(f"{first} has no earlier version to compare it with.")
        return diff_versions(store, earlier[-1], first)

    def latency(self, where: str | None = None, *, robot: str | None = None, write: bool | str = False) -> pl.DataFrame:
        """How much later each camera is stamped than the joints. `write`, or an ID, adds that as a calibration."""
        from bagmill.commands.calibrating import check_id, write_latencies
        from bagmill.commands.latency import measure_latencies, table_of
        from bagmill.ingest.capture_index import CaptureIndex

        project, wanted = self.settings(), write if isinstance(write, str) else None
        if wanted is not None:
            check_id(project, [robot] if robot else list(project.settings.robots), wanted)
        found = measure_latencies(CaptureIndex.read(project, self._store()), robot, where, self._progress)
        return table_of(found if write is False else write_latencies(project, found, wanted))

    def label(
        self,
        ids: str | Iterable[str] = (),
        labels: Mapping[str, Any] | None = None,
        *,
        where: str | None = None,
        **more: Any,
    ) -> Labelled:
        """Label episodes or captures by ID or name, or the episodes that match `where`. None clears a label.

        With `from_s` and `to_s`, or `at_s`, the labels are those of a span of each episode.
        """
        ids, labels = [ids] if isinstance(ids, str) else list(ids), {**(labels or {}), **more}
        if bool(ids) == (where is not None):
            raise BagmillError("Say what to label with IDs or with a condition, but not both.")
        return self._labeller().by_id(ids, labels) if where is None else self._labeller().by_condition(where, labels)

    def label_from_csv(self, path: str | Path) -> Labelled:
        from bagmill.commands.label_sheets import label_by_sheet
        from bagmill.ingest.capture_index import CaptureIndex

        return label_by_sheet(CaptureIndex.read(self.settings(), self._store()), Path(path))

    def undo_label(self, change: str = "last") -> Labelled:
        """Take back one change of labels by its ID, or this user's last."""
        return self._labeller().undo(change)

    def label_history(self, of: str) -> list[dict[str, Any]]:
        return self._labeller().history(of)

    def verify(self) -> Verified:
        from bagmill.commands.verify import verify_store

        with self._locked() as run:
            return verify_store(run.project, run.store, run.workers, run.progress)

    def gc(self, *, dry_run: bool = False) -> Garbage:
        from bagmill.commands.gc import collect_garbage
        from bagmill.ingest.capture_index import CaptureIndex

        with self._locked(only_frees=True) as run:
            return collect_garbage(CaptureIndex.read(run.project, run.store), dry_run=dry_run)

    def forget(self, capture: str, confirm: Callable[[Erasure], bool]) -> Erasure | None:
        """Erase a capture and all that came from it, if `confirm` agrees to what it is shown."""
        from bagmill.commands.forget import erase, plan_erasure
        from bagmill.ingest.capture_index import CaptureIndex
        from bagmill.pipelines.erasure import erase_history

        # The lock is given up while a person thinks, so what they agreed to is checked again under it.
        shown = None
        while True:
            with self._locked() as run:
                index = CaptureIndex.read(run.project, run.store).scan_sources()
                erasure = plan_erasure(index, capture)
                if shown and (shown.captures, shown.versions) == (erasure.captures, erasure.versions):
                    names = [form.name for form in map(index.records.captures.get, erasure.captures) if form]
                    erasure = erase(index, erasure)
                    erase_history(run, [*erasure.captures, *names])
                    return erasure
            if not confirm(shown := erasure):
                return None

    def _store(self) -> Store:
        return Store(self.store_path)

    def _locked(self, **options: bool) -> AbstractContextManager[Run]:
        from bagmill.run import Options, open_run

        return open_run(self.settings, Options(**options), self._progress, self._on_wait)

    def _labeller(self) -> Labeller:
        from bagmill.commands.label import Labeller
        from bagmill.ingest.capture_index import CaptureIndex

        project, store = self.settings(), self._store()
        return Labeller(store, lambda: CaptureIndex.read(project, store))

    def _names_version(self, text: str) -> bool:
        return find_version(self._store(), text, or_removed=True) is not None

    def _version(self, text: str, *, or_removed: bool = False) -> Version:
        store, path = self._store(), Path(text).resolve()
        inside = path.is_relative_to(store.datasets.resolve())
        name = str(path.relative_to(store.datasets.resolve())) if inside else text
        if version := find_version(store, name, or_removed=or_removed):
            return version
        raise BagmillError(f"{text!r} is no published dataset. There are: {listed(dataset_names(store))}.")
