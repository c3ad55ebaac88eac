"""A Dask cluster whose workers share the store's file system.

Each task is pinned to a compatible worker. Left to Dask, a task that kills its worker would go on to kill
three more, and take the tasks that were queued beside it along.
"""

import logging
import pickle
import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import distributed

from bagmill.errors import listed
from bagmill.project.settings import STALL_S
from bagmill.workers.compatibility import incompatibility, installed_versions, run_if_compatible
from bagmill.workers.contract import T, Task, WorkerLostError, Workers, unpickled_outcome
from bagmill.workers.watchdog import run_watched

_CONNECT_WITHIN_S = 15
_ROSTER_EVERY_S = 1
_ANSWER_WITHIN_S = 120


class ClusterError(OSError):
    """The cluster can run no task at all."""


@dataclass(frozen=True)
class _Assignment:
    tag: Any
    task: bytes
    is_suspect: bool = False  # the task was on a worker that died, and so gets a worker to itself


class DaskWorkers(Workers):
    def __init__(self, address: str, wait_s: float, scratch: Path, stall_s: float = STALL_S) -> None:
        super().__init__()
        self._address, self._wait_s, self._scratch = address, wait_s, str(scratch)
        self._stall_s = stall_s
        self._client: Any = None
        self._threads: dict[str, int] = {}  # of the compatible workers
        self._paused: dict[str, float] = {}  # since when; Dask pauses a worker that is short of memory
        self._counted_at = 0.0
        self._had_compatible = False  # then a worker that restarts is waited for, whoever else is refused
        self._failure: ClusterError | None = None
        # These loggers would print a traceback for each thing that the run goes on to explain.
        for name in ("distributed", "distributed.client", "tornado.application"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

    def close(self) -> None:
        if self._client:
            with suppress(OSError):
                self._client.close(timeout=5)
            self._client = None

    def map(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        fresh = starmap(lambda tag, task: _Assignment(tag, pickle.dumps(task)), tasks)
        waiting, finished = deque[_Assignment](), queue.SimpleQueue[Any]()
        running: dict[str, dict[Any, _Assignment]] = {}  # by worker and future
        idle_since = time.monotonic()
        while True:
            waiting.extend([assignment] if not waiting and (assignment := next(fresh, None)) else [])
            if not waiting and not any(running.values()):
                return
            self._count_workers()
            for worker in running.keys() - self._threads.keys():
                yield from self._lose(running.pop(worker), waiting)
            while waiting and (worker := self._free(running, alone=waiting[0].is_suspect)):
                assignment = waiting.popleft()
                running.setdefault(worker, {})[self._submit(assignment, worker, finished)] = assignment
                waiting.extend([assignment] if not waiting and (assignment := next(fresh, None)) else [])
            if self._threads.keys() - self._paused.keys():
                idle_since = time.monotonic()
            elif time.monotonic() - idle_since > (min(5, self._wait_s) if self._all_refused else self._wait_s):
                raise self._fail(self._no_worker())
            yield from self._collect(finished, running, waiting)

    def _free(self, running: dict[str, dict[Any, _Assignment]], *, alone: bool) -> str:
        """The least busy worker with room. One task beyond its threads hides the time that messages take."""
        loads = [
            (len(assignments) / threads, worker)
            for worker, threads in self._threads.items()
            if len(assignments := running.get(worker, {})) <= (0 if alone else threads)
            and worker not in self._paused
            and not any(assignment.is_suspect for assignment in assignments.values())
        ]
        return min(loads, default=(0, ""))[1]

    def _submit(self, assignment: _Assignment, worker: str, finished: "queue.SimpleQueue[Any]") -> Any:
        key, task = (
            f"bagmill-{uuid.uuid4().hex}",
            pickle.dumps(partial(run_if_compatible, installed_versions(), assignment.task)),
        )
        try:
            future = self._client.submit(run_watched, task, self._stall_s, key=key, workers=[worker])
        except Exception as error:
            raise self._fail(f"was lost ({error})") from error
        future.add_done_callback(lambda done: finished.put((worker, done)))
        return future

    def _collect(
        self,
        finished: "queue.SimpleQueue[Any]",
        running: dict[str, dict[Any, _Assignment]],
        waiting: deque[_Assignment],
    ) -> Iterator[tuple[Any, Any]]:
        done = []
        with suppress(queue.Empty):
            done.append(finished.get(timeout=_ROSTER_EVERY_S))
            while True:
                done.append(finished.get_nowait())
        for worker, future in (entry for entry in done if entry[1] in running.get(entry[0], ())):
            assignment = running[worker].pop(future)
            if outcome := self._fetch(future.key):
                future.release()
                yield assignment.tag, unpickled_outcome(outcome)
            else:
                # The scheduler may not know yet that the worker is dead, so it is examined like a new one.
                self._threads.pop(worker, None)
                self._counted_at = 0
                self._count_workers()
                yield from self._lose({future: assignment}, waiting)

    def _fetch(self, key: str) -> bytes:
        """A task's outcome, or nothing if its worker has died since. `Future.result` would wait and run it again."""
        with suppress(Exception):
            return bytes(self._ask(self._client.scheduler.gather, keys=[key])["data"][key])
        return b""

    def _ask(self, question: Callable[..., Any], **terms: Any) -> Any:
        return self._client.sync(question, **terms, callback_timeout=_ANSWER_WITHIN_S)

    def _lose(self, assignments: dict[Any, _Assignment], waiting: deque[_Assignment]) -> Iterator[tuple[Any, Any]]:
        for future, assignment in assignments.items():
            future.release()
            if assignment.is_suspect:
                yield (
                    assignment.tag,
                    WorkerLostError("two Dask workers were lost while they held it. Their logs say why"),
                )
            else:
                waiting.appendleft(_Assignment(assignment.tag, assignment.task, is_suspect=True))

    def _count_workers(self) -> None:
        """Bring the list of compatible workers up to date, since workers may come and go at any time."""
        if self._failure:
            raise self._failure
        if time.monotonic() - self._counted_at < _ROSTER_EVERY_S:
            return
        try:
            self._client = self._client or self._connect()
            threads = self._roster()
            new = [worker for worker in threads if worker not in self._threads and worker not in self.refused]
        except Exception as error:
            raise self._fail(f"cannot be reached ({error}). Check that it runs, or remove `workers`") from error
        answers = self._examine(new)
        for worker, answer in answers.items():
            if answer and not isinstance(answer, OSError):
                self.refused[worker] = answer if isinstance(answer, str) else f"it cannot run bagmill ({answer})"
        compatible = {*self._threads, *(worker for worker, answer in answers.items() if answer is None)}
        self._threads = {worker: count for worker, count in threads.items() if worker in compatible}
        self._had_compatible |= bool(self._threads)
        self._counted_at = time.monotonic()

    def _connect(self) -> Any:
        client = distributed.Client(self._address, timeout=_CONNECT_WITHIN_S, set_as_default=False, name="bagmill")
        # The loop is this client's own. What fails in it for a lost peer, nobody awaits, and asyncio would print.
        client.loop.asyncio_loop.set_exception_handler(lambda *_: None)
        return client

    def _roster(self) -> dict[str, int]:
        """Each worker's threads. A task would wait for ever on one that stays paused, which so counts as lost."""
        scheduler, now = self._client.scheduler, time.monotonic()
        threads, running = self._ask(scheduler.ncores), self._ask(scheduler.ncores_running)
        self._paused = {worker: self._paused.get(worker, now) for worker in threads.keys() - running.keys()}
        return {
            worker: count for worker, count in threads.items() if now - self._paused.get(worker, now) <= self._wait_s
        }

    def _examine(self, workers: list[str]) -> dict[str, Any]:
        """Ask each worker whether it is compatible. One that gives no answer is asked again with the next roster."""
        with suppress(OSError):
            ask = partial(self._client.run, incompatibility, installed_versions(), self._scratch, on_error="return")
            return dict(ask(workers=workers, callback_timeout=_ANSWER_WITHIN_S)) if workers else {}
        return {}

    @property
    def _all_refused(self) -> bool:
        return bool(self.refused) and not self._had_compatible

    def _no_worker(self) -> str:
        if self._paused:
            return f"has had only workers that are paused for lack of memory for {self._wait_s:g} s. Give each more"
        if not self._all_refused:
            return f"has had no worker for {self._wait_s:g} s. Start some, or raise `wait_s`"
        reasons = listed((f"{worker} is refused, since {why}" for worker, why in self.refused.items()), 3)
        return f"has no fit worker: {reasons}"

    def _fail(self, problem: str) -> ClusterError:
        self._failure = ClusterError(f"The Dask scheduler at {self._address} {problem}")
        return self._failure
