"""The `capture` asset: a partition for each capture, which shows its lineage and history and can retry it."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from bagmill.assets.episodes import all_converted
from bagmill.assets.names import Names
from bagmill.assets.partitions import convert_and_report, failure_of, partitions_of
from bagmill.resources.run import holder_of
from bagmill.watch import forget_last_run


def capture_asset(names: Names) -> dg.AssetsDefinition:
    @dg.asset(
        key=names.key("capture"),
        group_name=names.of("lineage"),
        partitions_def=partitions_of(names),
        output_required=False,
        backfill_policy=dg.BackfillPolicy.multi_run(200),
        required_resource_keys={names.resource},
    )
    def capture(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Each capture's converter version, calibration, hash and pictures. Materialize a partition to retry it."""
        chosen, run = set(context.partition_keys), holder_of(context, names.resource).run()
        run.ingest()  # the remedy may be a new copy, or a mended label file
        converted = convert_and_report(context, names, run, retry=chosen)
        run.update_catalog()
        forget_last_run(run.store)  # so that the sensor publishes the result
        checked = all_converted(names, run)  # or it would go on listing what this run has mended
        context.log_event(
            dg.AssetCheckEvaluation(
                names.key("episodes"), "all_converted", checked.passed, checked.metadata, severity=checked.severity
            )
        )
        if failed := {partition: state for partition, state in converted.unconverted().items() if partition in chosen}:
            raise failure_of(failed)
        yield from ()  # an output would mark every partition of the run as done

    return capture
