"""Runs a format's jobs, and tells the failures that are one episode's from those that are the machine's."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NoReturn

from bagmill.errors import DatasetError, TransientDatasetError, explain, is_transient
from bagmill.formats.contract import FailedEpisodesError, Job
from bagmill.formats.selection import Member
from bagmill.progress import Progress
from bagmill.publish.jobs import dry_run_job, run_job
from bagmill.store.derived import Derived, Result
from bagmill.store.store import Store
from bagmill.workers.compatibility import IncompatibleWorkerError
from bagmill.workers.contract import Workers

DISK_RESERVE = 64 << 20


class WorkerExportContext:
    """Makes a format's results on the run's workers, and notes which were used."""

    def __init__(self, store: Store, workers: Workers, progress: Progress, dataset: str) -> None:
        self._store, self._workers, self._progress, self._dataset = store, workers, progress, dataset
        self.results_written = 0
        self.used: set[tuple[str, str]] = set()

    @property
    def derived(self) -> Derived:
        return self._store.derived

    def make(self, jobs: Sequence[Job]) -> list[Result]:
        found = {(job.kind, job.key): self.derived.get(job.kind, job.key) for job in jobs}
        missing = {(job.kind, job.key): job for job in jobs if found[job.kind, job.key] is None}
        failures = []
        with self._progress(f"{self._dataset}: {jobs[0].kind}" if jobs else "", len(missing)) as advance:
            for job, error in self._outcomes(run_job, missing.values()):
                advance(1)
                self.results_written += not error
                failures += [(job, error)] if error else []
        if failures:
            self._blame(failures)
        self.used.update(found)
        return [found[job.kind, job.key] or self.stored(job.kind, job.key) for job in jobs]

    def make_here(self, job: Job) -> Result:
        if self.derived.get(job.kind, job.key) is None:
            try:
                run_job(self.derived, job)
            except Exception as error:
                self._blame([(job, error)])
            self.results_written += 1
        return self.stored(job.kind, job.key)

    def try_alone(self, jobs: Iterable[Job]) -> list[tuple[Member, Exception]]:
        return [(job.member, error) for job, error in self._outcomes(dry_run_job, jobs) if job.member and error]

    def stored(self, kind: str, key: str) -> Result:
        if (result := self.derived.get(kind, key)) is None:
            self.derived.discard(kind, key)
            raise TransientDatasetError(f"{self.derived.folder(kind, key)} was damaged. The next run makes it again.")
        self.used.add((kind, key))
        return result

    def _outcomes(
        self, work: Callable[[Derived, Job], None], jobs: Iterable[Job]
    ) -> Iterator[tuple[Job, Exception | None]]:
        """Once the machine has failed nothing more is started, but what is running is waited for."""
        stop: list[tuple[Job, Exception]] = []
        for job, error in self._workers.map((job, partial(work, self.derived, job)) for job in jobs if not stop):
            stop += [(job, error)] if error and self._is_the_machines(error) else []
            yield job, error
        if stop:
            raise TransientDatasetError(f"{stop[0][0].about}: {explain(stop[0][1])}") from stop[0][1]

    def _blame(self, failures: list[tuple[Job, Exception]]) -> NoReturn:
        """Find the episodes that are at fault, by running a failed job again for each of its episodes alone."""
        trials = (trial for job, error in failures if not self._is_the_machines(error) for trial in job.trials())
        if episodes := [(job.member, error) for job, error in failures if job.member] + self.try_alone(trials):
            raise FailedEpisodesError(episodes)
        job, error = failures[0]
        if isinstance(error, DatasetError):
            raise error
        kind = TransientDatasetError if is_transient(error) else DatasetError
        raise kind(f"{job.about}: {explain(error)}") from error

    def _is_the_machines(self, error: Exception) -> bool:
        """A failure of the machine holds the dataset back, since which episodes it struck is chance."""
        store = self._store
        # Libraries tell of a full disk in many ways.
        if isinstance(error, IncompatibleWorkerError) or shutil.disk_usage(store.root).free < DISK_RESERVE:
            return True
        if not isinstance(error, OSError) or error.errno is None:
            return False
        # The files that a job reads outside these folders are its episode's capture.
        return not error.filename or str(error.filename).startswith((store.derived.root, str(store.scratch)))
