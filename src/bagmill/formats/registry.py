"""The formats by name."""

from typing import cast

from bagmill.formats.contract import Format
from bagmill.formats.hdf5 import export as hdf5
from bagmill.formats.lerobot import export as lerobot
from bagmill.formats.rlds import export as rlds

FORMATS = cast("dict[str, Format]", {"hdf5": hdf5, "lerobot": lerobot, "rlds": rlds})
