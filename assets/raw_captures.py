from pathlib import Path

import dagster as dg

from bagmill.assets.metadata import Materialized, check
from bagmill.assets.names import Names
from bagmill.resources.run import holder_of
from bagmill.store.keys import key_of

STORE_ID = "store"


def raw_captures_asset(names: Names) -> dg.AssetsDefinition:
    key = names.key("raw_captures")

    @dg.asset(
        key=key,
        group_name=names.group,
        required_resource_keys={names.resource},
        check_specs=[dg.AssetCheckSpec("robots_reachable", asset=key, description="Every source was listed.")],
    )
    def raw_captures(context: dg.AssetExecutionContext) -> Materialized:
        """The robots' recordings, archived byte for byte and known by their hashes."""
        ingested = holder_of(context, names.resource).run().ingest()
        captures, store = ingested.index.records.captures, ingested.index.store
        # An instance inside the store serves no other.
        is_shared = not Path(context.instance.root_directory).resolve().is_relative_to(store.root.resolve())
        return dg.MaterializeResult(
            data_version=dg.DataVersion(key_of(sorted(captures))),
            metadata={
                "captures": len(captures),
                "new": ingested.archived,
                "still arriving": len(ingested.waiting),
                "changed or gone": len(ingested.lost),
                "bytes": sum(capture.size for capture in captures.values()),
                "path": dg.MetadataValue.path(store.raw),
                STORE_ID: store.identity(make=is_shared),
            },
            check_results=[check(key, "robots_reachable", ingested.unreachable, warns=True)],
        )

    return raw_captures
