"""The user's own functions and plug-ins, which the caller hands in, since the adapter runs no code from a folder."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bagmill.errors import AdapterError
from bagmill.plugins.declarations import DECLARED

Functions = Mapping[str, Callable[..., Any]] | Iterable[Callable[..., Any]]


@dataclass(frozen=True)
class HandedIn:
    name: str
    function: Callable[..., Any]
    lineage: str = ""

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def failure(self, problem: str) -> AdapterError:
        return AdapterError(f"{self.name} {problem}. Hand in the plug-in that made the set.")


class Handed:
    """Finds a function by the name that the profile has for it."""

    def __init__(self, functions: Functions) -> None:
        if not isinstance(functions, Mapping):
            listed = list(functions)
            functions = {getattr(function, "__name__", ""): function for function in listed}
            functions |= {plugin.name: plugin.function for plugin in DECLARED if plugin.function in listed}
        self._functions = functions

    def __call__(self, written: str, signal: str) -> HandedIn:
        name = written.rpartition(":")[2]
        if not (function := self._functions.get(written) or self._functions.get(name)):
            raise AdapterError(
                f"{signal} was made with {written}, and the adapter runs no code from a dataset's folder. "
                f"Import it yourself, and hand it in: Adapter(..., functions=[{name}])."
            )
        return HandedIn(name, function)
