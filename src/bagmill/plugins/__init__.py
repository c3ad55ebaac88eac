"""Decorators that extend bagmill, for a file listed under `plugins:` or a package in the group `bagmill.plugins`.

Each decorator returns its function unchanged, so the function can be called and tested on its own.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from bagmill.plugins.declarations import declare

__all__ = ["check", "column", "format", "picture", "reader"]

F = TypeVar("F", bound=Callable[..., Any])


def check(
    name: str, *, version: int | str, above: float | None = None, below: float | None = None, keeps_out: bool = False
) -> Callable[[F], F]:
    """Measure each episode: `function(episode)` returns a number, or None where the check does not apply.

    The number is the catalog column `name`. An episode gets the flag `name` when the number is `above` or `below`
    the threshold. With `keeps_out`, a flagged episode is left out of every dataset that does not `allow` the flag.
    """
    thresholds = [threshold for threshold in (above, below) if threshold is not None]
    if len(thresholds) > 1:
        raise ValueError("give `above` or `below`, not both")
    if any(isinstance(threshold, bool | str) or not math.isfinite(threshold) for threshold in thresholds):
        raise ValueError(f"the threshold is {thresholds[0]!r}, but a finite number is expected")
    if keeps_out and not thresholds:
        raise ValueError("`keeps_out` needs a threshold: give `above` or `below`")
    return declare("check", name, version, above=above, below=below, keeps_out=keeps_out)


def column(name: str, *, version: int | str) -> Callable[[F], F]:
    """Compute an observation: `function(episode)` returns an array with a row for each step.

    A profile uses it as `observations: {NAME: {plugin: name}}`.
    """
    return declare("column", name, version)


def picture(name: str, *, version: int | str) -> Callable[[F], F]:
    """Change a camera's pictures: `function(rgb)` takes and returns uint8 of the shape (height, width, 3).

    A profile uses it as `cameras: {NAME: {topic: ..., plugin: name}}`.
    """
    return declare("picture", name, version)


def format(name: str, *, version: int | str) -> Callable[[F], F]:
    """Write a dataset: `function(episodes, folder)` fills the folder. A dataset uses it as `formats: [name]`."""
    return declare("format", name, version)


def reader(name: str, *, version: int | str) -> Callable[[F], F]:
    """Read a kind of file that bagmill does not know."""
    return declare("reader", name, version)
