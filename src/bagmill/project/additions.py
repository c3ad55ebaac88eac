"""Adds calibrations to the text of a project file, and leaves its comments and formatting as they are."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from bagmill.errors import ProjectError
from bagmill.yaml_files import Document, YamlError

Entry = dict[str, str | list[str]]
_Edit = tuple[int, int, str]  # what replaces a range of characters


def with_calibrations(text: str, name: str, robot: str, entries: list[Entry], moved: dict[int, str]) -> str:
    """The text with these entries added. `moved` gives present entries a new `from`, by their place in the list."""
    expected = json.loads(json.dumps(Document(text.encode(), name).data))  # a copy with no aliases
    given = expected["robots"][robot].get("calibrations") or []
    present = given if isinstance(given, list) else [given]
    for number, since in moved.items():
        present[number]["from"] = since
    expected["robots"][robot]["calibrations"] = present + entries

    robots = _value(YAML(typ="safe", pure=True).compose(text), "robots")
    edited, newline = text, "\r\n" if "\r\n" in text else "\n"
    if isinstance(node := _value(robots, robot), MappingNode):
        listing = _value(node, "calibrations")
        edits = _appended(text, listing, entries) if listing else [_added(text, node, present + entries)]
        items = listing.value if isinstance(listing, SequenceNode) else [listing] * len(present)
        for number, since in moved.items():
            if old := _value(items[number], "from"):
                edits.append((old.start_mark.index, old.end_mark.index, json.dumps(since)))
        for start, end, new in sorted(edits, reverse=True):
            edited = edited[:start] + new.replace("\n", newline) + edited[end:]
    try:
        if json.loads(json.dumps(Document(edited.encode(), name).data)) == expected:
            return edited
    except YamlError:
        pass
    raise ProjectError(
        f"{name}: the calibrations of {robot} are shared through an anchor, or written so that a line cannot be "
        f"added safely. Nothing was written. Give {robot} a plain list of its own under `calibrations`."
    )


def _value(node: Node | None, key: str) -> Any:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((value for name, value in pairs if name.value == key), None)


def _added(text: str, robot: MappingNode, entries: list[Entry]) -> _Edit:
    first = robot.value[0][0].start_mark
    if robot.flow_style:
        return first.index, first.index, f'"calibrations": {json.dumps(entries, ensure_ascii=False)}, '
    end, indent = _line_end(text, robot), " " * first.column
    return end, end, f"\n{indent}calibrations:" + _lines(entries, first.column + 2)


def _appended(text: str, listing: Node, entries: list[Entry]) -> list[_Edit]:
    start, end = listing.start_mark.index, listing.end_mark.index
    inline = ", ".join(json.dumps(entry, ensure_ascii=False) for entry in entries)  # so that JSON stays JSON
    if isinstance(listing, SequenceNode) and listing.flow_style:
        at = _end(listing.value[-1]) if listing.value else end - 1
        return [(at, at, ", " * bool(listing.value) + inline)]
    if isinstance(listing, MappingNode) and listing.flow_style:
        return [(start, start, "["), (end, end, f", {inline}]")]
    end = _line_end(text, listing)
    if isinstance(listing, SequenceNode):
        dash = re.search(r"^ *-", text[text.rfind("\n", 0, start) + 1 :], re.MULTILINE)
        return [(end, end, _lines(entries, len(dash[0]) - 1 if dash else 0))]
    # One entry that is not in a list becomes the first of one.
    indents = [(start + newline.end(), start + newline.end(), "  ") for newline in re.finditer("\n", text[start:end])]
    return [(start, start, "- "), *indents, (end, end, _lines(entries, listing.start_mark.column))]


def _lines(entries: list[Entry], indent: int) -> str:
    return "".join(
        f"\n{' ' * indent}- {{{', '.join(f'{key}: {_written(value)}' for key, value in entry.items())}}}"
        for entry in entries
    )


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z]\w*[./-][\w./-]*", value)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _end(node: Node) -> int:
    """Where a node's text ends. The end mark of a block lies past the comments that follow the block."""
    if isinstance(node, ScalarNode) or node.flow_style:  # type: ignore[attr-defined]
        return int(node.end_mark.index)
    children = [child for pair in node.value for child in pair] if isinstance(node, MappingNode) else node.value
    return max(map(_end, children))


def _line_end(text: str, node: Node) -> int:
    match = re.compile(r"\r?\n|\Z").search(text, len(text[: _end(node)].rstrip("\r\n")))
    return match.start() if match else len(text)
