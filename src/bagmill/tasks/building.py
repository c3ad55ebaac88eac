"""Makes one of a format's results."""

from bagmill.formats.contract import Job
from bagmill.store.derived import Derived


def build(derived: Derived, job: Job) -> None:
    with derived.making(job.kind, job.key) as draft:
        job.build(draft)
