"""Tells the webhook of what no run can: a run that died, a broken project file, and a robot that has gone quiet."""

from pathlib import Path

import dagster as dg

from bagmill.assets.names import Names
from bagmill.commands.notify import notices
from bagmill.errors import BagmillError
from bagmill.pipelines.instance import STORE_TAG
from bagmill.project.load import load_project

_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE]


def troubles_sensor(names: Names, root: Path) -> dg.SensorDefinition:
    @dg.sensor(name=names.of("troubles"), minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
    def troubles(context: dg.SensorEvaluationContext) -> None:
        """Reports to the project's `notify` webhook."""
        with notices(root) as told:
            if told is None:
                return
            try:
                told.note_silences(load_project(root))
                told.note_whole("project_broken", None)
            except BagmillError as error:
                told.note_whole("project_broken", str(error))
            for run in context.instance.get_runs(dg.RunsFilter(job_name=names.job, statuses=_ENDED), limit=1):
                if STORE_TAG not in run.tags:  # a run from the command line tells of itself
                    told.note_whole("run_failed", _failure(context.instance, run) if run.is_failure else None)

    return troubles


def _failure(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RESOURCE_INIT_FAILURE}
    for entry in instance.all_logs(run.run_id, of_type=kinds):
        if error := getattr(entry.get_dagster_event().event_specific_data, "error", None):
            return str((error.cause or error).message).strip()
    return "it was killed, or could not start. Dagster's UI has its log."
