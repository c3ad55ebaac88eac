"""What the decorators note when a plug-in's module runs."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

Kind = Literal["check", "column", "picture", "format", "reader"]
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    name: str
    version: str
    options: dict[str, Any]
    function: Callable[..., Any]
    module: str
    line: int


DECLARED: list[Declaration] = []  # by every module in this process; a project takes only those of its own modules


def declare(kind: Kind, name: str, version: int | str, **options: Any) -> Callable[[F], F]:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise ValueError(
            f"{name!r} cannot name a plug-in. A name becomes a column or a folder, so it starts with a lower-case "
            "letter and holds only lower-case letters, digits and '_'"
        )
    if type(version) not in (int, str) or not re.fullmatch(r"[\w.-]{1,32}", str(version), re.ASCII):
        raise ValueError(f"the version is {version!r}, but a whole number or a text such as '1.2' is expected")

    def note(function: F) -> F:
        if not callable(function):
            raise TypeError(f"the plug-in {name} must be a function, but is {function!r:.60}")
        # The line of the module's own statement, also where that statement calls a function that declares.
        frame = sys._getframe(1)
        while frame.f_code.co_name != "<module>" and frame.f_back:
            frame = frame.f_back
        DECLARED.append(
            Declaration(kind, name, str(version), options, function, frame.f_globals["__name__"], frame.f_lineno)
        )
        return function

    return note
