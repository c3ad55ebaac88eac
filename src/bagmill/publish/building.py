"""Makes one of a format's results."""

import tempfile
from pathlib import Path

from bagmill.formats.contract import Job
from bagmill.store.derived import Derived, Draft


def build(derived: Derived, job: Job) -> None:
    with derived.making(job.kind, job.key) as draft:
        job.build(draft)


def try_out(derived: Derived, job: Job) -> None:
    """Only to see whether it fails."""
    with tempfile.TemporaryDirectory(dir=derived.scratch) as folder:
        job.build(Draft(Path(folder)))
