"""A pool of processes on this machine. A thread of the run's own process feeds and watches each."""

import pickle
import signal
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from bagmill.project.settings import STALL_S
from bagmill.workers.contract import T, Task, Workers, outcome_of, unpickled_outcome
from bagmill.workers.task_process import load_tasks
from bagmill.workers.watchdog import Watchdog

_QUEUED_EACH = 4
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


@dataclass(frozen=True)
class _Begun:
    task: Task
    future: Future[bytes]

    def __call__(self) -> Any:
        return self.task()


class LocalWorkers(Workers):
    """A pool of `count` processes. With 0, tasks run in this process, under a debugger but with no watchdog."""

    def __init__(self, count: int | None, stall_s: float = STALL_S, formats: Collection[str] = ()) -> None:
        """The workers load the writers of these `formats` ahead of time."""
        super().__init__()
        self._count, self._stall_s, self._formats = count, stall_s, formats
        self._pool: ThreadPoolExecutor | None = None
        self._watchdogs: list[Watchdog] = []
        self._thread = threading.local()

    @cached_property
    def count(self) -> int:
        return _usable_cores() if self._count is None else self._count

    def begin(self, tasks: Sequence[Task]) -> list[Task]:
        begun = [_Begun(task, self._submit(task)) if self.count else task for task in tasks]
        for _ in range(self.count):
            self._submit(partial(load_tasks, self._formats))
        return begun

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
            for watchdog in self._watchdogs:
                watchdog.stop()
            self._pool.shutdown()
            for watchdog in self._watchdogs:
                watchdog.close()
            self._pool = None

    def map(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        if self._count == 0:
            yield from ((tag, outcome_of(task)) for tag, task in tasks)
            return
        fresh, running = iter(tasks), dict[Future[bytes], T]()
        while True:
            for tag, task in fresh:
                running[task.future if isinstance(task, _Begun) else self._submit(task)] = tag
                if len(running) == self.count * _QUEUED_EACH:
                    break
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.exception() or unpickled_outcome(future.result())

    def _submit(self, task: Task) -> Future[bytes]:
        if self._pool is None:
            self._watchdogs = [Watchdog(_ONE_THREAD) for _ in range(self.count)]
            self._pool = ThreadPoolExecutor(self.count, "worker", self._start_thread, (self._watchdogs.copy(),))
        return self._pool.submit(self._run, pickle.dumps(task))

    def _start_thread(self, unused: list[Watchdog]) -> None:
        # Its process inherits this, so that Ctrl-C while it starts prints no traceback.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        self._thread.watchdog = unused.pop()

    def _run(self, pickled_task: bytes) -> bytes:
        watchdog: Watchdog = self._thread.watchdog
        return watchdog.run(pickled_task, self._stall_s)


def _usable_cores() -> int:
    from loky import cpu_count  # which knows a container's share

    return int(cpu_count())
