"""A bounded number of open files, which belong to one process."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from bagmill.training.errors import reading


class Closable(Protocol):
    def close(self) -> None: ...


File = TypeVar("File", bound=Closable)


class OpenFiles(Generic[File]):
    def __init__(self, open_file: Callable[[Path], File], most: int) -> None:
        self._open, self._most = open_file, most
        self._start()

    def _start(self) -> None:
        self._files: OrderedDict[Path, File] = OrderedDict()
        self._lock, self._pid = threading.Lock(), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenFiles, (self._open, self._most)

    @contextmanager
    def using(self, path: Path) -> Iterator[File]:
        if self._pid != os.getpid():
            self._start()  # a forked worker shares its parent's file positions
        with reading(path):
            # Taken out while in use, so that no other thread gets it, and one that fails is opened anew the next time.
            with self._lock:
                kept = self._files.pop(path, None)
            file = self._open(path) if kept is None else kept
            try:
                yield file
            except BaseException:
                file.close()
                raise
            with self._lock:
                if self._files.setdefault(path, file) is not file:
                    file.close()
                elif len(self._files) > self._most:
                    self._files.popitem(last=False)[1].close()
