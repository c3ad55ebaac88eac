"""Keeps the partitions of the asset `capture` equal to the store: one for each capture, green or red."""

from collections.abc import Collection, Mapping

import dagster as dg

from bagmill.assets.metadata import table
from bagmill.assets.names import Names
from bagmill.assets.pictures import pictures
from bagmill.convert.captures import Converted
from bagmill.convert.states import CaptureState, StoredResults
from bagmill.run import Run

DATA_VERSION = "dagster/data_version"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def convert_and_report(
    context: dg.AssetExecutionContext, names: Names, run: Run, retry: Collection[str] = ()
) -> Converted:
    """`retry` has the partitions of a run of `capture`. Those that do not convert turn red when that run fails."""
    results = run.converted.results
    titles = results.index.partitions
    set_partitions(context.instance, names, run.converted)

    def on_done(state: CaptureState) -> None:
        if state.status == "ok":
            record(context, names, results, state)  # now, while the workers go on

    converted = run.convert(on_done, {capture_id for capture_id, title in titles.items() if title in retry})
    reconcile(context, names, converted, leave=retry)
    return converted


def set_partitions(instance: dg.DagsterInstance, names: Names, converted: Converted) -> dict[str, CaptureState]:
    """Give each capture a partition, but for those that are superseded or left out. Returns them by partition."""
    titles, existing = converted.results.index.partitions, set(instance.get_dynamic_partitions(names.captures))
    wanted = {
        titles[capture_id]: state for capture_id, state in converted.states.items() if state.status != "superseded"
    }
    for title in existing - wanted.keys():
        instance.delete_dynamic_partition(names.captures, title)
    instance.add_dynamic_partitions(names.captures, [title for title in wanted if title not in existing])
    return wanted


def reconcile(
    context: dg.AssetExecutionContext | dg.OpExecutionContext,
    names: Names,
    converted: Converted,
    leave: Collection[str] = (),
) -> None:
    """Report each capture whose partition shows something else than the store holds."""
    instance, key, results = context.instance, names.key("capture"), converted.results
    wanted = set_partitions(instance, names, converted)
    shown = instance.get_status_by_partition(key, list(wanted), partitions_of(names)) or {}
    event = dg.DagsterEventType.ASSET_MATERIALIZATION
    tags = instance.event_log_storage.get_latest_tags_by_partition(key, event, [DATA_VERSION])
    failed = {}
    for title, state in wanted.items():
        if title in leave:
            continue
        state, status = results.as_reported(state), getattr(shown.get(title), "value", None)
        if state.status == "ok":
            if status in (None, "FAILED") or tags.get(title, {}).get(DATA_VERSION) != _data_version(state):
                record(context, names, results, state)
        elif title in converted.failures or (state.status == "failed" and status in (None, "MATERIALIZED")):
            failed[title] = state
    if failed:
        _turn_red(instance, names, failed)


def partitions_of(names: Names) -> dg.DynamicPartitionsDefinition:
    return dg.DynamicPartitionsDefinition(name=names.captures)


def _data_version(state: CaptureState) -> str:
    return state.recipe.with_lineage(state.key) if state.recipe and state.key else ""


def record(
    context: dg.AssetExecutionContext | dg.OpExecutionContext, names: Names, results: StoredResults, state: CaptureState
) -> None:
    """Turn a converted capture's partition green, with its lineage and pictures."""
    state = state if state.conversion else results.state_of(state.capture)
    assert state.recipe is not None
    shown = "status", "steps", "partial", "reason"
    pieces = [{name: getattr(piece.facts, name) for name in shown} for piece in state.pieces]
    lineage = {name: value or "none" for name, value in state.recipe.lineage().items()}
    context.log_event(
        dg.AssetMaterialization(
            names.key("capture"),
            partition=results.index.partitions[state.capture.id],
            tags={DATA_VERSION: _data_version(state)},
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
    # The event log has it by now. Dagster would also keep it in memory, pictures and all, until the run ends.
    list(context.consume_events())


def failure_of(failed: Mapping[str, CaptureState]) -> dg.Failure:
    return dg.Failure("\n".join(f"{title} ({state.capture.id}): {state.reason}" for title, state in failed.items()))


def _turn_red(instance: dg.DagsterInstance, names: Names, failed: dict[str, CaptureState]) -> None:
    """Only a failed run turns partitions red, so one small run fails for them all."""
    titles = list(failed)
    if len(titles) > 1:
        # A run covers a range of neighbours. A partition that is added again goes last, and keeps its history.
        for title in titles:
            instance.delete_dynamic_partition(names.captures, title)
        instance.add_dynamic_partitions(names.captures, titles)

    @dg.asset(
        key=names.key("capture"), partitions_def=partitions_of(names), backfill_policy=dg.BackfillPolicy.single_run()
    )
    def fail() -> None:
        raise failure_of(failed)

    ends = {"dagster/asset_partition_range_start": titles[0], "dagster/asset_partition_range_end": titles[-1]}
    job = dg.define_asset_job(names.of("failed_captures"), [fail])
    resolved = dg.Definitions([fail], jobs=[job]).resolve_job_def(job.name)
    resolved.execute_in_process(QUIET, instance, raise_on_error=False, tags=ends)
