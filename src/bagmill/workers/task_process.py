"""The process in which tasks run. Its watchdog sends it pickled tasks, and hears its heartbeat."""

import faulthandler
import gc
import importlib
import os
import pickle
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection

from bagmill import heartbeat
from bagmill.workers.contract import pickled_outcome
from bagmill.workers.parent_watchdog import die_with_parent, follow

BEAT = b"\0"  # anything else on that pipe is a traceback
WHERE_ARE_YOU = signal.SIGUSR1


class _BeatOnImport:
    """Counts each import as progress, since a large library may load from a slow disk."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def find_spec(self, name: str, *_: object) -> None:
        if name not in self._seen:
            self._seen.add(name)
            heartbeat.beat()


def serve(parent: int, tasks_fd: int, beats_fd: int, beat_every_s: float) -> None:
    follow(parent)
    die_with_parent()
    for descriptor in (tasks_fd, beats_fd):
        os.set_inheritable(descriptor, False)
    # faulthandler needs no interpreter, so it also works from within C code.
    faulthandler.enable(beats_fd)
    faulthandler.register(WHERE_ARE_YOU, beats_fd)
    heartbeat.listen(partial(os.write, beats_fd, BEAT), beat_every_s)
    sys.meta_path.insert(0, _BeatOnImport())
    with Connection(tasks_fd) as tasks, suppress(EOFError, ConnectionError):
        tasks.send_bytes(b"")  # the time until now was no task's
        while True:
            outcome = pickled_outcome(partial(run_pickled, tasks.recv_bytes()))
            # What a user's function printed would be lost when this process is killed at the run's end.
            with suppress(OSError, ValueError, AttributeError):
                sys.stdout.flush()
            tasks.send_bytes(outcome)


def run_pickled(pickled_task: bytes) -> object:
    with _importing():
        task = pickle.loads(pickled_task)
    return task()


def load_tasks(formats: Collection[str]) -> None:
    with _importing():
        for name in ("convert.aligning", "convert.encoding"):
            importlib.import_module(f"bagmill.{name}")
        for name, format in importlib.import_module("bagmill.formats.registry").BUILT_IN_FORMATS.items():
            if name in formats:
                format.writer()
        gc.freeze()  # modules stay for good, and no large task has run yet


@contextmanager
def _importing() -> Iterator[None]:
    """Loading modules makes many objects and no garbage, so the collector is paused."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
