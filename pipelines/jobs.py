"""The one job that the command line, the sensor, the schedule and the UI all launch."""

from collections.abc import Iterable

import dagster as dg

from bagmill.assets.datasets import datasets_asset
from bagmill.assets.episode_catalog import episode_catalog
from bagmill.assets.episodes import episodes
from bagmill.assets.formats import format_asset
from bagmill.assets.metadata import GROUP
from bagmill.assets.raw_captures import raw_captures
from bagmill.formats.format import Format

update = dg.define_asset_job("update", dg.AssetSelection.groups(GROUP), description="Bring everything up to date.")


def pipeline(formats: Iterable[Format]) -> list[dg.AssetsDefinition]:
    """The assets of that job, for a project with these formats."""
    exports = [format_asset(format) for format in formats]
    return [raw_captures, episodes, episode_catalog, *exports, datasets_asset(exports)]
