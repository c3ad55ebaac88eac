"""`bagmill run` and `bagmill ui`."""

import os
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from typing import NoReturn

import dagster as dg
from dagster._core.errors import DagsterAssetCheckFailedError
from rich.filesize import decimal

from bagmill.catalog.tables import catalog_faults
from bagmill.commands.notify import tell
from bagmill.errors import BagmillError, ProjectError, explain, is_transient
from bagmill.pipelines.definitions import definitions_for
from bagmill.pipelines.ingestion import on_schedule
from bagmill.pipelines.instance import STORE_TAG, home_of, open_instance, quick_writes
from bagmill.pipelines.jobs import update
from bagmill.project.load import Project
from bagmill.publish.export_context import DISK_RESERVE
from bagmill.run import Run
from bagmill.store.store import Store


def materialize(run: Run) -> None:
    """Execute the job in this process, on a run that is open already."""
    try:
        _execute(run)
    except Exception as error:
        failure = explain(error)
        tell(run.project, lambda told: told.note_whole("run_failed", failure))
        raise
    tell(run.project, lambda told: told.note_whole("run_failed", None))


def _execute(run: Run) -> None:
    job = definitions_for(run.project.root).resolve_job_def(update.name)
    tags = {STORE_TAG: str(run.store.root)}
    try:
        with open_instance(run.store) as instance, quick_writes(run.store):
            # We hold the lock, so any command-line run that still looks started was killed.
            for killed in instance.get_runs(dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.STARTED])):
                instance.report_run_failed(killed, "The process was killed. The next run did the rest.")
            job.execute_in_process(
                instance=instance,
                resources={"run": dg.ResourceDefinition.hardcoded_resource(run)},
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
                tags=tags,
            )
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except DagsterAssetCheckFailedError as error:
        raise BagmillError(
            f"Nothing was published, since the catalog is malformed: {catalog_faults(run.store)}."
        ) from error
    except Exception as error:
        if is_transient(error):
            raise BagmillError(f"The run stopped: {explain(error)}") from error
        if type(error).__module__.startswith(("sqlalchemy", "sqlite3")):
            # SQLite calls a full disk an I/O error.
            if (free := shutil.disk_usage(run.store.root).free) < DISK_RESERVE:
                raise BagmillError(
                    f"The run stopped, since the disk of {run.store.root} has only {decimal(free)} free. "
                    "Free some space (`bagmill gc`), and run again."
                ) from error
            raise BagmillError(
                f"Dagster cannot use its instance in {home_of(run.store)} ({str(error).splitlines()[0]}). "
                "Check that the disk has room. Deleting that folder loses only the history of runs."
            ) from error
        raise


def serve(project: Project, port: int, on_start: Callable[[], None]) -> NoReturn:
    """Become Dagster's web server and daemon."""
    if cron := project.settings.schedule:
        try:
            on_schedule(cron)
        except dg.DagsterInvalidDefinitionError:
            raise ProjectError(f"{project.document.where(['schedule'])}: {cron!r} is not a valid cron line.") from None
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise BagmillError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from error
    store = Store(project.store_path)
    if not (home := home_of(store)).exists():
        with store.locked():
            open_instance(store).dispose()
    environment = {
        "DAGSTER_HOME": str(home),
        "BAGMILL_PROJECT": str(project.root),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "PYTHONWARNINGS": "ignore",
    }
    # A shell ignores SIGINT for a job started with &, and Dagster would copy that to SIGTERM.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    on_start()
    os.chdir(home)
    command = ["dev", "--module-name", "bagmill.pipelines.definitions", "--host", "127.0.0.1", "--port", str(port)]
    os.execve(sys.executable, [sys.executable, "-P", "-m", "dagster", *command], os.environ | environment)
