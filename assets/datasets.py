"""The asset `datasets`, and one asset for each dataset. One step publishes them all."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import dagster as dg

from bagmill.assets.alone import converted_run
from bagmill.assets.metadata import check, table
from bagmill.assets.names import Names
from bagmill.assets.settings import NOT_CURRENT, dataset_settings, is_shown, observation, versions_seen
from bagmill.commands.notify import tell
from bagmill.errors import listed
from bagmill.publish.export import Export
from bagmill.quality.datasets import CHECKS
from bagmill.report import Report
from bagmill.resources.run import holder_of
from bagmill.store.keys import key_of
from bagmill.store.versions import Version


def datasets_asset(names: Names, formats: Sequence[str], datasets: Mapping[str, Sequence[str]]) -> dg.AssetsDefinition:
    """`datasets` has the formats of each."""
    whole, keys = names.key("datasets"), {name: names.key("datasets", name) for name in datasets}
    specs = [dg.AssetSpec(whole, deps=map(names.key, formats), description="Published versions, which never change.")]
    checks = [dg.AssetCheckSpec("all_published", asset=whole, description="No dataset is held back.")]
    checks += (dg.AssetCheckSpec(name, asset=whole, description=text) for name, text in CHECKS.items())
    for name, key in keys.items():
        deps = [*map(names.key, datasets[name]), dataset_settings(names, name)]
        specs.append(dg.AssetSpec(key, deps=deps, description="The dataset's newest version, in its `path`."))
        checks.append(dg.AssetCheckSpec("published", asset=key, description="The newest version is up to date."))
        checks.append(dg.AssetCheckSpec("sound", asset=key, description="It passes the checks of a whole dataset."))

    @dg.multi_asset(
        name=names.of("datasets"),
        specs=[spec._replace(skippable=True, group_name=names.group) for spec in specs],
        check_specs=checks,
        can_subset=True,
        required_resource_keys={names.resource},
    )
    def publish(context: dg.AssetExecutionContext) -> Iterator[Any]:
        selected = context.selected_asset_keys
        if alone := {
            key.asset_key.to_user_string() for key in context.selected_asset_check_keys if key.asset_key not in selected
        }:
            raise dg.Failure(f"These checks are made while publishing. Materialize {listed(alone)} to run them.")
        run = converted_run(context, names)
        if removed := [
            name for name, key in keys.items() if key in selected and name not in run.project.settings.datasets
        ]:
            context.log.warning(f"The project file no longer has {listed(removed)}. Reload the definitions.")
        report = run.publish(None if whole in selected else [name for name, key in keys.items() if key in selected])
        if run.is_complete:
            tell(run.project, lambda told: told.note_run(report, run.ingested.index))
        results = list(_all_datasets(whole, report))
        for export in (export for export in run.exports if keys.get(export.plan.name) in selected):
            results += _one_dataset(context, names, export, report)
        holder_of(context, names.resource).close()
        for result in results:
            if isinstance(result, dg.AssetCheckResult):
                is_asked = (
                    dg.AssetCheckKey(result.asset_key or whole, result.check_name or "")
                    in context.selected_asset_check_keys
                )
            else:
                is_asked = result.asset_key in selected
            yield from [result] * is_asked

    return publish


def _all_datasets(key: dg.AssetKey, report: Report) -> Iterator[Any]:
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
    version = dg.DataVersion(key_of([row["latest"] for row in rows]))
    yield dg.MaterializeResult(asset_key=key, data_version=version, metadata={"datasets": table(rows)})
    held_back = {name: outcome.reason for name, outcome in outcomes.items() if outcome.reason}
    yield check(key, "all_published", held_back | report.upload_failures, warns=False)
    for kind in CHECKS:
        failed = {name: made.failed_checks[kind] for name, made in outcomes.items() if kind in made.failed_checks}
        yield check(key, kind, failed, warns=True)


def _one_dataset(context: dg.AssetExecutionContext, names: Names, export: Export, report: Report) -> Iterator[Any]:
    """A dataset that is held back, deferred or empty is not materialized, so that what depends on it does not run."""
    name, version, outcome = export.plan.name, export.plan.latest, report.datasets[export.plan.name]
    key, url = names.key("datasets", name), export.plan.settings.home(name)
    problem = {
        "failed": outcome.reason,
        "deferred": "its next version waits for `publish_every_s`. A run that you start publishes it at once.",
        "empty": "no episode is in it yet.",
    }.get(outcome.status)
    if version and not problem and _is_news(context, names, export, version):
        yield dg.MaterializeResult(
            asset_key=key, data_version=_data_version(version), metadata=_described(version, report)
        )
    else:
        cause = NOT_CURRENT if outcome.status in ("failed", "deferred") else None
        event = observation(context.instance, dataset_settings(names, name), key, cause)
        if not is_shown(context.instance, event):
            context.instance.report_runless_asset_event(event)
    unsent = {at: why for at, why in report.upload_failures.items() if url and at.startswith(f"{url}/")}
    warns = outcome.status in ("deferred", "empty") and not unsent
    yield check(key, "published", ({name: problem} if problem else {}) | unsent, warns=warns)
    yield check(key, "sound", outcome.failed_checks, warns=True)


def _is_news(context: dg.AssetExecutionContext, names: Names, export: Export, version: Version) -> bool:
    """`update` runs often, and an event for each run would set off all that follows a dataset automatically."""
    seen = versions_seen(context.instance, names.key("datasets", export.plan.name))
    parents = [names.key(name) for name in export.plan.settings.formats]
    return (
        context.job_name != names.job
        or seen.get("") != _data_version(version).value
        or any(seen.get(key.to_user_string()) != versions_seen(context.instance, key).get("") for key in parents)
    )


def _data_version(version: Version) -> dg.DataVersion:
    return dg.DataVersion(version.path.name)


def _described(version: Version, report: Report) -> dict[str, Any]:
    outcome = report.datasets[version.dataset]
    return {
        "version": version.number,
        "path": dg.MetadataValue.path(version.path),
        "episodes": outcome.episodes,
        "steps": outcome.steps,
        "bytes": sum(file.size for file in version.files().values()),
        "formats": ", ".join(outcome.formats),
        "kept out": sum(outcome.kept_out.values()),
        "bucket": report.uploads.get(version.dataset, "none"),
        "checks": table([{name: row[name] for name in ("check", "passed", "detail")} for row in version.checks()]),
    }
