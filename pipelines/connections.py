"""Keeps the connections of Dagster's SQLite storage open for the length of a run.

For every query, that storage makes an engine, compiles the statement, and syncs and closes the file, which would take
most of a short run. Dagster still makes its own files and statements. Any other storage is left as it is.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import dagster as dg

Connect = Callable[..., AbstractContextManager[Any]]

# By the storage's class: the methods that connect, and those whose answers only a migration changes.
_CONNECTING = {"SqliteRunStorage": ["connect"], "SqliteEventLogStorage": ["run_connection", "index_connection"]}
_CONSTANT = {"SqliteEventLogStorage": ["has_table", "has_asset_key_col", "has_secondary_index"]}


@contextmanager
def kept_connections(instance: dg.DagsterInstance) -> Iterator[None]:
    with ExitStack() as stack:
        for storage in instance.run_storage, instance.event_log_storage:
            for methods, wrapped in (_CONNECTING, partial(_keeping, stack)), (_CONSTANT, cache):
                for name in (name for name in methods.get(type(storage).__name__, ()) if hasattr(storage, name)):
                    setattr(storage, name, wrapped(getattr(storage, name)))
                    stack.callback(delattr, storage, name)
        yield


def _keeping(stack: ExitStack, connect: Connect) -> Connect:
    kept, owner = dict[object, Any](), threading.get_ident()

    @contextmanager
    def transaction(*arguments: object, **keywords: object) -> Iterator[Any]:
        file = (*arguments, *keywords.values())
        if threading.get_ident() != owner or (file in kept and kept[file].in_transaction()):
            with connect(*arguments, **keywords) as connection:
                yield connection
            return
        if file not in kept:
            with connect(*arguments, **keywords) as first:
                connection = stack.enter_context(first.engine.connect())
            with connection.begin():
                # A power cut may lose the last events, which the next run reports again. It cannot damage the file.
                connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            kept[file] = connection
        with kept[file].begin():
            yield kept[file]

    return transaction
