"""An asset for each format."""

import dagster as dg

from bagmill.assets.episode_catalog import episode_catalog
from bagmill.assets.metadata import GROUP, Materialized
from bagmill.converters import code_version
from bagmill.formats.registry import FORMATS
from bagmill.publish.export import export_format
from bagmill.run import Run
from bagmill.store.keys import key_of

_DESCRIPTIONS = {
    "hdf5": "ALOHA-style HDF5: a file for each episode.",
    "lerobot": "LeRobot v3.0: Parquet shards, and an mp4 for each episode and camera.",
    "rlds": "RLDS: TFRecord shards for tensorflow-datasets.",
}


def _format_asset(name: str) -> dg.AssetsDefinition:
    @dg.asset(
        name=name,
        description=_DESCRIPTIONS[name],
        group_name=GROUP,
        deps=[episode_catalog],
        code_version=code_version(*FORMATS[name].CONVERTERS),
    )
    def format_asset(run: dg.ResourceParam[Run]) -> Materialized:
        before = run.report.results_written
        plans = export_format(run, name)
        return dg.MaterializeResult(
            data_version=dg.DataVersion(key_of([plan.selection and plan.selection.key for plan in plans])),
            metadata={
                "datasets": ", ".join(plan.name for plan in plans) or "none",
                "results written now": run.report.results_written - before,
                "converter_version": code_version(*FORMATS[name].CONVERTERS),
            },
        )

    return format_asset


format_assets = [_format_asset(name) for name in FORMATS]
