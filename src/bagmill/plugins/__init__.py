"""Decorators that extend bagmill, for a file listed under `plugins:` or a package in the group `bagmill.plugins`.

Each decorator returns its function unchanged, so the function can be called and tested on its own.
"""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from bagmill.plugins.declarations import declare

__all__ = ["check", "column", "format", "picture", "reader"]

F = TypeVar("F", bound=Callable[..., Any])

_OF_BAGS_AND_LABELS = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active", ".json", ".yaml", ".yml")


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
    """Write a dataset: `function(episodes, folder)` fills the folder. A dataset uses it as `formats: [name]`.

    `episodes` is a sequence of episodes as the dataset shapes them. Held-out episodes come in a second call.
    """
    return declare("format", name, version)


def reader(name: str, *, version: int | str, suffixes: str | Iterable[str]) -> Callable[[F], F]:
    """Read each file that ends with one of the `suffixes`: `function(path)` returns a dict of arrays by name.

    Each array is a topic that a profile can map. An array called `time` gives the rows their times, and a single
    value is a label, or the rate if it is called `fps`.
    """
    endings = [suffixes] if isinstance(suffixes, str) else list(suffixes)
    if not endings or not all(isinstance(ending, str) and re.fullmatch(r"(\.[\w-]+)+", ending) for ending in endings):
        raise ValueError(f"`suffixes` is {suffixes!r}, but endings such as '.log' are expected")
    if taken := [ending for ending in endings if ending.lower().endswith(_OF_BAGS_AND_LABELS)]:
        raise ValueError(f"files that end with {taken[0]} are bags or label files. Give your files another suffix")
    return declare("reader", name, version, suffixes=tuple(dict.fromkeys(ending.lower() for ending in endings)))
