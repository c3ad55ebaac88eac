import dagster as dg

from bagmill.assets.episodes import episodes
from bagmill.assets.metadata import GROUP, Materialized, check, table
from bagmill.catalog.schema import EPISODE_COLUMNS
from bagmill.catalog.tables import EPISODES_FILE, catalog_faults, known_checksums
from bagmill.run import Run

_SCHEMA = dg.TableSchema(
    [dg.TableColumn(name, str(column.dtype), column.meaning) for name, column in EPISODE_COLUMNS.items()]
)


@dg.asset(
    group_name=GROUP,
    deps=[episodes],
    kinds={"parquet"},
    metadata={"dagster/column_schema": _SCHEMA},
    check_specs=[
        dg.AssetCheckSpec(
            "well_formed", asset="episode_catalog", blocking=True, description="Declared columns and unique IDs."
        )
    ],
)
def episode_catalog(run: dg.ResourceParam[Run]) -> Materialized:
    """A row for each episode, with its labels and lineage."""
    summary, rows = run.update_catalog(), run.catalog.episodes
    return dg.MaterializeResult(
        data_version=dg.DataVersion(known_checksums(run.store)[EPISODES_FILE][0][:32]),
        metadata={
            "dagster/row_count": len(rows),
            "rejected": summary.rejected,
            "partial": summary.partial,
            "flags": table([{"flag": flag, "episodes": count} for flag, count in summary.flagged.items()]),
            # Counts, and no label's text, which `forget` could not erase from Dagster's history.
            "tasks": rows["task"].drop_nulls().n_unique(),
            "successes": int(rows["success"].sum()),
            "path": dg.MetadataValue.path(run.store.catalog / EPISODES_FILE),
        },
        check_results=[check("well_formed", catalog_faults(run.store), dg.AssetCheckSeverity.ERROR)],
    )
