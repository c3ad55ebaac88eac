"""A key is the hash of everything that a result depends on."""

import hashlib
import json
import re
from collections.abc import Callable
from json.encoder import encode_basestring_ascii

KEY_LENGTH = 32

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def key_of(*inputs: object) -> str:
    """Inputs are JSON values. The order of a mapping counts, as it does for the parts of a state."""
    try:
        text = f"[{','.join(map(encode_basestring_ascii, inputs))}]"  # type: ignore[arg-type]
    except TypeError:  # not all are text, for which that is the same and three times as quick
        text = _encode(inputs)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def keys_with(*others: object) -> Callable[[str], str]:
    """`key_of` a text and then these inputs, for many texts that share them."""
    rest = _encode(["", *others]).removeprefix('[""')
    return lambda text: hashlib.sha256(f"[{encode_basestring_ascii(text)}{rest}".encode()).hexdigest()[:KEY_LENGTH]


def is_key(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{KEY_LENGTH}}}", text) is not None


def key_in_family(family: str, *inputs: object) -> str:
    """A key that shares its prefix with all results that have the same costly part, so that they can copy it."""
    return family_prefix(family) + key_of(family, *inputs)[: KEY_LENGTH // 2 + 4]


def family_prefix(family: str) -> str:
    return family[: KEY_LENGTH // 2 + 4]
