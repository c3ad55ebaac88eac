"""Tasks, and those that their results call for."""

from collections import deque
from collections.abc import Iterable
from typing import Generic, Self

from bagmill.workers.contract import T, Task

_HELD_BACK = 16


class Backlog(Generic[T]):
    """A queue of tasks. Follow-ups are short, so some are held back to fill the time while the last long task ends."""

    def __init__(self, tasks: Iterable[tuple[T, Task]]) -> None:
        self._tasks, self._follow_ups = iter(tasks), deque[tuple[T, Task]]()

    def add(self, tag: T, task: Task) -> None:
        self._follow_ups.append((tag, task))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[T, Task]:
        if len(self._follow_ups) <= _HELD_BACK and (entry := next(self._tasks, None)):
            return entry
        if not self._follow_ups:
            raise StopIteration
        return self._follow_ups.popleft()
