"""Which of a file's attributes are labels, and which gives its rate."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.labels import STANDARD_LABELS
from bagmill.readers.datasets.contents import MAX_METADATA_BYTES, stated_rate
from bagmill.readers.files import AnyFile, file_state

_RATES = ("fps", "frame_rate", "control_freq", "frequency", "rate_hz", "hz")
_ALIASES = {"lang": "instruction", "language_instruction": "instruction", "prompt": "instruction"}
_ALIASES |= {"is_success": "success"}
_NOT_LABELS = (*_RATES, "compress", "num_samples", "total", "model_file", "env_args", "ep_meta", "length")
_LONGEST = 10_000


def plain(value: Any) -> Any:
    """An attribute's value as JSON would hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist() if value.size <= _LONGEST else None
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def parsed(value: Any) -> dict[str, Any]:
    """The mapping that a value is, or holds as JSON text. Empty for any other value."""
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def metadata_text(path: AnyFile) -> str:
    if file_state(path).size > MAX_METADATA_BYTES:
        raise CaptureError(f"its {path.name} is over the limit of {MAX_METADATA_BYTES >> 20} MiB. Split the set.")
    with path.open("rb") as file:
        return file.read().decode("utf-8-sig")


def rate_in(attributes: Mapping[str, Any]) -> float | None:
    return next((rate for name in _RATES if (rate := stated_rate(attributes.get(name)))), None)


def labels_in(attributes: Mapping[str, Any]) -> dict[str, Any]:
    if is_exported(attributes):
        # An exported set's lineage describes another store, and is no label here.
        labels = {name: attributes.get(name) for name in STANDARD_LABELS} | parsed(attributes.get("labels"))
        labels["success"] = labels["success"] if attributes.get("success_known", True) else None
        return {name: value for name, value in labels.items() if value not in (None, "", [])}
    labels = {_ALIASES.get(name, name): value for name, value in attributes.items() if name not in _NOT_LABELS}
    return {name: value for name, value in labels.items() if _is_label(value)}


def is_exported(attributes: Mapping[str, Any]) -> bool:
    return "episode_key" in attributes and "converter_version" in attributes


def _is_label(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, str) for item in value)
    return isinstance(value, int | float) or (isinstance(value, str) and 0 < len(value) <= _LONGEST)
