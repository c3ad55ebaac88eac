"""What the pipeline's steps ask of any workers."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from bagmill.errors import CaptureError

T = TypeVar("T")
Task = Callable[[], Any]


class WorkerLostError(OSError):
    def __init__(self, cause: str = "its worker process died, and left no word of why") -> None:
        super().__init__(cause)


class Workers(ABC):
    """Runs tasks. A task that hangs, or kills its process, fails alone."""

    def __init__(self) -> None:
        self.refused: dict[str, str] = {}  # by a worker's address, why it is given no task

    @abstractmethod
    def map(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        """Each task's tag with its result, or with the exception that it raised, as they finish.

        `tasks` is asked again after each result, so a Backlog may grow meanwhile.
        """

    def begin(self, tasks: Sequence[Task]) -> list[Task]:
        """Start on these tasks while the caller does something else. Returns what to give `map` in their place."""
        return list(tasks)

    @abstractmethod
    def close(self) -> None: ...

    def in_order(self, tasks: Iterable[tuple[T, Task]]) -> Iterator[tuple[T, Any]]:
        early, due = {}, 0
        for (number, tag), outcome in self.map(((number, tag), task) for number, (tag, task) in enumerate(tasks)):
            early[number] = tag, outcome
            while due in early:
                yield early.pop(due)
                due += 1


def outcome_of(task: Task) -> Any:
    try:
        return task()
    except Exception as error:
        return error


def pickled_outcome(task: Task) -> bytes:
    """Run a task on a worker and pickle the outcome. Otherwise a failure to pickle would end the worker."""
    outcome = outcome_of(task)
    if not isinstance(outcome, Exception):
        try:
            return pickle.dumps(outcome)
        except Exception as error:
            outcome = error
    with suppress(Exception):
        if str(pickle.loads(pickled := pickle.dumps(outcome))) == str(outcome):
            return pickled
    # The exception's class decides whether the capture is tried again.
    kind = next(base for base in (CaptureError, OSError, MemoryError, Exception) if isinstance(outcome, base))
    return pickle.dumps(kind(str(outcome) if kind is not Exception else f"{type(outcome).__name__}: {outcome}"))


def unpickled_outcome(pickled: bytes) -> Any:
    return outcome_of(lambda: pickle.loads(pickled))
