"""Turns robot recordings into training sets, and can say where each number came from."""

from pathlib import Path
from typing import TYPE_CHECKING

from bagmill.converters import RELEASE as __version__

if TYPE_CHECKING:
    from bagmill.api import Mill

__all__ = ["__version__", "open"]


def open(project: str | Path | None = None) -> "Mill":
    """The project in this folder, or else in BAGMILL_PROJECT, or else in the current folder."""
    from bagmill.api import Mill

    return Mill(project)
