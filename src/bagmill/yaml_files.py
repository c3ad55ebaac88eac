"""Reads the YAML files that people write, and says on which line they are wrong."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from bagmill.errors import BagmillError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 32


class YamlError(BagmillError):
    """The text is not YAML, or is past a limit."""


class _KeepsText(SafeConstructor):
    """Keeps `007` and `2026-03-01` as text: they are often IDs. A setting that wants a date parses it."""

    def integer(self, node: ScalarNode) -> int | str:
        text: str = node.value
        digits = text.lstrip("+-")
        return int(text) if digits.isdecimal() and (digits == "0" or digits[0] != "0") else text


_KeepsText.add_constructor("tag:yaml.org,2002:int", _KeepsText.integer)
_KeepsText.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class Document:
    """A parsed YAML file that remembers the line of each key."""

    def __init__(self, content: bytes, name: str | Path) -> None:
        self.name = str(name)
        if len(content) > MAX_BYTES:
            raise YamlError(f"{name} is larger than {MAX_BYTES >> 20} MiB, the limit for settings and labels.")
        yaml = YAML(typ="safe", pure=True)
        yaml.Constructor = _KeepsText
        try:
            self._root: Node | None = yaml.compose(content)
            self._check_size()
            self.data: Any = self._root and yaml.constructor.construct_document(self._root)
        except MarkedYAMLError as error:
            problem = ", ".join(filter(None, [error.context, error.problem]))
            remedy = "Indent with spaces, give each key once, and quote text that holds ': ' or '#'."
            raise YamlError(f"{name}, line {error.problem_mark.line + 1}: {problem}. {remedy}") from error
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            problem = str(error).splitlines()[0]
            raise YamlError(f"{name} is not YAML in UTF-8 or UTF-16 ({problem}). Save it as UTF-8.") from error

    def _check_size(self) -> None:
        # Aliases let a small file stand for an enormous value, so count what it expands to.
        pending, seen = [(self._root, 0)], 0
        while pending:
            node, depth = pending.pop()
            seen += 1
            if seen > MAX_VALUES or depth > MAX_DEPTH:
                raise YamlError(f"{self.name} expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels. Simplify it.")
            if isinstance(node, MappingNode):
                pending.extend((child, depth + 1) for pair in node.value for child in pair)
            elif isinstance(node, SequenceNode):
                pending.extend((child, depth + 1) for child in node.value)

    def unfinished_line(self) -> int | None:
        """The line of the file's last key or dash, if no value follows it."""
        node = self._root
        while isinstance(node, MappingNode | SequenceNode) and node.value:
            last, node = node.value[-1] if isinstance(node, MappingNode) else [node.value[-1]] * 2
            if node.value == "" and str(node.tag).endswith(":null"):
                return int(last.start_mark.line) + 1
        return None

    def where(self, keys: Sequence[str | int]) -> str:
        """The file and line of the deepest of these nested keys that the file has."""
        node, line = self._root, 0
        for key in keys:
            if isinstance(node, MappingNode):
                for name, value in node.value:
                    if name.value == str(key):
                        node, line = value, name.start_mark.line
            elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
        return f"{self.name}, line {line + 1}"
