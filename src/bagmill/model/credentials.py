"""Finds the passwords, keys and tokens among labels, by their names and by their shapes."""

import json
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from functools import lru_cache
from typing import Any

from bagmill.model.labels import Labels
from bagmill.yaml_files import Document, YamlError

WITHHELD = "(credential)"  # stands for a value in messages and records

_KINDS_OF_KEY = (
    "api|access|secret|private|priv|auth|ssh|signing|encryption|licen[cs]e|account|app|application|client|service"
    "|subscription|session|shared|storage|wandb|openai|anthropic|hf|aws|gcp|azure"
)
# These match a name's words, in lower case with a space between them.
_ALWAYS = re.compile(
    rf"pass ?(word|wd|phrase|code|wort)s?\b|\b({_KINDS_OF_KEY}) ?keys?\b|\b(credentials?|creds|authorization|psk)\b"
    r"|\b(api|access|auth|bearer|client|refresh|session) ?(token|secret)s?\b"
)
_AS_LAST_WORD = re.compile(r"(\bsecrets?|token|\bbearer|\bjwt)$")
_OF_A_MODEL = re.compile(r"\b(pad|eos|bos|unk|cls|sep|mask|start|end|stop|action|image|special) token$")
_ABOUT_ONE = re.compile(r" (count|length|len|name|file|path|type|required|prompt|expiry|expires|env|field)$")
_IF_ODD = re.compile(r"\b(pass|pwd|pw|auth|pat|tokens|cookies?)$")
_IF_RANDOM = re.compile(r"\b(token|secret|cookie|dsn)s?\b|(?<!episode )(?<!public )(?<!cache )\bkey$")

_WORDS = re.compile(r"[a-z]{1,8}([ -][a-z]{1,8})?")
_ODD = re.compile(r"(?=.*[^a-z])\S{6,}", re.IGNORECASE)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=~-]{16,}")
_SHAPES = re.compile(
    r"(?<=://)[^\s/:@]*:(?!\d+/)[^\s@]+(?=@)"  # a URL's user and password
    r"|(?<=[?&])(?i:sig|key|auth|[\w-]*signature)=[^\s&\"']{8,}"
    # A command's short options: a password after a user or a login, and a user with a password.
    r"|(?:sshpass|\blogin|(?<= )-u ?[\w@-]+) +-[pP] ?\S+|(?<= )(?:-u|--user)[ =][\w.@-]+:(?!\d+\b)[^\s$]\S*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY(?s:.*)"
    r"|hooks\.slack\.com/services/\S+|discord(?:app)?\.com/api/webhooks/\S+"
    r"|(?<![A-Za-z0-9])(?:"
    r"(?:hf|gh[pousr]|npm|[sr]k_live|[sr]k_test)_[A-Za-z0-9]{16,}"
    r"|(?:github_pat_|glpat-|sk-|xox[abeprs]-|fox_[sd][kt]_|tskey-|wandb_v1_|pypi-|ya29\.)(?=[a-z_-]*[A-Z0-9]|\w{20})[\w.-]{16,}"
    r"|AIza[\w-]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*"
    r"|(?:[Bb]earer|Basic) (?=[a-z]*[A-Z0-9_.-])[\w.~+/=-]{16,}"
    r")"
)
# A setting within a text: in YAML, JSON, XML, a query, the environment or a command line.
_SETTING = re.compile(
    r"(?<![\w.-])(?=(?:--(?P<option>[\w-]{1,64}) +|(?P<name>[\w.-]{1,64})(?:[\"']? *(?::=|[:=]) *|>(?=[^<]+</)))"
    r"[\"']?(?P<value>[^\s\"',;&]{1,256}))"  # bounded, or a text with no spaces would take quadratic time
)
_WHOLE_VALUE = re.compile(r"[^\s\"',;&]+")
# What follows its colon is the rest of a sentence, as in "type the password: then press enter".
_IN_A_SENTENCE = re.compile(r"(?<=[A-Za-z] )[A-Za-z]+: [A-Za-z]+,? [A-Za-z]+\b(?![:=])")


def without_credentials(labels: Labels, *, by_hand: bool = False) -> tuple[Labels, list[str]]:
    """The other labels, and the names of what was left out. A nested value loses only the keys that hold one.

    Whoever labels an episode `token=red` by hand means a thing on the table.
    """
    things = {name: labels[name] for name in ("token", "secret") if by_hand and _WORDS.fullmatch(str(labels.get(name)))}
    names: list[str] = []
    return _pruned_mapping(
        {name: value for name, value in labels.items() if name not in things}, "", names
    ) | things, names


def masked(message: str) -> str:
    """The message with its credentials withheld, for errors that quote a file."""
    for value in _in_settings(message):
        message = message.replace(value, WITHHELD)
    return _SHAPES.sub(WITHHELD, message)


def holds_credential(content: bytes) -> bool:
    """Whether a file of any format holds a credential. In a binary file, only the runs of text are searched."""
    is_utf16 = content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    if "\0" in text:
        return _holds_one("\n".join(re.findall(r"[ -~]{12,}", text)))
    with suppress(YamlError):
        if without_credentials({"": _nested(text) or Document(content, "").data})[1]:
            return True
    return _holds_one(text)


def left_out_note(names: str) -> str:
    return f"credentials never become labels, so this was left out: {names}"


def _pruned_mapping(mapping: dict[str, Any], path: str, names: list[str]) -> dict[str, Any]:
    kept = {}
    # As Kubernetes and Docker list the environment.
    role = str(mapping.get("name", mapping.get("key", ""))) if path else ""
    for name, value in mapping.items():
        if _is_credential(role if role and name == "value" else str(name), value):
            names.append(masked(f"{path}{name}"))
        else:
            kept[name] = _pruned(value, f"{path}{name}.", names)
    return kept


def _pruned(value: Any, path: str, names: list[str]) -> Any:
    if isinstance(value, dict):
        return _pruned_mapping(value, path, names)
    if isinstance(value, list):
        return [_pruned(item, path, names) for item in value]
    if isinstance(value, str) and (nested := _nested(value)) is not None:
        before, kept = len(names), _pruned(nested, path, names)
        return value if len(names) == before else json.dumps(kept, ensure_ascii=False)
    return value


def _nested(text: str) -> Any:
    """The list or mapping that a label holds as JSON text, or None."""
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.lstrip().startswith(("{", "[")) and text.count("[") < 200 else None
    return None


def _is_credential(name: str, value: Any) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if isinstance(value, str) and (nested := _nested(value)) is not None:
        value = nested
    if isinstance(value, dict):
        return _is_named_so(name, WITHHELD)
    if isinstance(value, list):
        texts = [item for item in value if isinstance(item, str)]
        return any(_is_credential(name, item) for item in texts) or _holds_one(" ".join(texts))
    text = str(value)
    if not isinstance(value, str):
        return len(text) >= 4 and isinstance(value, int) and _is_named_so(name, "1")
    return _is_text_one(name, text) if len(text) < 1000 else _is_text_one.__wrapped__(name, text)


@lru_cache(maxsize=4096)
def _is_text_one(name: str, text: str) -> bool:
    return text == WITHHELD or (bool(text) and _is_named_so(name, text)) or _holds_one(f"{name}\n{text}")


def _is_named_so(name: str, text: str) -> bool:
    words = _words(name)
    if _ABOUT_ONE.search(words) or _OF_A_MODEL.search(words):
        return False
    return bool(
        _ALWAYS.search(words)
        or _AS_LAST_WORD.search(words)
        or (_IF_ODD.search(words) and text != WITHHELD and _ODD.fullmatch(text.partition("; ")[0]))
        or (_IF_RANDOM.search(words) and _RANDOM.fullmatch(text))
    )


@lru_cache(maxsize=4096)
def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def _holds_one(text: str) -> bool:
    return bool(_SHAPES.search(text) or _in_settings(text))


def _in_settings(text: str) -> list[str]:
    """The credentials that a text gives as settings.

    In a sentence such as "pick up the token: red", only a value that is no plain word counts.
    """
    matches = (match for match in _SETTING.finditer(text) if not _IN_A_SENTENCE.match(text, match.start()))
    settings = ((match["option"] or match["name"], match["value"], match.start("value")) for match in matches)
    return [
        whole[0]
        for name, value, start in settings
        if value.lower() not in ("true", "false", "null", "none", WITHHELD)
        and _is_named_so(name, value)
        and (_words(name) not in ("token", "secret") or len(value) > 10 or _ODD.fullmatch(value))
        and (whole := _WHOLE_VALUE.match(text, start))
    ]
