"""The text annotations that lerobot holds as rows of chat messages, and the text that stands for such rows.

A step's text is the message itself. Where that cannot say it all (several rows, a camera, another role, a tool call),
it is the rows as a JSON list, so that they come back whole from any format.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

PERSISTENT, EVENTS = "language_persistent", "language_events"  # lerobot's two columns
CAMERA_PREFIX = "observation.images."  # of a camera's key, by which a row names it

Row = dict[str, Any]  # "role", and those of "content", "camera" and "tool_calls" that it has

_FIELDS = {"role": str, "content": str, "camera": str, "tool_calls": list}


@dataclass(frozen=True)
class Style:
    """One of lerobot's kinds of message. Rows of the style None are tool calls."""

    name: str | None
    column: str
    role: str = "assistant"  # of a plain text
    needs_camera: bool = False

    @property
    def annotation(self) -> str:
        known = (name for name, style in STYLES.items() if style == self)
        return next(known, f"{self.column}_{self.name or ''}")

    @classmethod
    def of_annotation(cls, name: str) -> "Style | None":
        """A lab's own style is named by its column, as in `language_events_gaze`."""
        for column in (column for column in (PERSISTENT, EVENTS) if name.startswith(f"{column}_")):
            return cls(name.removeprefix(f"{column}_") or None, column)
        return STYLES.get(name)

    @classmethod
    def of_rows(cls, name: str | None, column: str) -> "Style":
        return next((s for s in STYLES.values() if (s.name, s.column) == (name, column)), cls(name, column))

    def rows(self, text: str) -> list[Row]:
        if rows := listed_rows(text):
            return rows
        if text and self.name is None:
            call = {"type": "function", "function": {"name": "say", "arguments": {"text": text}}}
            return [{"role": self.role, "tool_calls": [call]}]
        return [{"role": self.role, "content": text}] if text else []

    def text(self, rows: Sequence[Row]) -> str:
        """The inverse of `rows`."""
        plain = rows[0].get("content", "") if rows else ""
        if self.name is None:
            with suppress(LookupError, TypeError):
                plain = rows[0]["tool_calls"][0]["function"]["arguments"]["text"]
        return plain if isinstance(plain, str) and self.rows(plain) == list(rows) else as_listed(rows)


STYLES = {
    **{name: Style(name, PERSISTENT) for name in ("subtask", "plan", "memory", "motion")},
    "task_aug": Style("task_aug", PERSISTENT, "user"),
    "interjection": Style("interjection", EVENTS, "user"),
    **{name: Style(name, EVENTS, needs_camera=True) for name in ("vqa", "trace")},
    "tool_calls": Style(None, EVENTS),
}


def is_event(name: str) -> bool:
    """Whether a text annotation of this name happens at one step, and does not stay in force."""
    style = Style.of_annotation(name)
    return style is not None and style.column == EVENTS


def row_of(fields: dict[str, Any]) -> Row:
    """A row with only the fields that say something."""
    return {name: fields[name] for name in _FIELDS if fields.get(name)}


def as_listed(rows: Sequence[Row]) -> str:
    return json.dumps(rows, ensure_ascii=False, default=str)


def listed_rows(text: str) -> list[Row]:
    """The rows that a text lists as JSON. Any other text lists none."""
    with suppress(ValueError, RecursionError):
        if text.startswith("[") and all(map(_is_row, rows := json.loads(text))):
            return list(map(row_of, rows))
    return []


def _is_row(row: object) -> bool:
    if not isinstance(row, dict) or not row.get("role"):
        return False
    return all(name in _FIELDS and isinstance(value, _FIELDS[name] | None) for name, value in row.items())
