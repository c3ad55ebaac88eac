import dagster as dg

from bagmill.assets.metadata import GROUP, Materialized, check
from bagmill.run import Run
from bagmill.store.keys import key_of


@dg.asset(
    group_name=GROUP,
    check_specs=[dg.AssetCheckSpec("robots_reachable", asset="raw_captures", description="Every source was listed.")],
)
def raw_captures(run: dg.ResourceParam[Run]) -> Materialized:
    """The robots' recordings, archived byte for byte and known by their hashes."""
    ingested = run.ingest()
    captures = ingested.index.records.captures
    return dg.MaterializeResult(
        data_version=dg.DataVersion(key_of(sorted(captures))),
        metadata={
            "captures": len(captures),
            "new": ingested.archived,
            "still arriving": len(ingested.waiting),
            "changed or gone": len(ingested.lost),
            "bytes": sum(capture.size for capture in captures.values()),
            "path": dg.MetadataValue.path(run.store.raw),
        },
        check_results=[check("robots_reachable", ingested.unreachable, dg.AssetCheckSeverity.WARN)],
    )
