"""A pool of processes in which a task that kills its worker fails alone."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain
from typing import Any, TypeVar

import loky

from bagmill.tasks.lifeline import follow, load_tasks

T = TypeVar("T")
Task = Callable[[], Any]

_QUEUED_EACH = 4
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


class WorkerLostError(OSError):
    def __init__(self) -> None:
        super().__init__("its worker process died, perhaps for lack of memory; fewer `workers` would leave each more")


class Workers:
    """With a count of 0, tasks run in this process, where a debugger or profiler can see them."""

    def __init__(self, count: int | None) -> None:
        self.count = loky.cpu_count() if count is None else count
        self._pool: Any = None

    def start(self) -> None:
        """Let the processes load their code now, while the caller does something else."""
        for _ in range(self.count):
            self._submit(load_tasks)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def map(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        """Each task's tag with its result, or with the exception that it raised, as they finish."""
        if self.count == 0:
            yield from ((tag, _outcome(task)) for tag, task in tasks)
            return
        running: dict[Future[Any], tuple[T, Task]] = {}
        for entry in chain(tasks, [None]):
            if entry is not None:
                running[self._submit(entry[1])] = entry
            while len(running) >= (self.count * _QUEUED_EACH if entry else 1):
                done, _ = wait(running, return_when=FIRST_COMPLETED)
                if any(_is_lost(future) for future in done):
                    yield from self._recover(running)
                    continue
                for future in done:
                    yield running.pop(future)[0], _outcome(future.result)

    def in_order(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        early, due = {}, 0
        for (number, tag), outcome in self.map(((number, tag), task) for number, (tag, task) in enumerate(tasks)):
            early[number] = tag, outcome
            while due in early:
                yield early.pop(due)
                due += 1

    def _submit(self, task: Task) -> Future[Any]:
        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.count, initializer=follow, initargs=(os.getpid(),), env=_ONE_THREAD
            )
        future: Future[Any] = Future()
        try:
            future = self._pool.submit(task)
        except loky.BrokenProcessPool as error:
            future.set_exception(error)
        return future

    def _recover(self, running: dict[Future[Any], tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        """A dead worker fails every task in the pool. Running them singly shows which one is to blame."""
        wait(running)
        self.close()
        while running:
            future, (tag, task) = running.popitem()
            if _is_lost(future):
                future = self._submit(task)
            if _is_lost(future):
                self.close()
                yield tag, WorkerLostError()
            else:
                yield tag, _outcome(future.result)


def _is_lost(future: Future[Any]) -> bool:
    return isinstance(future.exception(), loky.BrokenProcessPool)


def _outcome(task: Task) -> Any:
    try:
        return task()
    except Exception as error:
        return error
