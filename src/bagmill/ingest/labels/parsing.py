"""Reads the labels in the files beside a capture."""

import hashlib
import json
import re
from typing import Any

from bagmill.errors import LabelError
from bagmill.model.credentials import WITHHELD, masked, without_credentials
from bagmill.model.labels import Labels, clean_labels
from bagmill.project.named_files import is_blank
from bagmill.yaml_files import MAX_BYTES, Document, YamlError


def read_sidecars(files: dict[str, bytes]) -> Labels:
    """The labels of one capture's files. Of a credential, only the name is kept."""
    labels: Labels = {}
    for name, content in files.items():
        parsed = None if is_blank(content) else _parse(name, content)
        if parsed is None:
            raise LabelError(emptied(name))
        if not isinstance(parsed, dict):
            kind = "a list" if isinstance(parsed, list) else "one value"
            raise LabelError(f"{name} holds {kind}, but should hold labels by name, such as task and success.")
        try:
            cleaned, credentials = without_credentials(clean_labels(parsed))
        except LabelError as error:
            raise LabelError(f"{name}: {error}") from error
        for key, value in (cleaned | dict.fromkeys(credentials, WITHHELD)).items():
            if labels.setdefault(key, value) != value:
                raise LabelError(f"{' and '.join(files)} disagree about {key}. Keep one of them.")
    return labels


def emptied(name: str) -> str:
    return f"{name} is empty, as after a full disk or a cut copy. To say that there are no labels, write {{}} in it."


def shown_problem(problem: str) -> str:
    """The YAML parser quotes both values of a key that is given twice, and a password that begins with * or !."""
    quoted = r""" with value ".*\(original value: .*"\)|(?<=alias) '.*'|(?<=tag) '.*'(?=\. Indent)"""
    return masked(re.sub(quoted, "", problem, flags=re.DOTALL))


def kept_text(content: bytes, labels: Labels) -> str:
    """What a record holds of a file: its bytes, or only their hash if a credential is among them."""
    text = content.decode("latin-1")
    is_secret = WITHHELD in labels.values() or masked(text) != text
    return f"sha256:{hashlib.sha256(content).hexdigest()}" if is_secret else text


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
