"""The latest status. It is worked out in a process of its own, since a fleet's takes many seconds of Python."""

import gc
import multiprocessing
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from bagmill.viewer.status_watcher import Findings, Look, StatusWatcher

_PATIENCE_S = 0.5  # after which a request is answered with the status before


@dataclass(frozen=True)
class KnownStatus:
    findings: Findings | None = None  # the last that could be worked out
    error: str | None = None  # why there is none newer
    is_running: bool = False
    is_updating: bool = False  # a newer one is being worked out
    revision: int = 0  # goes up when the findings or the error change


class LiveStatus:
    """Only a request starts a look, so a viewer with no page open does nothing."""

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.Lock()
        self._watcher: tuple[BaseProcess, Connection] | None = None
        self._is_looking = False
        self._known = KnownStatus()

    def now(self, *, fresh: bool = False) -> KnownStatus:
        """With `fresh`, list every source and read the store anew, however long that takes."""
        deadline_s = None if fresh else time.monotonic() + _PATIENCE_S
        if not self._lock.acquire(timeout=-1 if fresh else _PATIENCE_S):
            return replace(self._known, is_updating=True)
        try:
            # A look that was begun for an earlier request may have missed a change since.
            is_done = (not self._is_looking or self._receive(deadline_s)) and self._look(deadline_s, fresh=fresh)
        except (EOFError, OSError):
            self.close()
            self._learn(Look(error="The process that works out the status has ended. It is started again."))
            is_done = True
        finally:
            self._lock.release()
        return replace(self._known, is_updating=not is_done)

    def close(self) -> None:
        if self._watcher:
            (process, pipe), self._watcher, self._is_looking = self._watcher, None, False
            process.kill()
            process.join()
            pipe.close()

    def _look(self, deadline_s: float | None, *, fresh: bool) -> bool:
        self._watcher = self._watcher or _start(self._root)
        self._watcher[1].send(fresh)
        self._is_looking = True
        return self._receive(deadline_s)

    def _receive(self, deadline_s: float | None) -> bool:
        assert self._watcher is not None
        if not self._watcher[1].poll(None if deadline_s is None else max(0, deadline_s - time.monotonic())):
            return False
        self._learn(self._watcher[1].recv())
        self._is_looking = False
        return True

    def _learn(self, look: Look) -> None:
        old, findings = self._known.findings, look.findings or self._known.findings
        is_same = findings is old or bool(old and findings and old.equals(findings))
        revision = self._known.revision + (not is_same or look.error != self._known.error)
        self._known = KnownStatus(findings, look.error, look.is_running, revision=revision)


def _start(root: Path) -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")
    parent_end, child_end = context.Pipe()
    process = context.Process(target=_watch, args=(root, child_end), daemon=True)
    process.start()
    child_end.close()
    return process, parent_end


def _watch(root: Path, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    watcher = StatusWatcher(root)
    # Scanning a fleet's objects again and again would take a third of a look's time, so garbage is collected after it.
    gc.disable()
    with suppress(EOFError, BrokenPipeError, ConnectionResetError):
        while True:
            pipe.send(look := watcher.look(fresh=pipe.recv()))
            gc.collect(2 if look.findings or look.error else 0)
