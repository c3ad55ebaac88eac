"""A pool of processes on this machine."""

import os
import pickle
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from itertools import islice
from typing import Any

import loky

from bagmill.project.settings import STALL_S
from bagmill.workers.contract import T, Task, WorkerLostError, Workers, outcome_of, unpickled_outcome
from bagmill.workers.parent_watchdog import follow, load_tasks
from bagmill.workers.watchdog import run_watched

_QUEUED_EACH = 4
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@dataclass(frozen=True)
class _Begun:
    task: Task
    future: Future[Any]

    def __call__(self) -> Any:
        return self.task()


class LocalWorkers(Workers):
    """A pool of `count` processes. With 0, tasks run in this process, under a debugger but with no watchdog."""

    def __init__(self, count: int | None, stall_s: float = STALL_S) -> None:
        super().__init__()
        self.count = loky.cpu_count() if count is None else count
        self._stall_s = stall_s
        self._pool: Any = None

    def begin(self, tasks: Sequence[Task]) -> list[Task]:
        begun = [_Begun(task, self._submit(task)) if self.count else task for task in tasks]
        for _ in range(self.count):
            self._submit(load_tasks)
        return begun

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def map(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        if self.count == 0:
            yield from ((tag, outcome_of(task)) for tag, task in tasks)
            return
        fresh, running = iter(tasks), dict[Future[Any], tuple[T, Task]]()
        while True:
            for tag, task in islice(fresh, self.count * _QUEUED_EACH - len(running)):
                begun = task if isinstance(task, _Begun) else _Begun(task, self._submit(task))
                running[begun.future] = tag, begun.task
            if not running:
                return
            done, _ = wait(running, return_when=FIRST_COMPLETED)
            if any(_is_lost(future) for future in done):
                yield from self._recover(running)
            else:
                yield from ((running.pop(future)[0], _outcome(future)) for future in done)

    def _submit(self, task: Task) -> Future[Any]:
        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self.count, initializer=follow, initargs=(os.getpid(),), env=_ONE_THREAD
            )
        future: Future[Any] = Future()
        try:
            future = self._pool.submit(run_watched, pickle.dumps(task), self._stall_s)
        except loky.BrokenProcessPool as error:
            future.set_exception(error)
        return future

    def _recover(self, running: dict[Future[Any], tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        """Run the lost tasks singly, to find the one to blame. A dead watchdog fails every task in the pool."""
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
                yield tag, _outcome(future)


def _outcome(future: Future[Any]) -> Any:
    return future.exception() or unpickled_outcome(future.result())


def _is_lost(future: Future[Any]) -> bool:
    return isinstance(future.exception(), loky.BrokenProcessPool)
