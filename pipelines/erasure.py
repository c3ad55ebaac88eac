"""Takes a forgotten capture out of Dagster's history: deletes the runs that name it, and reports the others again."""

import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path

import dagster as dg

from bagmill.assets.names import Names
from bagmill.assets.partitions import QUIET, reconcile, record
from bagmill.ingest.capture_index import partition_name
from bagmill.pipelines.instance import home_of, names_in, open_instance
from bagmill.run import Run


def erase_history(run: Run, words: Collection[str]) -> None:
    """`words` are the IDs and names of the captures, which the store no longer has."""
    spellings = {json.dumps(spelling)[1:-1] for word in words for spelling in (word, partition_name(word))}
    # In JSON, a line that begins with a name has a letter before it: the n of \n.
    pattern = re.compile(rf"(?:(?<![\w.-])|(?<=\\n))({'|'.join(map(re.escape, spellings))})(?![\w-]|\.\w)")
    for home in filter(Path.exists, {home_of(run.store), run.store.dagster.resolve()}):
        with open_instance(run.store, home) as instance:
            deleted = [
                run_id
                for names in names_in(instance, run.store, home)
                for run_id in _erase(instance, names, pattern, run)
            ]
        _vacuum(home, deleted)


def _erase(instance: dg.DagsterInstance, names: Names, pattern: re.Pattern[str], run: Run) -> list[str]:
    def holds(value: object) -> bool:
        return bool(pattern.search(dg.serialize_value(value)))  # type: ignore[arg-type]

    capture, deleted = names.key("capture"), []
    # Dagster keeps an asset's check results and last event when their run is deleted. Only a wipe removes them.
    instance.wipe_assets([names.key("episodes"), names.key("datasets")])
    for old in (old for old in instance.get_runs() if _ran_assets(instance, old, names)):
        events = [entry for entry in _events(instance, old) if holds(entry) or _was_held_back(entry)]
        if any(map(holds, events)) or holds(old.tags):
            instance.wipe_assets(list({key for entry in events if (key := _asset_of(entry)) and key != capture}))
            instance.compute_log_manager.delete_logs(prefix=[old.run_id])
            instance.delete_run(old.run_id)
            deleted.append(old.run_id)
    instance.wipe_asset_cached_status([capture])

    @dg.op
    def report_again(context: dg.OpExecutionContext) -> None:
        converted = run.converted
        reconcile(context, names, converted)
        if holds(instance.get_latest_materialization_event(capture)):
            # Dagster keeps a copy of the last event until there is another.
            other = next((state for state in converted.states.values() if state.status == "ok"), None)
            if other and converted.results.as_reported(other).status == "ok":
                record(context, names, converted.results, other)
            else:
                instance.wipe_assets([capture])
                reconcile(context, names, converted)

    dg.GraphDefinition(names.of("forget"), node_defs=[report_again]).to_job().execute_in_process(QUIET, instance)
    return deleted


def _ran_assets(instance: dg.DagsterInstance, run: dg.DagsterRun, names: Names) -> bool:
    """Other projects in the same instance may have a capture of the same name, and their runs stay."""
    ours = {names.key(name) for name in ("capture", "raw_captures", "episodes", "episode_catalog", "datasets")}
    planned = instance.all_logs(run.run_id, of_type=dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    keys = {key for entry in planned if (key := _asset_of(entry))}
    return run.job_name == names.of("forget") or any(
        key in ours or key.path[:-1] == [*names.prefix, "datasets"] for key in keys
    )


def _events(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Iterator[dg.EventLogEntry]:
    """A page at a time, since a fleet's run has gigabytes of them."""
    cursor, has_more = None, True
    while has_more:
        records, cursor, has_more = instance.get_records_for_run(run.run_id, cursor, limit=500)
        yield from (stored.event_log_entry for stored in records)


def _asset_of(entry: dg.EventLogEntry) -> dg.AssetKey | None:
    event = entry.dagster_event
    return event and (event.asset_key or getattr(event.event_specific_data, "asset_key", None))


def _was_held_back(entry: dg.EventLogEntry) -> bool:
    """The reason may name another capture, which a later `forget` could not find once this run is gone."""
    result = entry.dagster_event and entry.dagster_event.event_specific_data
    return isinstance(result, dg.AssetCheckEvaluation) and result.check_name == "published" and not result.passed


def _vacuum(home: Path, deleted_runs: list[str]) -> None:
    """SQLite keeps deleted rows in free pages and in its log until they are overwritten. No row changes."""
    names = {"runs", "index", *deleted_runs}
    for path in (path for path in home.rglob("*.db") if path.stem in names):
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("VACUUM")
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
