"""A project's assets, and the one job that the command line, the sensor, the schedule and the UI all launch."""

from pathlib import Path

import dagster as dg

from bagmill.assets.capture import capture_asset
from bagmill.assets.datasets import datasets_asset
from bagmill.assets.episode_catalog import episode_catalog_asset
from bagmill.assets.episodes import episodes_asset
from bagmill.assets.formats import format_asset
from bagmill.assets.names import Names
from bagmill.assets.raw_captures import raw_captures_asset
from bagmill.assets.settings import settings_asset
from bagmill.formats.registry import BUILT_IN_FORMATS
from bagmill.project.load import Project, load_notify
from bagmill.store.store import Store
from bagmill.store.versions import dataset_names


def graph_of(names: Names, root: Path, project: Project | None) -> dg.Definitions:
    """Without a project, as when its file is wrong, the graph still loads, with the datasets that the store has."""
    if project:
        formats = project.formats
        datasets = {name: list(dataset.formats) for name, dataset in project.settings.datasets.items()}
    else:
        formats = BUILT_IN_FORMATS
        datasets = {name: list(formats) for name in dataset_names(Store(load_notify(root)[0]))}
    pipeline = [
        raw_captures_asset(names),
        episodes_asset(names),
        episode_catalog_asset(names),
        *(format_asset(names, format) for format in formats.values()),
        datasets_asset(names, list(formats), datasets),
    ]
    # In one process the assets share one lock and one pool of workers, and fan out themselves.
    update = dg.define_asset_job(
        names.job, pipeline, description="Bring everything up to date.", executor_def=dg.in_process_executor
    )
    return dg.Definitions(
        assets=[*pipeline, capture_asset(names), settings_asset(names, root, datasets)], jobs=[update]
    )
