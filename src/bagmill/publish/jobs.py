"""The tasks that run one of a writer's jobs in a worker."""

import tempfile
from pathlib import Path

from bagmill.formats.contract import Job
from bagmill.store.derived import Derived, Draft


def run_job(derived: Derived, job: Job) -> None:
    with derived.making(job.kind, job.key) as draft:
        job.build(draft)


def dry_run_job(derived: Derived, job: Job) -> None:
    """Run a job and keep nothing, to see whether it fails."""
    with tempfile.TemporaryDirectory(dir=derived.scratch) as folder:
        job.build(Draft(Path(folder)))
