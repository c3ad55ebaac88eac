"""Notes which files the plug-ins of this process read: their data, and modules that are not part of their code."""

import hashlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache
from pathlib import Path
from types import FrameType
from typing import Any

Read = tuple[str, str | None]  # a path and the hash of its content, or None if there was no such file

_SYSTEM = ("/proc", "/sys", "/dev", "/etc", sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))
_WRITING = {"os.rename": 1, "os.remove": 0, "tempfile.mkdtemp": 0}  # audit events, and which argument is the path

# An owner is the digest of a `PluginCode`. Its reads are kept for as long as its modules may hold what they read.
_reads: dict[str, set[Read]] = {}
_owners: dict[str, str] = {}  # by a module's name
_sources: dict[str, set[str]] = {}  # by owner, the paths of its modules
_no_inputs: set[str] = set()  # what plug-ins wrote or were given
_running: ContextVar[str | None] = ContextVar("running", default=None)


def register(owner: str, paths_by_module: dict[str, str]) -> None:
    _listen()
    _owners.update(dict.fromkeys(paths_by_module, owner))
    _sources[owner] = set(paths_by_module.values())


@contextmanager
def watching(owner: str) -> Iterator[None]:
    token = _running.set(owner)
    try:
        yield
    finally:
        _running.reset(token)


def ignore(paths: Iterable[Path]) -> None:
    _no_inputs.update(map(os.path.realpath, paths))


def reads_of(owner: str) -> set[Read]:
    """With the reads of all code that imported a module from elsewhere, since Python imports a module only once."""
    return {
        read
        for other, reads in list(_reads.items())
        if other == owner or any(path.endswith(".py") for path, _ in list(reads))
        for read in list(reads)
        if _real(read[0]) not in _no_inputs
    }


def forget_if_stale(owner: str) -> set[str]:
    """If a file has changed since it was read, forget all reads, and return the modules that must run again."""
    if _running.get() or all(hash_of(path) == sha256 for path, sha256 in reads_of(owner)):
        return set()
    paths = {path for reads in _reads.values() for path, _ in reads}
    _reads.clear()
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    return {*_owners, *(name for name, file in files.items() if file and str(Path(file).absolute()) in paths)}


def hash_of(path: str) -> str | None:
    with suppress(OSError):
        if Path(path).is_file():
            stat = Path(path).stat()
            return _hash(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return None


@lru_cache(maxsize=4096)
def _hash(path: str, signature: object) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_real = lru_cache(maxsize=4096)(os.path.realpath)


@cache
def _listen() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" and event not in _WRITING:
        return
    given = arguments[_WRITING.get(event, 0)]
    if isinstance(given, int) or not (owner := _owner_of(sys._getframe().f_back)):
        return
    path = Path(os.fsdecode(given)).absolute()
    # `tempfile` opens the folder in which it makes a file, and `rmtree` names a file relative to an open folder.
    if (event == "open" and os.path.isdir(path)) or (event == "os.remove" and arguments[1] != -1):  # noqa: PTH112
        return
    if event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
        ignore([path])
        return
    if path.parent.name == "__pycache__":
        with suppress(ValueError):
            path = Path(importlib.util.source_from_cache(str(path)))
    is_installed = {"site-packages", "dist-packages"} & {*path.parts} or any(map(path.is_relative_to, _SYSTEM))
    if is_installed or str(path) in _sources[owner]:
        return
    if _no_inputs.isdisjoint(map(str, (real := Path(os.path.realpath(path)), *real.parents))):
        _reads.setdefault(owner, set()).add((str(path), hash_of(str(path))))


def _owner_of(frame: FrameType | None) -> str | None:
    """The code that opens a file. None where bagmill opens it, as when a plug-in asks for an episode's frames."""
    while frame:
        name = str(frame.f_globals.get("__name__"))
        if name in _owners:
            return _owners[name]
        if name.startswith("bagmill."):
            return _running.get() if name in ("bagmill.plugins.code", "bagmill.plugins.plugin") else None
        frame = frame.f_back
    return None
