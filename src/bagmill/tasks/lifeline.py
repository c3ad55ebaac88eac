"""Ties a worker's life to the run that started it."""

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
