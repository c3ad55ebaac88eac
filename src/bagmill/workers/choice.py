"""The workers that a project asks for."""

from pathlib import Path

from bagmill.errors import needing_extra
from bagmill.project.settings import Cluster
from bagmill.workers.contract import Workers
from bagmill.workers.local import LocalWorkers


def workers_for(settings: int | Cluster | None, scratch: Path) -> Workers:
    if not isinstance(settings, Cluster):
        return LocalWorkers(settings)
    with needing_extra("dask", "`workers: {dask: ...}`"):
        from bagmill.workers.cluster import DaskWorkers
    return DaskWorkers(settings.dask, settings.wait_s, scratch)
