"""Starts runs with nobody watching: a sensor by default, or a schedule."""

import json
import time
from pathlib import Path
from typing import Any

import dagster as dg

from bagmill.assets.names import Names
from bagmill.errors import BagmillError
from bagmill.project.load import load_project
from bagmill.store.store import Store
from bagmill.watch import TRY_AGAIN_AFTER_S, find_work

# Not STARTED, which a killed run stays for ever; the store's lock tells whether one is at work.
_ABOUT_TO_START = [dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING]


def _unattended(names: Names, root: Path) -> dict[str, Any]:
    return {"resources": {names.resource: {"config": {"project": str(root), "unattended": True}}}}


def _is_busy(instance: dg.DagsterInstance, names: Names, store: Store) -> bool:
    records = instance.get_run_records(dg.RunsFilter(job_name=names.job, statuses=_ABOUT_TO_START), limit=1)
    return store.is_locked() or any(
        time.time() - record.create_timestamp.timestamp() < TRY_AGAIN_AFTER_S for record in records
    )


def new_work_sensor(names: Names, root: Path) -> dg.SensorDefinition:
    @dg.sensor(
        names.job, name=names.of("new_work"), minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def new_work(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Looks at every robot each minute, and launches a run when there is work."""
        try:
            project = load_project(root)
            if _is_busy(context.instance, names, Store(project.store_path)):
                return dg.SkipReason("A run is under way.")
            reason, seen = find_work(project)
        except BagmillError as error:
            raise dg.Failure(str(error)) from None
        if reason is None:
            return dg.SkipReason("Nothing has changed.")
        last_seen, asked_s = json.loads(context.cursor) if context.cursor else (None, 0)
        if seen == last_seen and time.time() - asked_s < TRY_AGAIN_AFTER_S:
            return dg.SkipReason("The last run for this work did not finish. It is tried again in a few minutes.")
        context.update_cursor(json.dumps([seen, time.time()]))
        return dg.RunRequest(run_config=_unattended(names, root), tags={"bagmill/why": reason})

    return new_work


def update_schedule(names: Names, root: Path, cron: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        cron,
        job_name=names.job,
        name=names.of("scheduled_update"),
        execution_timezone="UTC",
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def scheduled_update(context: dg.ScheduleEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Launches a run at the times that the project file's `schedule` gives."""
        if _is_busy(context.instance, names, Store(load_project(root).store_path)):
            return dg.SkipReason("A run is under way.")
        return dg.RunRequest(run_config=_unattended(names, root))

    return scheduled_update
