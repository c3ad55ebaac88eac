"""Runs a worker's tasks in a child process, and stops one that makes no progress.

Only another process can end a hang in C code, or tell which signal a crash was. A Dask worker cannot be that child
itself, since it may have nothing to restart it.
"""

import os
import pickle
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path

from bagmill.errors import StalledError
from bagmill.plugins.plugin import CALLER_FILE
from bagmill.workers.contract import WorkerLostError
from bagmill.workers.task_process import BEAT, WHERE_ARE_YOU

_START = "import sys; sys.path[:] = {path!r}; from bagmill.workers.task_process import serve; serve(*{arguments!r})"
_FRAME = re.compile(r'File "(.*)", line (\d+) in (.*)')
_CAUSES: dict[int, str] = {
    signal.SIGKILL: "was killed (SIGKILL), which the system does for lack of memory. Fewer `workers` would "
    "leave each more",
    signal.SIGSEGV: "crashed with a segmentation fault (SIGSEGV){where}",
    signal.SIGBUS: "crashed with a bus error (SIGBUS){where}",
    signal.SIGABRT: "was aborted by a library (SIGABRT){where}",
    signal.SIGILL: "met an instruction that this processor lacks (SIGILL){where}",
}

_threads = threading.local()  # a Dask worker may run several tasks at once


def run_watched(pickled_task: bytes, stall_s: float) -> bytes:
    """Run a task in the child of this thread of a Dask worker."""
    watchdog: Watchdog = vars(_threads).setdefault("watchdog", Watchdog({}))
    return watchdog.run(pickled_task, stall_s)


class Watchdog:
    """One thread runs its tasks, and must outlive its child. `environment` is added to the child's."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment, self._starting = environment, threading.Lock()
        self._child: _Child | None = None
        self._is_stopped = False

    def run(self, pickled_task: bytes, stall_s: float) -> bytes:
        """Returns the pickled outcome, which is an error if the task stalled or crashed."""
        try:
            with self._starting:
                if self._is_stopped:
                    raise WorkerLostError("its worker was stopped")
                if self._child is None or not self._child.is_alive or self._child.stall_s != stall_s:
                    self.close()
                    self._child = _Child(stall_s, self._environment)
            return self._child.run(pickled_task)
        except (StalledError, OSError) as error:
            return pickle.dumps(error)

    def stop(self) -> None:
        """From any thread: end the task that is running, and start no other."""
        with self._starting:
            self._is_stopped = True
            if self._child:
                self._child.kill()

    def close(self) -> None:
        if self._child:
            self._child.end()


class _Child:
    def __init__(self, stall_s: float, environment: Mapping[str, str]) -> None:
        self.stall_s, self._tick_s = stall_s, min(1, stall_s / 10)
        self._tasks, tasks = Pipe()
        self._beats, beats = os.pipe()
        self._either = select.poll()
        for descriptor in (self._tasks.fileno(), self._beats):
            self._either.register(descriptor, select.POLLIN)
        self._has_started, self._is_killed, self._traceback = False, False, b""
        start = _START.format(path=sys.path, arguments=(os.getpid(), tasks.fileno(), beats, self._tick_s))
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", start], pass_fds=(tasks.fileno(), beats), env={**os.environ, **environment}
            )
        finally:
            tasks.close()
            os.close(beats)

    @property
    def is_alive(self) -> bool:
        return not self._tasks.closed and self._process.poll() is None

    def run(self, pickled_task: bytes) -> bytes:
        # Counted in ticks and not by the clock, so that time in which all was suspended does not count.
        quiet_s = 0.0
        with suppress(EOFError, ConnectionError):
            if not self._has_started:
                self._tasks.recv_bytes()
                self._has_started = True
            self._tasks.send_bytes(pickled_task)
            while True:
                ready = dict(self._either.poll(1000 * self._tick_s))
                if self._tasks.fileno() in ready:
                    return self._tasks.recv_bytes()
                quiet_s = 0 if ready and self._hear() else quiet_s + self._tick_s * (not ready)
                if self._is_killed or self._process.poll() is not None:
                    break
                if quiet_s > self.stall_s + self._tick_s:
                    raise self._stalled()
        raise self._died()

    def kill(self) -> None:
        self._is_killed = True
        self._process.kill()

    def end(self) -> None:
        if not self._tasks.closed:
            self._process.kill()
            # A process that waits for a dead network disk outlives even SIGKILL.
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self._tasks.close()
            os.close(self._beats)

    def _hear(self) -> bytes:
        heard = os.read(self._beats, 1 << 16)
        self._traceback += heard.replace(BEAT, b"")
        return heard

    def _stalled(self) -> StalledError:
        self._process.send_signal(WHERE_ARE_YOU)
        where = self._where()
        self.end()
        return StalledError(
            f"it made no progress for {self.stall_s:g} s{where}, and was stopped. Mend what hangs, or raise `stall_s`; "
            "then `bagmill run --retry` tries again."
        )

    def _died(self) -> WorkerLostError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        where = self._where()
        self.end()
        if (code := self._process.returncode or 0) >= 0:
            return WorkerLostError(f"its worker process died: it exited with the status {code}")
        cause = _CAUSES.get(-code, f"was ended by the signal {-code} ({signal.strsignal(-code)}){{where}}")
        return WorkerLostError(f"its worker process died: it {cause.format(where=where)}")

    def _where(self) -> str:
        """The plug-in that was running, if any, and the innermost line of Python. The main thread comes last."""
        for _ in range(10_000):
            if not wait([self._beats], 0.2) or not self._hear().strip(BEAT):
                break
        threads = self._traceback.decode(errors="replace").split("(most recent call first)")
        frames = _FRAME.findall(threads[-1])
        places = [title for file, _, title in frames if file == CALLER_FILE][:1]
        places += [f"{function} ({Path(file).name}, line {line})" for file, line, function in frames[:1]]
        return "".join(f", in {place}" for place in places)
