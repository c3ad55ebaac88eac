"""What a profile or a set states about single values, beyond their names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

PADDING = "padding"  # the kind of a value or a camera that an imported set only fills with zeros
DELTAS = ("delta", "tool_delta")


class Meaning(NamedTuple):
    signal: str
    name: str  # empty for a camera
    kind: str = ""  # a profile's `kind`, or PADDING
    rotation: str = ""  # GR00T's `rotation_type`, if the value is a part of a rotation


def meanings_of(meanings: Iterable[Meaning], signal: str, names: Sequence[str]) -> list[Meaning]:
    """One for each name, which is empty where nothing is stated."""
    stated = {meaning.name: meaning for meaning in meanings if meaning.signal == signal}
    return [stated.get(name, Meaning(signal, name)) for name in names]
