"""How a task shows that it is advancing. One that does not for `stall_s` is stopped."""

from collections.abc import Callable
from math import inf
from time import monotonic

_listener: Callable[[], object] | None = None
_every_s, _due_s = inf, inf


def beat() -> None:
    """Call it for each piece of work that is done: a message, a picture, a block of a file. It costs about 0.1 µs."""
    global _due_s
    if _listener and (now_s := monotonic()) >= _due_s:
        _due_s = now_s + _every_s
        _listener()


def keep_waiting() -> bool:
    """A `cancel_check` for a lock that another task holds. That one is watched itself, so the wait is no stall."""
    beat()
    return False


def listen(listener: Callable[[], object], every_s: float) -> None:
    """For the rest of this process, it is called at a beat, but at most once in `every_s`."""
    global _listener, _every_s, _due_s
    _listener, _every_s, _due_s = listener, every_s, -inf
