"""What `bagmill forget` takes out of Dagster's history: a capture's partition, and its pictures."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager

import dagster as dg
import sqlalchemy as sql
from dagster._core.storage.event_log import AssetKeyTable, SqlEventLogStorage, SqlEventLogStorageTable

from bagmill.errors import BagmillError
from bagmill.pipelines.instance import home_of, open_instance
from bagmill.store.store import Store

_PICTURE = re.compile(r"!\[[\w ]*\]\(data:image/\w+;base64,[A-Za-z0-9+/=]*\)")
_ASSET = dg.AssetKey("capture")


def erase_history(store: Store, capture_ids: Collection[str], partitions: Collection[str]) -> None:
    """Dagster can wipe only a whole asset or run, so the events are rewritten where they lie."""
    if not home_of(store).exists():
        return
    with open_instance(store) as instance:
        storage, events = instance.event_log_storage, SqlEventLogStorageTable
        if not isinstance(storage, SqlEventLogStorage):
            raise BagmillError(f"The pictures in {home_of(store)} cannot be erased. Wipe the asset `capture` there.")
        # By ID, since a partition's name changes when its robot is renamed.
        with storage.index_connection() as connection:
            runs = connection.execute(sql.select(events.c.run_id).where(_shows(events.c.event, capture_ids))).scalars()
            run_ids = set(runs)
        # The index goes last, so that an erasure that was interrupted finds the runs again.
        for run_id in run_ids:
            _erase(storage.run_connection(run_id), [events.c.event], capture_ids)
        _erase(storage.index_connection(), [events.c.event, AssetKeyTable.c.last_materialization], capture_ids)
        for name in partitions:
            instance.delete_dynamic_partition("captures", name)


def _shows(column: sql.Column[str], capture_ids: Collection[str]) -> sql.ColumnElement[bool]:
    is_theirs = sql.or_(*(column.contains(f'"{each}"') for each in capture_ids))
    return sql.and_(column.table.c.asset_key == _ASSET.to_string(), is_theirs, column.contains("(data:image/"))


def _erase(
    opened: AbstractContextManager[sql.Connection], columns: list[sql.Column[str]], capture_ids: Collection[str]
) -> None:
    with opened as connection:
        for column in columns:
            rows = sql.select(column.table.c.id, column).where(_shows(column, capture_ids))
            for row_id, text in connection.execute(rows).all():
                erased = {column: _PICTURE.sub("Forgotten.", text)}
                connection.execute(sql.update(column.table).where(column.table.c.id == row_id).values(erased))
        engine = connection.engine
    if engine.name == "sqlite":
        # Old rows stay in free pages and in the write-ahead log, until these overwrite them.
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
