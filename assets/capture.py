"""The `capture` asset: a partition for each capture, which shows its lineage and history and can retry it."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg

from bagmill.assets.metadata import table
from bagmill.assets.pictures import pictures
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.run import Run
from bagmill.watch import forget_last_run

CAPTURES = dg.DynamicPartitionsDefinition(name="captures")

# Each costs a small run of its own. The `all_converted` check lists them all.
_MOST_SHOWN_FAILED = 20


class KnownFailure(dg.Config):
    error: str | None = None


# Dagster would warn of it on every run, about which users can do nothing.
warnings.filterwarnings("ignore", "Parameter `backfill_policy`", dg.BetaWarning)


@dg.asset(
    group_name="lineage",
    partitions_def=CAPTURES,
    output_required=False,
    backfill_policy=dg.BackfillPolicy.multi_run(200),
)
def capture(context: dg.AssetExecutionContext, config: KnownFailure, run: dg.ResourceParam[Run]) -> Iterator[Any]:
    """Each capture's converter version, calibration, hash and pictures. Materialize a partition to convert it again."""
    if config.error:
        raise dg.Failure(config.error)
    keys = set(context.partition_keys)
    results, errors = run.converted.results, []

    def on_done(state: CaptureState) -> None:
        if state.status == "ok":
            record(context, results, state)
        else:
            errors.append(f"{state.title}: {state.reason}")

    run.convert(on_done, only={capture_id for capture_id, name in results.index.partitions.items() if name in keys})
    forget_last_run(run.store)
    if errors:
        raise dg.Failure("\n".join(errors))
    yield from ()  # an output would mark every partition of the run as done


def record(context: dg.AssetExecutionContext, results: StoredResults, state: CaptureState) -> None:
    state = state if state.conversion else results.state_of(state.capture)
    assert state.recipe is not None
    pieces = [
        {name: getattr(piece.facts, name) for name in ("status", "steps", "partial", "reason")}
        for piece in state.pieces
    ]
    lineage = {name: value or "none" for name, value in state.recipe.lineage().items()}
    context.log_event(
        dg.AssetMaterialization(
            "capture",
            partition=results.index.partitions[state.capture.id],
            tags={"dagster/data_version": state.key or ""},
            metadata={
                "capture_id": state.capture.id,
                "capture_sha256": state.capture.sha256,
                "robot": state.capture.robot,
                **lineage,
                "episodes": len(pieces),
                "pieces": table([piece | {"reason": piece["reason"] or ""} for piece in pieces]),
                **pictures(results, state),
            },
        )
    )
    # It is in the event log by now. Dagster would also keep it in memory, pictures and all, until the run ends.
    list(context.consume_events())


def show_failed(context: dg.AssetExecutionContext, index: CaptureIndex, failed: list[CaptureState]) -> None:
    """Only a failed run turns a partition red."""
    for state in failed[:_MOST_SHOWN_FAILED]:
        dg.materialize(
            [capture],
            partition_key=index.partitions[state.capture.id],
            instance=context.instance,
            resources={"run": dg.ResourceDefinition.none_resource()},
            run_config={
                "ops": {"capture": {"config": {"error": f"{state.title}: {state.reason}"}}},
                "loggers": {"console": {"config": {"log_level": "CRITICAL"}}},
            },
            raise_on_error=False,
        )
