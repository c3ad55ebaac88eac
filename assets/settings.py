"""The assets under `settings/`, which make Dagster show as stale exactly what `bagmill status` says is.

Dagster calls an asset stale when a parent's data version is not the one that the asset last saw. So each asset that
settings can outdate has a parent here, whose version is set to differ from that one, or to equal it.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import dagster as dg

from bagmill.assets.names import Names
from bagmill.assets.partitions import DATA_VERSION
from bagmill.commands.capture_status import Stale, StaleCause
from bagmill.commands.status import Status, find_status
from bagmill.project.load import Project, load_project
from bagmill.store.keys import key_of
from bagmill.store.store import Store

LABELS = ("settings", "labels")
# The parents of `episodes`, by the cause that each stands for.
CONVERSION: dict[StaleCause, tuple[str, str]] = {
    "profile": ("settings", "profiles"),
    "calibration": ("settings", "calibrations"),
    "cuts": ("settings", "cuts"),
}
# A cause names no capture, since `forget` cannot delete an event that belongs to no run.
NOT_CURRENT = "its newest version is not what it should hold; `bagmill status` says why"
_CURRENT = "up to date"
_UNOBSERVED = "INITIAL"  # Dagster's data version for an asset with no event


def dataset_settings(names: Names, dataset: str) -> dg.AssetKey:
    return names.key("settings", "datasets", dataset)


def dependents(names: Names, datasets: Iterable[str]) -> dict[dg.AssetKey, dg.AssetKey]:
    """Each asset under `settings/`, with the asset that it can make stale."""
    return {
        **{names.key(*path): names.key("episodes") for path in CONVERSION.values()},
        names.key(*LABELS): names.key("episode_catalog"),
        **{dataset_settings(names, name): names.key("datasets", name) for name in datasets},
    }


def settings_asset(names: Names, root: Path, datasets: Iterable[str]) -> dg.AssetsDefinition:
    specs = [
        dg.AssetSpec(key, description=f"Its last observation says why `{asset.to_user_string()}` is stale, if it is.")
        for key, asset in dependents(names, datasets).items()
    ]

    def observe(context: dg.AssetExecutionContext) -> Iterator[dg.ObserveResult]:
        for event in observations(context.instance, names, load_project(root)):
            if event.asset_key in context.selected_asset_keys:
                version = dg.DataVersion(event.tags[DATA_VERSION])
                yield dg.ObserveResult(asset_key=event.asset_key, data_version=version, metadata=event.metadata)

    name = names.of("settings")
    asset: dg.AssetsDefinition = dg.multi_observable_source_asset(
        specs=specs, name=name, group_name=name, can_subset=True
    )(observe)
    return asset


def observations(instance: dg.DagsterInstance, names: Names, project: Project) -> list[dg.AssetObservation]:
    causes = _causes(names, find_status(project, Store(project.store_path), list_sources=False))
    pairs = dependents(names, project.settings.datasets).items()
    return [observation(instance, settings, asset, causes.get(settings)) for settings, asset in pairs]


def observation(
    instance: dg.DagsterInstance, settings: dg.AssetKey, asset: dg.AssetKey, cause: str | None
) -> dg.AssetObservation:
    """The event that makes `asset` stale for this cause, or fresh if there is none."""
    seen = versions_seen(instance, asset).get(settings.to_user_string(), _UNOBSERVED)
    version = key_of(seen, cause) if cause else seen
    return dg.AssetObservation(settings, cause or _CURRENT, {"change": cause or _CURRENT}, tags={DATA_VERSION: version})


def is_shown(instance: dg.DagsterInstance, event: dg.AssetObservation) -> bool:
    """Whether the asset's last observation says the same."""
    last = next((record.asset_observation for record in instance.fetch_observations(event.asset_key, 1).records), None)
    return last is not None and (last.tags.get(DATA_VERSION), last.metadata) == (
        event.tags[DATA_VERSION],
        event.metadata,
    )


def versions_seen(instance: dg.DagsterInstance, asset: dg.AssetKey) -> dict[str, str]:
    """The data version that an asset last had, under "", and those that its parents had then, by their keys."""
    event = instance.get_latest_materialization_event(asset)
    tags = (event.asset_materialization.tags if event and event.asset_materialization else None) or {}
    seen = {name.removeprefix("dagster/input_data_version/"): version for name, version in tags.items()}
    return seen | {"": tags[DATA_VERSION]} if DATA_VERSION in tags else {}


def _causes(names: Names, status: Status) -> dict[dg.AssetKey, str]:
    pending = [stale for stale in status.stale if not stale.converted]
    reconverted = sum(len(stale.captures) for stale in status.stale if stale.converted)
    news = {"episodes have new labels": status.relabelled, "episodes have new flags": status.reflagged}
    news["captures were converted anew"] = reconverted
    return {
        **{
            names.key(*path): _summary([stale for stale in pending if cause in stale.causes])
            for cause, path in CONVERSION.items()
        },
        names.key(*LABELS): "; ".join(f"{count:,} of the {what}" for what, count in news.items() if count),
        **{dataset_settings(names, name): NOT_CURRENT for name in status.datasets},
    }


def _summary(groups: list[Stale]) -> str:
    return "; ".join(f"{len(stale.captures):,} of the captures are stale, because {stale.why}" for stale in groups)
