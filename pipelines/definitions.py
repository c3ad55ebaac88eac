"""The code location. It serves the project in BAGMILL_PROJECT, or else in the current folder."""

from pathlib import Path

import dagster as dg

from bagmill.assets.capture import capture
from bagmill.errors import ProjectError
from bagmill.formats.format import Format
from bagmill.formats.registry import BUILT_IN_FORMATS
from bagmill.pipelines.ingestion import new_work, on_schedule
from bagmill.pipelines.jobs import pipeline, update
from bagmill.pipelines.notifying import troubles
from bagmill.project.load import find_project, load_notify, load_project
from bagmill.resources.project import ProjectResource
from bagmill.resources.run import RunResource


def definitions_for(root: Path, cron: str | None = None, *, notify: bool = False) -> dg.Definitions:
    project = ProjectResource(path=str(root))
    return dg.Definitions(
        assets=[*pipeline(_formats_of(root).values()), capture],
        jobs=[update],
        sensors=[new_work] * (not cron) + [troubles] * notify,
        schedules=[on_schedule(cron)] if cron else [],
        resources={"project": project, "run": RunResource(project=project)},
        # The assets share one lock and one pool of workers, and fan out themselves.
        executor=dg.in_process_executor,
    )


def _formats_of(root: Path) -> dict[str, Format]:
    try:
        return load_project(root).formats
    except ProjectError:
        return BUILT_IN_FORMATS  # the graph must load, so that a run can report the error


@dg.definitions
def defs() -> dg.Definitions:
    try:
        cron = load_project().settings.schedule
    except ProjectError:
        cron = None  # the sensor and each run report the error
    return definitions_for(find_project(), cron, notify=load_notify(find_project())[1] is not None)
