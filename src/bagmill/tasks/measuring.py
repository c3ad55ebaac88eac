"""Measures a capture's episodes for the checks, from their stored numbers and glimpses."""

from pathlib import Path

from bagmill.episode import Array, View
from bagmill.formats.contract import Clip
from bagmill.media.glimpses import GLIMPSES_FILE, read_glimpses
from bagmill.store.derived import Derived

GLIMPSES = "glimpses"


def glimpses_of(derived: Derived, clip: Clip, view: View) -> Array:
    """A colour camera's small grey picture at each step: uint8 (steps, height, width)."""
    return read_glimpses(Path(derived.folder(GLIMPSES, clip.glimpses), GLIMPSES_FILE), (view.width, view.height))
