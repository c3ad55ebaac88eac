"""Reads the labels in the files beside a capture."""

import json
from typing import Any

from bagmill.errors import LabelError
from bagmill.labels import Labels, clean_labels
from bagmill.yaml_files import MAX_BYTES, Document, YamlError


def read_sidecars(files: dict[str, bytes]) -> Labels:
    labels: Labels = {}
    for name, content in files.items():
        found = _parse(name, content)
        if not isinstance(found, dict | None):
            raise LabelError(f"{name} holds {found!r:.40}, but should hold labels by name, such as task and success.")
        try:
            cleaned = clean_labels(found or {})
        except LabelError as error:
            raise LabelError(f"{name}: {error}") from error
        for key, value in cleaned.items():
            if labels.setdefault(key, value) != value:
                raise LabelError(f"{' and '.join(files)} disagree about {key}. Keep one of them.")
    return labels


def _parse(name: str, content: bytes) -> Any:
    try:
        if name.lower().endswith(".json") and len(content) <= MAX_BYTES:
            return json.loads(content)
        return Document(content, name).data
    except json.JSONDecodeError as error:
        raise LabelError(f"{name}, line {error.lineno}: it is not JSON ({error.msg}).") from error
    except (ValueError, RecursionError) as error:
        raise LabelError(f"{name} is not JSON in UTF-8 or UTF-16, or nests too deeply.") from error
    except YamlError as error:
        raise LabelError(str(error)) from error
