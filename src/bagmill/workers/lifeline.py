"""The start of a worker, whose life is tied to its run."""

import importlib
import os
import signal
import threading
import time


def follow(parent: int) -> None:
    # Ctrl-C is the run's to handle, and it stops its workers itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def load_tasks() -> None:
    for name in ("tasks.aligning", "tasks.encoding", "formats.registry"):
        importlib.import_module(f"bagmill.{name}")
