"""Applies the SQL box's conditions in a process of their own, since Polars cannot be stopped within a query."""

import multiprocessing
import resource
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

import polars as pl

from bagmill.catalog.query import QueryError, collect, matching

MOST_CHARACTERS, MOST_SECONDS, MOST_BYTES = 4000, 5.0, 4 << 30


class Conditions:
    def __init__(self, seconds: float = MOST_SECONDS) -> None:
        self._seconds, self._lock = seconds, threading.Lock()
        self._worker: tuple[BaseProcess, Connection] | None = None

    def rows(self, table: pl.DataFrame, where: str) -> pl.Series:
        """The `_row` of each row that matches."""
        if len(where) > MOST_CHARACTERS:
            raise QueryError(f"The condition has {len(where):,} characters, over the limit of {MOST_CHARACTERS:,}.")
        # Parsing can run away too, so which columns it needs is told from the text.
        named = table.select(
            pl.col(name) if name == "_row" or name.replace('"', '""') in where else pl.lit(None).alias(name)
            for name in table.columns
        )
        with self._lock:
            self._worker = self._worker or _start()
            pipe, answer = self._worker[1], None
            with suppress(EOFError, OSError):
                pipe.send((named, where))
                answer = pipe.recv() if pipe.poll(self._seconds) else None
            if answer is None:
                self.close()
                answer = f"The condition needs over {self._seconds:g} s or {MOST_BYTES >> 30} GB. Write a simpler one."
        if isinstance(answer, str):
            raise QueryError(answer)
        return pl.Series(answer)

    def close(self) -> None:
        if self._worker:
            (process, pipe), self._worker = self._worker, None
            process.kill()
            process.join()
            pipe.close()


def _start() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    pipe, child_pipe = context.Pipe()
    process = context.Process(target=_answer, args=(child_pipe,), daemon=True)
    process.start()
    child_pipe.close()
    pipe.recv()  # the child's imports do not count towards a condition's time
    return process, pipe


def _answer(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the process has a lower limit already, or the system has none of this kind
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    pipe.send(None)
    with suppress(EOFError, BrokenPipeError):
        while True:
            table, where = pipe.recv()
            try:
                pipe.send(collect(matching(table.lazy(), where).select("_row"), where)["_row"])
            except QueryError as error:
                pipe.send(str(error))
