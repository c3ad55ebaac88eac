"""`bagmill run` and `bagmill ui`."""

import os
import shutil
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import NoReturn

import dagster as dg
from rich.filesize import decimal

from bagmill.assets.names import Names
from bagmill.assets.partitions import QUIET
from bagmill.catalog.tables import EPISODES_FILE, catalog_faults
from bagmill.commands.notify import tell
from bagmill.errors import BagmillError, ProjectError, explain, is_transient
from bagmill.pipelines.connections import kept_connections
from bagmill.pipelines.graph import graph_of
from bagmill.pipelines.ingestion import update_schedule
from bagmill.pipelines.instance import STORE_TAG, home_of, names_in, open_instance
from bagmill.project.load import Project
from bagmill.publish.export_context import DISK_RESERVE
from bagmill.resources.run import RunHolder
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
    tags = {STORE_TAG: str(run.store.root)}
    try:
        with open_instance(run.store) as instance, kept_connections(instance):
            # We hold the lock, so any command-line run that still looks started was killed.
            for killed in instance.get_runs(dg.RunsFilter(tags=tags, statuses=[dg.DagsterRunStatus.STARTED])):
                instance.report_run_failed(killed, "The process was killed. The next run did the rest.")
            names = next(iter(names_in(instance, run.store, home_of(run.store))), Names())
            holder = dg.ResourceDefinition.hardcoded_resource(RunHolder(lambda: nullcontext(run)))
            defs = dg.Definitions.merge(
                graph_of(names, run.project.root, run.project), dg.Definitions(resources={names.resource: holder})
            )
            defs.resolve_job_def(names.job).execute_in_process(QUIET, instance, tags=tags)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        if (
            isinstance(error, dg.DagsterError)
            and (run.store.catalog / EPISODES_FILE).exists()
            and (faults := catalog_faults(run.store))
        ):
            raise BagmillError(f"Nothing was published, since the catalog is malformed: {faults}.") from error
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
            update_schedule(Names(), project.root, cron)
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
