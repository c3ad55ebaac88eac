"""The libraries that bagmill does not install by itself."""

import importlib
from typing import Any


def needed(name: str, purpose: str) -> Any:
    """The module of the extra that has the same name."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        message = f"{purpose} needs {name}, which is not installed. Run: pip install 'bagmill[{name}]'"
        raise ModuleNotFoundError(message, name=name) from error
