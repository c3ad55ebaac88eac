from collections import Counter

import dagster as dg

from bagmill.assets.capture import record, show_failed
from bagmill.assets.metadata import GROUP, Materialized, check, table
from bagmill.assets.raw_captures import raw_captures
from bagmill.catalog.captures_table import capture_row
from bagmill.convert.states import CaptureState
from bagmill.converters import code_version
from bagmill.run import Run
from bagmill.store.keys import key_of


@dg.asset(
    group_name=GROUP,
    deps=[raw_captures],
    code_version=code_version("read", "align", "quality", "thumbnails", "video"),
    check_specs=[dg.AssetCheckSpec("all_converted", asset="episodes", description="No capture has failed.")],
)
def episodes(context: dg.AssetExecutionContext, run: dg.ResourceParam[Run]) -> Materialized:
    """Every source on one grid of steps. Only captures whose key changed are converted."""
    names = run.ingested.index.partitions
    known = set(context.instance.get_dynamic_partitions("captures"))
    context.instance.add_dynamic_partitions("captures", [name for name in names.values() if name not in known])
    results, failed = run.converted.results, []

    def on_done(state: CaptureState) -> None:
        if state.status == "ok":
            record(context, results, state)
        else:
            context.log.warning(f"{state.title}: {state.reason}")
            failed.append(state)

    converted = run.convert(on_done)
    show_failed(context, results.index, failed)
    recipes, keys, problems = Counter[tuple[str, str | None, str]](), [], {}
    total = 0
    for row in (capture_row(results, state) for state in converted.states.values() if state.status != "superseded"):
        if row["status"] == "ok":
            recipes[row["robot"], row["calibration_id"], row["converter_version"]] += 1
            total += row["episodes"]
            keys.append(row["key"])
        else:
            problems[names[row["capture_id"]]] = row["reason"]
    lineage = [
        {"robot": robot, "calibration_id": calibration or "none", "converter_version": version, "captures": number}
        for (robot, calibration, version), number in recipes.items()
    ]
    return dg.MaterializeResult(
        data_version=dg.DataVersion(key_of(keys)),
        metadata={
            "episodes": total,
            "captures converted now": converted.converted,
            "frames encoded now": converted.frames_encoded,
            "lineage": table(lineage),
        },
        check_results=[check("all_converted", problems | dict(run.ingested.failures), dg.AssetCheckSeverity.WARN)],
    )
