"""The registry's entry for a format plug-in."""

import keyword
from functools import partial
from typing import TYPE_CHECKING

from bagmill.formats.format import Format
from bagmill.plugins.plugin import Plugin

if TYPE_CHECKING:
    from bagmill.formats.contract import Writer

# A format's name is also a folder of a version, and a Dagster asset.
_TAKEN = {
    "valid": "the folder of the held-out episodes",
    **dict.fromkeys(("raw_captures", "episodes", "episode_catalog", "datasets", "capture", "settings"), "an asset"),
    "update": "the Dagster job",
    **dict.fromkeys(
        (
            *keyword.kwlist,
            *("context", "conf", "config", "meta", "input", "output", "type", "int", "str", "float", "bool", "dict"),
            *("arg_dict", "input_arg_dict", "output_arg_dict"),
        ),
        "a word that Dagster reserves",
    ),
}


def plugin_format(plugin: Plugin) -> Format:
    if plugin.name in _TAKEN:
        raise plugin.refusal(f"has the name of {_TAKEN[plugin.name]}. Rename it.")

    return Format(plugin.name, f"The files that {plugin} writes.", lambda: plugin.lineage, partial(_writer, plugin))


def _writer(plugin: Plugin) -> "Writer":
    from bagmill.formats.plugin.export import PluginWriter

    return PluginWriter(plugin)
