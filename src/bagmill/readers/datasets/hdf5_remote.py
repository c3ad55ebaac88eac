"""Opens an HDF5 file on a server."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py

from bagmill.remote.files import RemoteFile

_lock = threading.Lock()
_open_files, _was_collecting = 0, True


@contextmanager
def open_remote(file: RemoteFile) -> Iterator[Any]:
    """Automatic garbage collection pauses while any such file is open.

    h5py holds its lock while it waits for the connection's thread. A collection on that thread would need the same lock
    to free an h5py object, and both would wait for ever.
    """
    global _open_files, _was_collecting
    with _lock:
        _was_collecting = _was_collecting if _open_files else gc.isenabled()
        _open_files += 1
        gc.disable()
    try:
        with h5py.File(file.open("rb")) as opened:
            yield opened
    finally:
        with _lock:
            _open_files -= 1
            if _was_collecting and not _open_files:
                gc.enable()
        # Other threads may keep the pause going for long, so collect here: no reader waits for this thread.
        if _was_collecting and not gc.isenabled():
            gc.collect(1)
