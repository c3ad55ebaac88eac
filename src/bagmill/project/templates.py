"""Paths with variables, as layouts' descriptions write them: videos/{episode}/{camera}.mp4."""

import re
from collections.abc import Mapping
from functools import lru_cache

Variables = Mapping[str, str]

_PIECE = re.compile(r"(\*\*?)|\{(\w+)(?:([=:])([^{}]+))?\}")
_NUMBERS = ("episode", "frame", "number")  # the variables that stand for digits


def variables_in(template: str) -> set[str]:
    return {piece[2] for piece in _PIECE.finditer(template) if piece[2] and piece[3] != ":"}


def places_in(template: str) -> list[str]:
    """The places, such as `about:serial`, whose values the template takes."""
    return [piece[0][1:-1] for piece in _PIECE.finditer(template) if piece[3] == ":"]


def filled(template: str, variables: Variables) -> str:
    """The template with the variables that are known put in."""
    return _PIECE.sub(lambda piece: variables.get(_key(piece), piece[0]), template)


def matched(template: str, text: str, variables: Variables | None = None) -> dict[str, str] | None:
    """The template's variables if it fits the whole text, and any that are known already have their value there."""
    pattern, keys = _compiled(template)
    if not (match := pattern.fullmatch(text)):
        return None
    values = dict(variables or {})
    fits = all(values.setdefault(key, value) == value for key, value in zip(keys, match.groups(), strict=True))
    return values if fits else None


def fixed_start(template: str, variables: Variables) -> str:
    """What every text that fits the template begins with."""
    unknown = (piece.start() for piece in _PIECE.finditer(template) if _key(piece) not in variables)
    return filled(template[: next(unknown, len(template))], variables)


def _key(piece: re.Match[str]) -> str:
    return piece[0][1:-1] if piece[3] == ":" else piece[2] or ""


@lru_cache(maxsize=1024)
def _compiled(template: str) -> tuple[re.Pattern[str], list[str]]:
    pattern, keys, end = "", [], 0
    for piece in _PIECE.finditer(template):
        pattern, end = pattern + re.escape(template[end : piece.start()]), piece.end()
        if piece[1]:
            pattern += ".*" if piece[1] == "**" else "[^/]*?"
            continue
        keys.append(_key(piece))
        choices = "|".join(map(re.escape, piece[4].split("|"))) if piece[3] == "=" else ""
        pattern += f"({choices or ('[0-9]+' if piece[2] in _NUMBERS else '[^/]+')})"
    return re.compile(pattern + re.escape(template[end:]), re.DOTALL), keys
