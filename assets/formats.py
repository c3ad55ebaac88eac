"""An asset for each format."""

import dagster as dg

from bagmill.assets.episode_catalog import episode_catalog
from bagmill.assets.metadata import GROUP, Materialized
from bagmill.formats.format import Format
from bagmill.run import Run
from bagmill.store.keys import key_of


def format_asset(format: Format) -> dg.AssetsDefinition:
    @dg.asset(
        name=format.name,
        description=format.description,
        group_name=GROUP,
        deps=[episode_catalog],
        code_version=format.version(),
    )
    def export(run: dg.ResourceParam[Run]) -> Materialized:
        before = sum(export.results_written for export in run.exports)
        plans = [export.plan for export in run.export(format.name)]
        return dg.MaterializeResult(
            data_version=dg.DataVersion(key_of([plan.selection and plan.selection.key for plan in plans])),
            metadata={
                "datasets": ", ".join(plan.name for plan in plans) or "none",
                "results written now": sum(export.results_written for export in run.exports) - before,
                "converter_version": format.version(),
            },
        )

    return export
