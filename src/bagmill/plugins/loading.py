"""Loads a project's plug-ins: the files that it lists, and the installed packages that offer some."""

import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib import metadata
from pathlib import Path

from bagmill.errors import ProjectError, did_you_mean, listed
from bagmill.plugins.code import PluginCode
from bagmill.plugins.declarations import Declaration
from bagmill.plugins.fingerprint import fingerprint
from bagmill.plugins.modules import file_modules, installed_modules
from bagmill.plugins.plugin import Plugin, Plugins

GROUP = "bagmill.plugins"

_loaded: dict[str, tuple[list[Declaration], tuple[Plugin, ...]]] = {}  # by the digest of their code


def load_plugins(root: Path, entries: Iterable[str]) -> Plugins:
    """An entry is a Python file, or the name of an entry point that must be installed. The code is read afresh."""
    installed = _entry_points(tuple((folder, _modified_ns(folder)) for folder in sys.path))
    plugins = [plugin for name, module in installed.items() for plugin in _declared_by(_installed_code(name, module))]
    for entry in entries:
        if entry.endswith(".py"):
            path = Path(os.path.normpath(root / Path(entry).expanduser()))
            name = re.sub(r"\W", "_", path.stem)
            plugins += _declared_by(PluginCode(name, file_modules(path, name), is_installed=False))
        elif entry not in installed and entry not in installed.values():
            raise ProjectError(
                f"{entry!r} is neither a .py file nor an entry point of the group {GROUP}, which has "
                f"{listed(installed)}.{did_you_mean(entry, installed)} Give a file, or install the package."
            )
    by_name: dict[tuple[str, str], Plugin] = {}
    for plugin in plugins:
        # One declaration comes twice where two listed files import the file that has it.
        first = by_name.setdefault((plugin.kind, plugin.name), plugin)
        if first.where != plugin.where or (first is not plugin and first.code is plugin.code):
            raise plugin.refusal(f"is also declared in {first.where}. Rename one of them.")
    by_suffix: dict[str, Plugin] = {}
    for plugin in by_name.values():
        for suffix in plugin.options.get("suffixes", ()):
            if (first := by_suffix.setdefault(suffix, plugin)) is not plugin:
                raise plugin.refusal(f"takes {suffix} files, as {first} does. Give each its own suffix.")
    return Plugins(tuple(plugin for _, plugin in sorted(by_name.items())))


def _modified_ns(folder: str) -> int:
    try:
        return Path(folder).stat().st_mtime_ns if folder else 0
    except OSError:
        return 0


@lru_cache(maxsize=1)
def _entry_points(search_path: object) -> dict[str, str]:
    """Each entry point's module. They are listed again when a package is installed, which changes its folder."""
    return {point.name: point.module for point in metadata.entry_points(group=GROUP)}


def _installed_code(name: str, module: str) -> PluginCode:
    if not (modules := installed_modules(module)):
        raise ProjectError(
            f"the entry point {name!r} of the group {GROUP} names the module {module}, whose source is not "
            "installed. Reinstall or remove its package."
        )
    return PluginCode(module, modules, is_installed=True)


def _declared_by(code: PluginCode) -> tuple[Plugin, ...]:
    try:
        declarations = code.run()
    except (Exception, SystemExit) as error:
        where = code.line_of(error) or code.modules[code.entry].path
        problem = f"{type(error).__name__}: {error}".rstrip(".")
        raise ProjectError(f"{where} raised {problem}. Mend the plug-in.") from error
    if code.digest not in _loaded or _loaded[code.digest][0] is not declarations:
        if not declarations:
            path = code.modules[code.entry].path
            raise ProjectError(f"{path} declares no plug-in. Decorate a function, as with `@plugins.check(...)`.")
        plugins = tuple(
            Plugin(
                declared.kind,
                declared.name,
                declared.version,
                fingerprint(code, declared),
                f"{code.modules[declared.module.removeprefix(code.prefix)].path}, line {declared.line}",
                declared.options,
                code,
            )
            for declared in declarations
        )
        _loaded[code.digest] = declarations, plugins
    return _loaded[code.digest][1]
