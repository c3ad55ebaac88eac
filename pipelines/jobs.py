"""The one job that the command line, the sensor, the schedule and the UI all launch."""

import dagster as dg

from bagmill.assets.datasets import datasets
from bagmill.assets.episode_catalog import episode_catalog
from bagmill.assets.episodes import episodes
from bagmill.assets.formats import format_assets
from bagmill.assets.raw_captures import raw_captures

PIPELINE = [raw_captures, episodes, episode_catalog, *format_assets, datasets]

update = dg.define_asset_job("update", PIPELINE, description="Bring everything up to date.")
