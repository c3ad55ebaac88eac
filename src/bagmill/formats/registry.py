"""The formats by name."""

from bagmill.formats.format import Format
from bagmill.formats.hdf5.format import HDF5
from bagmill.formats.lerobot.format import LEROBOT
from bagmill.formats.plugin.format import plugin_format
from bagmill.formats.rlds.format import RLDS
from bagmill.plugins.plugin import Plugins

BUILT_IN_FORMATS = {format.name: format for format in (HDF5, LEROBOT, RLDS)}


def formats_with(plugins: Plugins) -> dict[str, Format]:
    """The formats of a project that has these plug-ins."""
    formats = dict(BUILT_IN_FORMATS)
    for name, plugin in plugins.of_kind("format").items():
        if name in formats:
            raise plugin.refusal("has the name of a built-in format. Rename it.")
        formats[name] = plugin_format(plugin)
    return formats
