"""The formats by name."""

from bagmill.formats.format import Format
from bagmill.formats.hdf5.format import HDF5
from bagmill.formats.lerobot.format import LEROBOT
from bagmill.formats.rlds.format import RLDS
from bagmill.plugins.plugin import Plugins

BUILT_IN_FORMATS = {format.name: format for format in (HDF5, LEROBOT, RLDS)}


def formats_with(plugins: Plugins) -> dict[str, Format]:
    """The formats of a project that has these plug-ins."""
    return BUILT_IN_FORMATS
