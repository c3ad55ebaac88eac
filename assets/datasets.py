from collections.abc import Sequence

import dagster as dg

from bagmill.assets.metadata import GROUP, Materialized, check, table
from bagmill.commands.notify import tell
from bagmill.quality.datasets import CHECKS
from bagmill.run import Run
from bagmill.store.keys import key_of


def datasets_asset(formats: Sequence[dg.AssetsDefinition]) -> dg.AssetsDefinition:
    checks = {"all_published": "No dataset is held back.", **CHECKS}
    specs = [dg.AssetCheckSpec(name, asset="datasets", description=text) for name, text in checks.items()]
    return dg.asset(group_name=GROUP, deps=formats, check_specs=specs)(datasets)


def datasets(run: dg.ResourceParam[Run]) -> Materialized:
    """Published versions, which never change."""
    report = run.publish()
    if run.is_complete:
        tell(run.project, lambda told: told.note_run(report, run.ingested.index))
    outcomes = report.datasets
    rows = [
        {
            "dataset": name,
            "status": outcome.status,
            "episodes": outcome.episodes,
            "kept out": sum(outcome.kept_out.values()),
            "latest": str(outcome.path or "none"),
            "bucket": report.uploads.get(name, ""),
        }
        for name, outcome in outcomes.items()
    ]
    problems = {name: outcome.reason for name, outcome in outcomes.items() if outcome.reason} | report.upload_failures
    failed = {
        kind: {name: outcome.failed_checks[kind] for name, outcome in outcomes.items() if kind in outcome.failed_checks}
        for kind in CHECKS
    }
    return dg.MaterializeResult(
        data_version=dg.DataVersion(key_of([row["latest"] for row in rows])),
        metadata={"datasets": table(rows)},
        check_results=[
            check("all_published", problems, dg.AssetCheckSeverity.ERROR),
            *(check(name, found, dg.AssetCheckSeverity.WARN) for name, found in failed.items()),
        ],
    )
