"""Reads a plug-in's module, and the modules that it imports from its own folder or package."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from bagmill.errors import ProjectError


class ModuleText(NamedTuple):
    path: str
    text: bytes
    is_package: bool


def file_modules(path: Path, name: str) -> dict[str, ModuleText]:
    return _with_imports({name: _read(path, is_package=False)}, path.parent)


def installed_modules(name: str) -> dict[str, ModuleText]:
    """Empty if the module is not installed. Nothing is imported."""
    top = name.partition(".")[0]
    if not (spec := importlib.util.find_spec(top)):
        return {}
    root = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).parent
    modules = {parent: module for parent in _with_parents(name) if (module := _find(root, parent))}
    return _with_imports(modules, root, top) if name in modules else {}


def _with_imports(modules: dict[str, ModuleText], root: Path, only: str | None = None) -> dict[str, ModuleText]:
    waiting = list(modules)
    while waiting:
        importer = waiting.pop()
        for imported in imports_in(parsed(modules[importer]), importer, modules[importer]):
            for name in _with_parents(imported):
                top = name.partition(".")[0]
                if top != (only or top) or top in sys.stdlib_module_names or top == "bagmill":
                    break
                if name not in modules:
                    if not (module := _find(root, name)):
                        break
                    modules[name] = module
                    waiting.append(name)
    return modules


def imports_in(node: ast.AST, importer: str, module: ModuleText) -> Iterator[str]:
    """The dotted names that the statements under a node import, also within functions. `from a import b` is `a.b`."""
    for statement in ast.walk(node):
        if isinstance(statement, ast.Import):
            yield from (alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            package = importer.split(".")[: None if module.is_package else -1]
            base = package[: len(package) + 1 - statement.level] if statement.level else []
            yield from (".".join(filter(None, [*base, statement.module, alias.name])) for alias in statement.names)


@lru_cache(maxsize=256)
def parsed(module: ModuleText) -> ast.Module:
    try:
        return ast.parse(module.text, module.path)
    except SyntaxError as error:
        raise ProjectError(f"{module.path}, line {error.lineno or 1} is not valid Python: {error.msg}.") from error


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def _find(root: Path, name: str) -> ModuleText | None:
    path = root.joinpath(*name.split("."))
    if (path / "__init__.py").is_file():
        return _read(path / "__init__.py", is_package=True)
    if path.with_suffix(".py").is_file():
        return _read(path.with_suffix(".py"), is_package=False)
    # As in Python, a folder with no __init__.py does not hide an installed package of the same name.
    if path.is_dir() and ("." in name or not (spec := importlib.util.find_spec(name)) or not spec.origin):
        return ModuleText(str(path), b"", is_package=True) if any(path.glob("*.py")) else None
    return None


def _read(path: Path, *, is_package: bool) -> ModuleText:
    try:
        return ModuleText(str(path), path.read_bytes(), is_package)
    except OSError as error:
        raise ProjectError(
            f"{path} cannot be read ({error.strerror}). A path is relative to the project's folder."
        ) from error
