"""A plug-in as the rest of bagmill sees it, and a project's collection of plug-ins."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import dropwhile
from pathlib import Path
from types import FunctionType
from typing import Any, Protocol

from bagmill import heartbeat
from bagmill.errors import PluginError, ProjectError, did_you_mean, listed
from bagmill.plugins import reads
from bagmill.plugins.code import PluginCode
from bagmill.plugins.declarations import Kind

CALLER_FILE = "<plug-in>"  # in a stack, the file of a frame that is named after the running plug-in


class UserCode(Protocol):
    """What runs a user's function: a project's plug-in, or one that was handed to the adapter."""

    @property
    def name(self) -> str: ...

    @property
    def lineage(self) -> str: ...

    def __call__(self, *arguments: Any) -> Any: ...

    def failure(self, problem: str) -> Exception: ...


@dataclass(frozen=True)
class Plugin:
    """Pickles with its code, so that a worker runs what the run loaded."""

    kind: Kind
    name: str
    version: str
    digest: str  # of the code that the function reaches, so that an edit counts even if the version stays
    where: str = field(compare=False)  # the file and line that declare it
    options: dict[str, Any] = field(hash=False)  # the decorator's other arguments
    code: PluginCode = field(compare=False, repr=False)
    note_reads: Callable[[set[reads.Read]], None] | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"the {self.kind} plug-in {self.name}"

    @property
    def lineage(self) -> str:
        """The name, version and code, as in `speed.v1.9f3a61c2`. It is in the key of all that the plug-in makes."""
        return f"{self.name}.v{self.version}.{self.digest[:8]}"

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.code.require_installed()
        reads.ignore(argument for argument in arguments if isinstance(argument, Path))
        with self.running():
            result = _caller(str(self))(self._call, arguments, keywords)
        heartbeat.beat()
        return result

    def _call(self, *arguments: Any, **keywords: Any) -> Any:
        functions = {(declared.kind, declared.name): declared.function for declared in self.code.run()}
        with self.code.entered():
            return functions[self.kind, self.name](*arguments, **keywords)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Turn what the plug-in's code raises into a `PluginError`. Also for a generator that a plug-in returns."""
        try:
            yield
        except (MemoryError, PluginError):
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError) and self._was_calling_bagmill(error):
                raise
            raise self.failure(f"raised {type(error).__name__}: {error}", self.code.line_of(error)) from error
        finally:
            if self.note_reads:
                self.note_reads(reads.reads_of(self.code.digest))

    def _was_calling_bagmill(self, error: OSError) -> bool:
        """Whether bagmill failed to give the plug-in its data, as while a bucket is down. That may pass."""
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        called = dropwhile(lambda name: name.removeprefix(self.code.prefix) not in self.code.modules, modules)
        return any(name.startswith("bagmill.") for name in called)

    def failure(self, problem: str, where: str | None = None) -> PluginError:
        """An error to raise about what the plug-in did, with a `problem` such as "returned no array"."""
        return PluginError(f"{self} ({where or self.where}) {problem.rstrip('.')}. Mend the plug-in.")

    def refusal(self, problem: str) -> ProjectError:
        """An error to raise about how the plug-in is declared, with a `problem` that includes the remedy."""
        return ProjectError(f"{self.where}: {self} {problem}")


@cache
def _caller(title: str) -> Callable[..., Any]:
    """A function named `title`, so that the stack of a worker that hangs or crashes says which plug-in ran."""

    def call(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        return function(*arguments, **keywords)

    return FunctionType(call.__code__.replace(co_name=title, co_filename=CALLER_FILE), {})


@dataclass(frozen=True)
class Plugins:
    """The plug-ins of one project. No two of one kind share a name."""

    members: tuple[Plugin, ...] = ()

    def __iter__(self) -> Iterator[Plugin]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def of_kind(self, kind: Kind) -> dict[str, Plugin]:
        return {plugin.name: plugin for plugin in self.members if plugin.kind == kind}

    def why_missing(self, kind: Kind, name: str) -> str:
        """The message for settings that name a plug-in which the project lacks."""
        known = self.of_kind(kind)
        if other := next((plugin for plugin in self.members if plugin.name == name), None):
            return f"{name!r} is a {other.kind} plug-in, but a {kind} plug-in is expected here."
        hint = did_you_mean(name, known) or " List the file that declares it under `plugins`."
        return f"no {kind} plug-in is named {name!r}. The project has {listed(known)}.{hint}"
