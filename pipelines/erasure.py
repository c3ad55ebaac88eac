"""What `bagmill forget` takes out of Dagster's history: a capture's partition, its events, and what names it.

Dagster's API can only delete whole runs, which hold other captures' events too, or hide a whole asset's. So the rows
are changed where they lie, in the tables that all its SQL storages have.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import dagster as dg
import sqlalchemy as sql

from bagmill.errors import BagmillError
from bagmill.pipelines.instance import home_of, open_instance
from bagmill.store.store import Store


def _table(name: str, *columns: str) -> sql.TableClause:
    return sql.table(name, sql.column("id"), *(sql.column(column, sql.Text) for column in columns))


_EVENTS = _table("event_logs", "run_id", "event", "asset_key", "partition")
_CHECKS = _table("asset_check_executions", "run_id", "evaluation_event")
_ASSETS = _table("asset_keys", "asset_key", "last_materialization", "cached_status_data")
_ASSET = dg.AssetKey("capture").to_string()


def erase_history(store: Store, capture_ids: Collection[str], partitions: Collection[str]) -> None:
    if not home_of(store).exists():
        return
    with open_instance(store) as instance:
        events: Any = instance.event_log_storage
        if not hasattr(events, "index_connection"):
            raise BagmillError(f"Dagster's history in {home_of(store)} is not in SQL, and so was not erased. Wipe it.")
        # By ID too, since a partition's name changes when its robot is renamed.
        is_theirs = (_EVENTS.c.asset_key == _ASSET) & _holds(
            _EVENTS.c.event, [f'"{capture_id}"' for capture_id in capture_ids]
        )
        with events.index_connection() as connection:
            names = {*partitions, *connection.scalars(sql.select(_EVENTS.c.partition).where(is_theirs))}
        # A run for one of these alone is a retry, or shows its failure.
        for name in names:
            for run in instance.get_runs(dg.RunsFilter(tags={"dagster/partition": name})):
                instance.delete_run(run.run_id)
            instance.delete_dynamic_partition("captures", name)
        is_theirs |= (_EVENTS.c.asset_key == _ASSET) & _EVENTS.c.partition.in_(names)
        written = {json.dumps(re.sub(r" \([0-9a-f]{8}\)$", "", name))[1:-1] for name in names}
        with events.index_connection() as connection:
            run_ids = {
                *connection.scalars(sql.select(_EVENTS.c.run_id).where(is_theirs)),
                *connection.scalars(sql.select(_CHECKS.c.run_id).where(_holds(_CHECKS.c.evaluation_event, written))),
            }
        # The index goes last, so that an erasure that was interrupted finds the runs again.
        for run_id in run_ids:
            with _leaving_no_trace(events.run_connection(run_id)) as connection:
                connection.execute(sql.delete(_EVENTS).where(is_theirs))
                _blank(connection, _EVENTS.c.event, written, _EVENTS.c.run_id == run_id)
        with _leaving_no_trace(events.index_connection()) as connection:
            connection.execute(sql.delete(_EVENTS).where(is_theirs))
            _blank(connection, _EVENTS.c.event, written, _EVENTS.c.run_id.in_(run_ids))
            _blank(connection, _CHECKS.c.evaluation_event, written, sql.true())
            # Dagster works these out again.
            forgotten = {"last_materialization": None, "cached_status_data": None}
            connection.execute(sql.update(_ASSETS).where(_ASSETS.c.asset_key == _ASSET).values(forgotten))
        runs: Any = instance.run_storage
        with _leaving_no_trace(runs.connect()):
            pass


def _holds(column: sql.ColumnElement[str], texts: Collection[str]) -> sql.ColumnElement[bool]:
    return sql.or_(*(column.contains(text, autoescape=True) for text in texts))


def _blank(
    connection: sql.Connection, column: sql.ColumnClause[str], names: Collection[str], where: sql.ColumnElement[bool]
) -> None:
    """Blank each JSON text that names an erased capture, except in another capture's own events."""
    table, name = column.table, re.compile(rf"(?<![\w/.-])({'|'.join(map(re.escape, names))})(?![\w/-]|\.\w)")
    assert isinstance(table, sql.TableClause)
    rows = sql.select(table.c.id, column).where(where, _holds(column, names), ~column.contains('"capture_sha256"'))
    for row_id, text in connection.execute(rows).all():
        blanked = re.sub(r'"(?:[^"\\]|\\.)*"', lambda text: '"forgotten"' if name.search(text[0]) else text[0], text)
        connection.execute(sql.update(table).where(table.c.id == row_id).values({column: blanked}))


@contextmanager
def _leaving_no_trace(opened: AbstractContextManager[sql.Connection]) -> Iterator[sql.Connection]:
    with opened as connection:
        yield connection
        engine = connection.engine
    if engine.name == "sqlite":
        # Old rows stay in free pages and in the write-ahead log, until these overwrite them.
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
