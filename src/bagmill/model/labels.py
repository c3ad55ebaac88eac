"""What a label may hold, however it was typed."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from bagmill.errors import LabelError

Labels = dict[str, Any]

TEXT_LABELS = ("task", "instruction", "operator", "scene")
STANDARD_LABELS = (*TEXT_LABELS, "objects", "success")
RECORDED_AT = "recorded_at"

_TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "success", "succeeded", "pass", "ok"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "failure", "failed", "fail"], False),
    # What spreadsheets and people write in German, French, Spanish, Italian, Portuguese and Dutch.
    **dict.fromkeys(["wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"], True),
    **dict.fromkeys(["falsch", "faux", "falso", "onwaar"], False),
    **dict.fromkeys(["ja", "oui", "sí", "sì", "si", "sim"], True),
    **dict.fromkeys(["nein", "non", "não", "nao", "nee"], False),
    **dict.fromkeys(["", "null", "none", "unknown", "n/a", "na", "nan", "?"], None),
}
_RECORDED_AT = re.compile(r"recorded[ _-]?at", re.IGNORECASE)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,14}[1-9]|\.0)?")
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE][+-][0-9]{2}")  # as spreadsheets write a very small or large one


def clean_labels(given: Mapping[Any, Any], *, typed: bool = True) -> Labels:
    """Give each label its one form. `typed` is false for a file that holds only text, such as a CSV file."""
    labels: Labels = {}
    for key, value in given.items():
        name = label_name(str(key))
        if name == "success":
            labels[name] = truth_of(name, value)
        elif name == "exclude":
            # Where two spellings disagree, the episode stays out.
            labels[name] = labels.get(name) or truth_of(name, value)
        elif name == "objects":
            labels[name] = _objects(value)
        elif name in TEXT_LABELS:
            labels[name] = _text(value)
        elif name:
            labels[name] = _custom(value) if typed else _from_text(str(value))
    return labels


def as_text(value: object) -> str:
    """A value as text, for a place that can hold nothing else."""
    return (
        "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    )


@lru_cache(maxsize=4096)
def label_name(key: str) -> str:
    name = _storable(key)
    if name.lower() in STANDARD_LABELS or name.lower() == "exclude":
        return name.lower()
    return RECORDED_AT if _RECORDED_AT.fullmatch(name) else name


def date_among(labels: Mapping[Any, Any]) -> Any:
    """The label `recorded_at`, among labels that were not cleaned."""
    return next((value for key, value in labels.items() if label_name(str(key)) == RECORDED_AT), None)


def truth_of(name: str, value: object) -> bool | None:
    word = str(value).strip().lower()
    if word not in _TRUTH:
        raise LabelError(f"{name} is {value!r:.80}, but must be true, false or empty (unknown).")
    return _TRUTH[word]


def _objects(value: object) -> list[str] | None:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value) if value.lstrip().startswith("[") else value
    if isinstance(value, str):
        value = [item.strip().strip("'\"") for item in re.split("[,;]", value.strip().strip("[]"))]
    items = value if isinstance(value, list) else [value]
    return [text for item in items if (text := _text(item))] or None


def _text(value: object) -> str | None:
    return _storable(as_text(value)) or None


def _storable(text: str) -> str:
    # HDF5 cannot hold NUL, and no format can hold half of a surrogate pair.
    return text.replace("\0", "").encode(errors="replace").decode().strip()


def _custom(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return [_storable(item) for item in value]
    return _text(value)


def _from_text(text: str) -> object:
    """Text becomes a number only if it would print the same again, so `007` and `1.10` stay as they are."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text.lower() in ("n/a", "#n/a", "nan", "null"):
        return None
    return json.loads(text) if _PLAIN_NUMBER.fullmatch(text) or _SCIENTIFIC.fullmatch(text) else _text(text)
