"""Runs the Python function that a mapping's `function` names."""

import sys
import traceback
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.fields import Numbers

_MODULE = "bagmill_user_source"


class UserFunction:
    """A user's function, with what it returns as numbers."""

    def __init__(self, written: str, function: Callable[[Any], Any]) -> None:
        self._written, self._function = written, function

    @classmethod
    def loaded(cls, written: str, files: Mapping[str, bytes]) -> "UserFunction":
        """From the bytes that are in the key. It is loaded for each capture, so that no state leaks between them."""
        file, _, name = written.rpartition(":")
        module = sys.modules[_MODULE] = ModuleType(_MODULE)
        try:
            exec(compile(files[file], file, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise _failure(written, error) from error
        return cls(written, getattr(module, name))

    def __call__(self, message: Any) -> Numbers:
        try:
            result = self._function(message)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            raise _failure(self._written, error) from error
        names = tuple(map(str, result)) if isinstance(result, Mapping) else None
        try:
            values = np.asarray([] if result is None else list(result.values()) if names is not None else result)
        except ValueError:
            values = np.array("ragged")
        if values.dtype.kind not in "fiub" or (names and values.size != len(names)):
            raise CaptureError(
                f"{self._written} returned {result!r:.60}. It must return a number, a sequence of them, "
                "a dict of them by name, or None for no sample."
            )
        # A function that returns 0 for one message and 0.5 for the next means one kind of number.
        return Numbers(values.ravel().astype(bool if values.dtype.kind == "b" else float), names)


def _failure(written: str, error: BaseException) -> CaptureError:
    file = written.rpartition(":")[0]
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    where = f", line {lines[-1]}" if lines else ""
    return CaptureError(f"{file}{where} raised {type(error).__name__}: {error}. Mend the function.")
