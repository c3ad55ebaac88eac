"""The workers that a project asks for."""

from pathlib import Path

from bagmill.errors import needing_extra
from bagmill.project.settings import Cluster, ProjectFile
from bagmill.workers.contract import Workers
from bagmill.workers.local import LocalWorkers


def workers_for(settings: ProjectFile, scratch: Path) -> Workers:
    workers = settings.workers
    if workers == 0 and "stall_s" in settings.model_fields_set:
        workers = 1  # a task in the run's own process could not be stopped
    if not isinstance(workers, Cluster):
        formats = {name for dataset in settings.datasets.values() for name in dataset.formats}
        return LocalWorkers(workers, settings.stall_s, formats)
    with needing_extra("dask", "`workers: {dask: ...}`"):
        from bagmill.workers.cluster import DaskWorkers
    return DaskWorkers(workers.dask, workers.wait_s, scratch, settings.stall_s)
