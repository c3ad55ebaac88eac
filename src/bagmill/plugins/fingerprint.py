"""A digest of the code that one plug-in reaches.

An edit that could change a plug-in's result changes its digest, so nothing stale is kept when the version is not
raised. An edit of another function in the same file, of a comment or of a docstring does not. A top-level statement
that may do more than bind a name counts for every plug-in of its file.
"""

import ast
import hashlib
import symtable
import sys
from collections.abc import Iterator
from copy import copy, deepcopy

from bagmill.plugins.code import PluginCode
from bagmill.plugins.declarations import Declaration
from bagmill.plugins.modules import imports_in, parsed

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Import = ast.Import | ast.ImportFrom
_EVERYTHING = "*"
_HARMLESS = {*sys.stdlib_module_names, "bagmill"}  # to import, and to take a decorator from
_BY_TEXT = {"globals", "eval", "exec", "vars"}  # with these, code can reach a name that it does not spell


def fingerprint(code: PluginCode, declared: Declaration) -> str:
    module = declared.module.removeprefix(code.prefix)
    start = next(node for node in parsed(code.modules[module]).body if declared.line <= (node.end_lineno or 0))
    if isinstance(start, _Definition):
        # The decorator's arguments, such as a threshold, are not the function's code.
        start = copy(start)
        start.decorator_list = [
            node for node in start.decorator_list if not node.lineno <= declared.line <= (node.end_lineno or 0)
        ]
    statements = {name: list(_statements(code, name)) for name in code.modules}
    reached, waiting = {id(start): start}, [(module, start)]
    while waiting:
        importer, statement = waiting.pop()
        for holder, name in _uses(code, importer, statement):
            for node, bound in statements[holder]:
                if id(node) not in reached and (bound is None or name in bound or name == _EVERYTHING):
                    reached[id(node)] = node
                    waiting.append((holder, node))
    in_order = [node for name in sorted(statements) for node, _ in statements[name] if id(node) in reached]
    text = "\n".join(_without_docstrings(node) for node in [start, *in_order])
    options = {} if declared.kind == "check" else declared.options
    plain = {key: value for key, value in options.items() if not callable(value)}
    return hashlib.sha256(f"{text}\n{plain}".encode()).hexdigest()


def _statements(code: PluginCode, module: str) -> Iterator[tuple[ast.stmt, set[str] | None]]:
    """Each statement with the names that it binds, or with None if running it may do more than bind them."""
    tree = parsed(code.modules[module])
    lines = [declared.line for declared in code.run() if declared.module == code.prefix + module]
    imports = [(node, alias) for node in tree.body if isinstance(node, _Import) for alias in node.names]
    harmless = {_bound(alias) for node, alias in imports if _package(node, alias) in _HARMLESS}
    used, defined = _names(tree), {node.name for node in tree.body if isinstance(node, _Definition)}
    for node in tree.body:
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        declares = any(first <= line <= (node.end_lineno or 0) for line in lines)
        if isinstance(node, _Definition):
            # A decorator may put the function into a table, and a base class knows its subclasses.
            decorators = (call.func if isinstance(call, ast.Call) else call for call in node.decorator_list)
            acts = isinstance(node, ast.ClassDef) or _acts(node.args) or not _names(*decorators) <= harmless
            is_plain_plugin = declares and _names(*node.decorator_list).isdisjoint(defined)
            yield node, None if acts and not is_plain_plugin else {node.name}
        elif isinstance(node, _Import):
            for alias in node.names:
                single = copy(node)
                single.names = [alias]
                is_for_its_effect = _bound(alias) not in used and _package(node, alias) not in _HARMLESS
                yield single, None if alias.name == "*" or is_for_its_effect else {_bound(alias)}
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            only_declares = declares and isinstance(node.value, ast.Call) and _names(node.value.func) <= harmless
            only_binds = all(isinstance(target, ast.Name) for target in targets) and (only_declares or not _acts(node))
            yield node, _names(*targets) if only_binds else None
        elif not _is_docstring(node) and not _is_for_a_script(node):
            yield node, None


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _package(node: _Import, alias: ast.alias) -> str:
    name = alias.name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
    return name.partition(".")[0]


def _acts(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Call | ast.NamedExpr) for inner in ast.walk(node))


def _is_for_a_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'" and not node.orelse


def _uses(code: PluginCode, module: str, statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """The modules and names that a statement may use."""
    names = set(_global_names(symtable.symtable(ast.unparse(statement), module, "exec")))
    yield module, _EVERYTHING if names & _BY_TEXT else ""
    yield from ((module, name) for name in names)
    # What a module does as it is imported may change any other module.
    for node in parsed(code.modules[module]).body:
        for imported in imports_in(node, module, code.modules[module]) if isinstance(node, _Import) else ():
            yield from ((other, "") for other in code.modules if f"{imported}.".startswith(f"{other}."))
    for imported in imports_in(statement, module, code.modules[module]):
        holder, _, name = imported.rpartition(".")
        if imported in code.modules:
            # `import a.b` gives the use of `a`, and a package the use of its members.
            top = imported.partition(".")[0] if isinstance(statement, ast.Import) else imported
            yield from ((member, _EVERYTHING) for member in code.modules if f"{member}.".startswith(f"{top}."))
        if holder in code.modules:
            yield holder, name


def _global_names(scope: symtable.SymbolTable) -> Iterator[str]:
    """The module's names that a scope uses. A local variable may have the name of another plug-in."""
    is_function = isinstance(scope, symtable.Function)
    for symbol in scope.get_symbols():
        if symbol.is_global() if is_function else symbol.is_referenced():
            yield symbol.get_name()
    for inner in scope.get_children():
        yield from _global_names(inner)


def _names(*nodes: ast.AST) -> set[str]:
    return {name.id for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name)}


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _without_docstrings(statement: ast.stmt) -> str:
    statement = deepcopy(statement)
    for node in ast.walk(statement):
        if isinstance(node, _Definition):
            node.body = [inner for inner in node.body if not _is_docstring(inner)]
    return ast.unparse(statement)
