import dagster as dg

from bagmill.assets.alone import converted_run
from bagmill.assets.metadata import Materialized, check, table
from bagmill.assets.names import Names
from bagmill.assets.settings import LABELS
from bagmill.catalog.schema import EPISODE_COLUMNS
from bagmill.catalog.tables import EPISODES_FILE, catalog_faults
from bagmill.store.files import checksum

_SCHEMA = dg.TableSchema(
    [dg.TableColumn(name, str(column.dtype), column.meaning) for name, column in EPISODE_COLUMNS.items()]
)


def episode_catalog_asset(names: Names) -> dg.AssetsDefinition:
    key = names.key("episode_catalog")

    @dg.asset(
        key=key,
        group_name=names.group,
        deps=[names.key("episodes"), names.key(*LABELS)],
        kinds={"parquet"},
        metadata={"dagster/column_schema": _SCHEMA},
        required_resource_keys={names.resource},
        check_specs=[
            dg.AssetCheckSpec("well_formed", asset=key, blocking=True, description="Declared columns and unique IDs.")
        ],
    )
    def episode_catalog(context: dg.AssetExecutionContext) -> Materialized:
        """A row for each episode, with its labels and lineage."""
        run = converted_run(context, names)
        summary, rows = run.update_catalog(), run.catalog.episodes
        return dg.MaterializeResult(
            data_version=dg.DataVersion(checksum(run.store.catalog / EPISODES_FILE).sha256[:32]),
            metadata={
                "dagster/row_count": len(rows),
                "rejected": summary.rejected,
                "partial": summary.partial,
                "flags": table([{"flag": flag, "episodes": count} for flag, count in summary.flagged.items()]),
                # Counts, and no label's text, which `forget` could not find in Dagster's history.
                "tasks": rows["task"].drop_nulls().n_unique(),
                "successes": int(rows["success"].sum()),
                "path": dg.MetadataValue.path(run.store.catalog / EPISODES_FILE),
            },
            check_results=[check(key, "well_formed", catalog_faults(run.store), warns=False)],
        )

    return episode_catalog
