from collections import Counter

import dagster as dg

from bagmill.assets.capture import record, show_failed
from bagmill.assets.metadata import GROUP, Materialized, check, table
from bagmill.assets.raw_captures import raw_captures
from bagmill.catalog.rows import capture_row
from bagmill.convert.captures import convert_captures
from bagmill.converters import code_version
from bagmill.run import Run
from bagmill.store.keys import key_of


@dg.asset(
    group_name=GROUP,
    deps=[raw_captures],
    code_version=code_version("read", "align", "quality", "video"),
    check_specs=[dg.AssetCheckSpec("all_converted", asset="episodes", description="No capture has failed.")],
)
def episodes(context: dg.AssetExecutionContext, run: dg.ResourceParam[Run]) -> Materialized:
    """Every source on one grid of steps. Only captures whose key changed are converted."""
    names, survey = run.index.partitions, run.index
    known = set(context.instance.get_dynamic_partitions("captures"))
    context.instance.add_dynamic_partitions("captures", [name for name in names.values() if name not in known])
    failed = []
    for state in convert_captures(run):
        if state.status == "ok":
            record(context, run, state)
        else:
            context.log.warning(f"{state.title}: {state.reason}")
            failed.append(state)
    show_failed(context, run, failed)

    recipes, keys, problems = Counter[tuple[str, str | None, str]](), [], {}
    total = 0
    for row in (capture_row(survey, state) for state in survey.states.values() if state.status != "superseded"):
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
            "captures converted now": run.report.converted,
            "frames encoded now": run.report.frames_encoded,
            "lineage": table(lineage),
        },
        check_results=[check("all_converted", problems | run.report.failures, dg.AssetCheckSeverity.WARN)],
    )
