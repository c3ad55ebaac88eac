"""A project's Dagster definitions: to merge into your own, or as the code location that `bagmill ui` serves."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import dagster as dg

from bagmill.assets.names import Names
from bagmill.errors import ProjectError
from bagmill.pipelines.graph import graph_of
from bagmill.pipelines.ingestion import new_work_sensor, update_schedule
from bagmill.pipelines.notifying import troubles_sensor
from bagmill.pipelines.observing import staleness_sensor
from bagmill.project.load import find_project, load_notify, load_project
from bagmill.resources.run import RunResource


def definitions_for(root: str | Path, key_prefix: str | Sequence[str] | None = None) -> dg.Definitions:
    """The assets, job, sensors and resource of the project in `root`. `key_prefix` goes before each of their names."""
    root = find_project(root)
    names = Names(tuple(key_prefix.split("/") if isinstance(key_prefix, str) and key_prefix else key_prefix or ()))
    try:
        project = load_project(root)
    except ProjectError as error:
        if not root.is_dir():
            raise
        # A mistake in one project must not take a team's other definitions down. The sensors and each run report it.
        warnings.warn(f"{error} Reload the definitions once it is mended.", stacklevel=2)
        project = None
    cron, notifies = project and project.settings.schedule, load_notify(root)[1] is not None
    sensors = [staleness_sensor(names, root)]
    sensors += [new_work_sensor(names, root)] * (not cron) + [troubles_sensor(names, root)] * notifies
    automation = dg.Definitions(
        sensors=sensors,
        schedules=[update_schedule(names, root, cron)] if cron else [],
        resources={names.resource: RunResource(project=str(root))},
    )
    return dg.Definitions.merge(graph_of(names, root, project), automation)


@dg.definitions
def defs() -> dg.Definitions:
    """Serves the project in BAGMILL_PROJECT, or else in the current folder."""
    return dg.Definitions.merge(definitions_for(find_project()), dg.Definitions(executor=dg.in_process_executor))
