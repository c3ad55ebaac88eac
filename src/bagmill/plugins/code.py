"""The source code of a plug-in file or an installed package, and how it is run."""

import builtins
import hashlib
import importlib
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from bagmill.plugins import reads
from bagmill.plugins.declarations import DECLARED, Declaration
from bagmill.plugins.modules import ModuleText, installed_modules

_running = threading.RLock()
_declared: dict[str, list[Declaration]] = {}  # by the digest of code that has run in this process
_imported: dict[str, str] = {}  # by an installed module, the digest of its code when it was imported


@dataclass(frozen=True)
class PluginCode:
    """A module, with the modules that it imports from its own folder or package, as they were when they were read."""

    entry: str
    modules: dict[str, ModuleText]  # by dotted name
    is_installed: bool

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.entry, sorted(self.modules.items()))).encode()).hexdigest()

    @property
    def prefix(self) -> str:
        """Before the modules' names in `sys.modules`. Two projects may each have a `lab.py`, and a file may change."""
        return "" if self.is_installed else f"bagmill_plugin_{self.digest[:16]}."

    def files(self) -> dict[str, bytes]:
        return {f"{name}.py": module.text for name, module in self.modules.items()}

    def hashes(self) -> dict[str, str]:
        return {name: hashlib.sha256(text).hexdigest() for name, text in self.files().items()}

    def run(self) -> list[Declaration]:
        """Run the code, once in each process, and return what it declares. It runs again if a file it read changes."""
        with _running:
            if stale := reads.forget_if_stale(self.digest):
                _unload(stale)
                _declared.clear()
            if self.digest not in _declared:
                names = {self.prefix + name for name in self.modules}
                importer = _Importer(self)
                reads.register(self.digest, {self.prefix + name: text.path for name, text in self.modules.items()})
                try:
                    with self.entered():
                        self._import(names, importer)
                except BaseException:
                    _unload(names)
                    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not importer]
                    raise
                _declared[self.digest] = [declared for declared in DECLARED if declared.module in names]
            return _declared[self.digest]

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Around this code as it runs. What it prints goes to stderr, since a command's stdout may be JSON."""
        # Only the first of several threads redirects, or the last to end would leave stdout redirected.
        with reads.watching(self.digest), nullcontext() if sys.stdout is sys.stderr else redirect_stdout(sys.stderr):
            yield

    def _import(self, names: set[str], importer: "_Importer") -> None:
        if not self.is_installed:
            sys.meta_path.insert(0, importer)
        elif _imported.setdefault(self.entry, self.digest) != self.digest:
            _unload(names)
            _imported[self.entry] = self.digest
        importlib.import_module(self.prefix + self.entry)

    def require_installed(self) -> None:
        """A worker imports an installed package itself, so it must have the same code as the run."""
        if not self.is_installed or self.digest in _declared:
            return
        texts = {name: module.text for name, module in installed_modules(self.entry).items()}
        if texts != {name: module.text for name, module in self.modules.items()}:
            # An OSError, so that the capture is tried again.
            raise OSError(
                f"its worker has {'another version' if texts else 'no copy'} of the plug-in package {self.entry}. "
                "Install the same version on every worker"
            )

    def line_of(self, error: BaseException) -> str | None:
        """The innermost file and line of this code that the error passed through."""
        paths = {module.path for module in self.modules.values()}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None


def _unload(names: set[str]) -> None:
    DECLARED[:] = [declared for declared in DECLARED if declared.module not in names]
    for name in names:
        sys.modules.pop(name, None)


class _Importer:
    """Imports a plug-in file and its siblings from their text, as the members of a package of their own."""

    def __init__(self, code: PluginCode) -> None:
        self._package = code.prefix.rstrip(".")
        self._entry, self._siblings = code.entry, code.modules.keys()
        self._modules = {code.prefix + name: module for name, module in code.modules.items()}
        self._modules[self._package] = ModuleText("", b"", is_package=True)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        module = self._modules.get(name)
        return ModuleSpec(name, self, is_package=module.is_package) if module else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self._modules[module.__name__]
        vars(module).update(__file__=source.path, __builtins__=vars(builtins) | {"__import__": self._import})
        exec(compile(source.text, source.path, "exec", dont_inherit=True), vars(module))

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """The plug-in's `import` statement, to which `helpers` means the file beside it."""
        top = name.partition(".")[0]
        # A plug-in file may be named after the library that it uses, as in zarr.py.
        is_itself = top == self._entry and (globals or {}).get("__name__") == f"{self._package}.{top}"
        if level or top not in self._siblings or is_itself:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._package}.{top}"]
