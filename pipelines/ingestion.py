"""Starts runs with nobody watching: a sensor by default, or a schedule."""

import json
import time

import dagster as dg

from bagmill.errors import BagmillError
from bagmill.pipelines.jobs import update
from bagmill.resources.project import ProjectResource
from bagmill.store.store import Store
from bagmill.watch import TRY_AGAIN_AFTER_S, find_work

_UNATTENDED = {"resources": {"run": {"config": {"unattended": True}}}}
# Not STARTED, which a killed run stays for ever; the store's lock tells whether one is at work.
_ABOUT_TO_START = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def _is_busy(instance: dg.DagsterInstance, store: Store) -> bool:
    records = instance.get_run_records(dg.RunsFilter(job_name=update.name, statuses=_ABOUT_TO_START), limit=1)
    return store.is_locked() or any(
        time.time() - record.create_timestamp.timestamp() < TRY_AGAIN_AFTER_S for record in records
    )


@dg.sensor(job=update, minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
def new_work(context: dg.SensorEvaluationContext, project: ProjectResource) -> dg.RunRequest | dg.SkipReason:
    """Looks at every robot each minute, and launches a run when there is work."""
    try:
        settings = project.load()
        if _is_busy(context.instance, Store(settings.store_path)):
            return dg.SkipReason("A run is under way.")
        reason, seen = find_work(settings)
    except BagmillError as error:
        raise dg.Failure(str(error)) from None
    if reason is None:
        return dg.SkipReason("Nothing has changed.")
    last_seen, asked_s = json.loads(context.cursor) if context.cursor else (None, 0)
    if seen == last_seen and time.time() - asked_s < TRY_AGAIN_AFTER_S:
        return dg.SkipReason("The last run for this work did not finish. It is tried again in a few minutes.")
    context.update_cursor(json.dumps([seen, time.time()]))
    return dg.RunRequest(run_config=_UNATTENDED, tags={"bagmill/why": reason})


def on_schedule(cron: str) -> dg.ScheduleDefinition:
    @dg.schedule(cron, job=update, execution_timezone="UTC", default_status=dg.DefaultScheduleStatus.RUNNING)
    def scheduled_update(
        context: dg.ScheduleEvaluationContext, project: ProjectResource
    ) -> dg.RunRequest | dg.SkipReason:
        """Launches a run at the times that the project file's `schedule` gives."""
        if _is_busy(context.instance, Store(project.load().store_path)):
            return dg.SkipReason("A run is under way.")
        return dg.RunRequest(run_config=_UNATTENDED)

    return scheduled_update
