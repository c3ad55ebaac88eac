"""An asset for each format."""

import dagster as dg

from bagmill.assets.alone import converted_run
from bagmill.assets.metadata import Materialized
from bagmill.assets.names import Names
from bagmill.formats.format import Format
from bagmill.store.keys import key_of


def format_asset(names: Names, format: Format) -> dg.AssetsDefinition:
    @dg.asset(
        key=names.key(format.name),
        description=format.description,
        group_name=names.group,
        deps=[names.key("episode_catalog")],
        code_version=format.version(),
        required_resource_keys={names.resource},
    )
    def export(context: dg.AssetExecutionContext) -> Materialized:
        run = converted_run(context, names)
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
