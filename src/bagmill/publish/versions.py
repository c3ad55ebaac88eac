"""The publish step: links the formats' files into a new version of a dataset."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import polars as pl

from bagmill.catalog.build import Catalog
from bagmill.catalog.tables import to_parquet
from bagmill.converters import VERSIONS
from bagmill.errors import DatasetError, StoreError
from bagmill.formats.names import CALIBRATIONS, DESCRIPTION_FILE, SETUPS_FILE
from bagmill.model.credentials import holds_credential, masked
from bagmill.project.calibration import Calibration
from bagmill.project.load import Project
from bagmill.publish.departures import departures
from bagmill.publish.export import Export
from bagmill.publish.plans import DatasetPlan, published_key
from bagmill.publish.setups import setups_text
from bagmill.publish.withholding import exported_settings
from bagmill.quality.registry import built_in_versions
from bagmill.store import versions
from bagmill.store.damage import mark_damage, marked_damage
from bagmill.store.derived import StoredFile, library_versions
from bagmill.store.files import beside, move_into_place
from bagmill.store.inventory import once_published
from bagmill.store.keys import key_of
from bagmill.store.store import Store

_SETUPS = "setups"
_is_withheld = lru_cache(maxsize=256)(holds_credential)


def publish_version(export: Export, catalog: Catalog) -> Export:
    """Finish an export that has all its formats' files. One that needs no new version only has its damage mended."""
    plan, store = export.plan, catalog.index.store
    try:
        if plan.latest:
            versions.point_at_latest(store, plan.name)
        if export.status is None:
            return _publish(export, catalog)
        if plan.is_current and plan.latest and marked_damage(store):
            sound = plan.latest.files().items()
            _mend(store, plan.name, {name: StoredFile(f"{plan.latest.path}/{name}", *file) for name, file in sound})
    except FileNotFoundError as error:
        remedy = "Run `bagmill verify`, and the next run makes it again."
        return export.failed(DatasetError(f"{error.filename} is missing. {remedy}"))
    except OSError as error:
        return export.failed(error)
    return export


def _publish(export: Export, catalog: Catalog) -> Export:
    plan, index = export.plan, catalog.index
    project, store = index.project, index.store
    assert plan.selection is not None
    formats = [export.files[name] for name in plan.settings.formats]
    folders = {folder: held for written in formats for folder, held in written.folders.items()}
    files = {f"{folder}/{path}": file for folder, held in folders.items() for path, file in held.items()}
    results = {result for written in formats for result in written.results}
    robots = plan.setups()
    for name, written in zip(plan.settings.formats, formats, strict=True):
        key, file = _setups_file(store, setups_text(robots, plan.selection.as_stored_by(name).schema))
        beside_descriptions = (
            f"{folder}/{path.removesuffix(DESCRIPTION_FILE)}{SETUPS_FILE}"
            for folder, held in written.folders.items()
            for path in held
            if path.rpartition("/")[2] == DESCRIPTION_FILE
        )
        files |= dict.fromkeys(beside_descriptions, file)
        results.add((_SETUPS, key))
    for calibration in _calibrations(project, plan).values():
        # Each format's folder has them, so that a copy of one is complete.
        harmless = {name: content for name, content in calibration.files.items() if not _is_withheld(content)}
        for name, file in index.records.keep_files("calibrations", harmless).items():
            files |= {f"{folder}/{CALIBRATIONS}/{calibration.sha256}/{name}": file for folder in folders}
    still_damaged = _mend(store, plan.name, files)
    # The lists of files are dropped, since a fleet's take much memory.
    if plan.latest and published_key(plan.latest) == plan.selection.key and str(plan.latest) not in still_damaged:
        return replace(export, status="unchanged", files={})
    manifest = plan.manifest()
    history = {"departures": departures(catalog, plan, manifest), "recipes": _recipes(catalog, manifest)}
    table, settings, complete = to_parquet(manifest), version_settings(project, plan) | history, None
    if (labels := plan.settings.exported_labels) is not None:
        complete = table, settings
        table, settings = to_parquet(plan.exported_manifest()), exported_settings(settings, labels)
    version = versions.publish(
        store,
        plan.name,
        files,
        results,
        table,
        plan.selection.checks(),
        settings,
        once_published(store, plan.name),
        complete,
    )
    return replace(export, plan=replace(plan, latest=version), status="published", files={})


def _setups_file(store: Store, text: str) -> tuple[str, StoredFile]:
    if not store.derived.get(_SETUPS, key := key_of(text)):
        with store.derived.making(_SETUPS, key) as draft:
            (draft.folder / SETUPS_FILE).write_text(text)
    result = store.derived.get(_SETUPS, key)
    assert result is not None
    return key, result.file(SETUPS_FILE)


def _recipes(catalog: Catalog, manifest: pl.DataFrame) -> list[str]:
    """The digests from which the viewer finds the stored episodes that the version was made from."""
    recipes = (catalog.states[capture_id].recipe for capture_id in manifest["capture_id"].unique())
    return sorted({recipe.digest for recipe in recipes if recipe})


def _calibrations(project: Project, plan: DatasetPlan) -> dict[str, Calibration]:
    """The calibrations of a dataset's episodes, by robot and ID."""
    members = plan.selection.members if plan.selection else []
    used = {(member.row["robot"], member.row["calibration_id"]) for member in members}
    return {".".join(key): calibration for key, calibration in project.calibrations.items() if key in used}


def _described(calibration: Calibration) -> dict[str, Any]:
    described = calibration.corrections.model_dump(mode="json", exclude_defaults=True)
    for camera in (camera for camera in described.get("cameras", {}).values() if "id" in camera):
        camera["id"] = masked(camera["id"])
    withheld = [name for name, content in calibration.files.items() if _is_withheld(content)]
    return described | {"files": calibration.hashes()} | ({"withheld": withheld} if withheld else {})


def version_settings(project: Project, plan: DatasetPlan) -> dict[str, Any]:
    assert plan.selection is not None
    members = plan.selection.members
    used = {*plan.selection.plugins, *(project.formats[name].version() for name in plan.settings.formats)}
    plugins = {f"{plugin.kind}.{plugin.name}": plugin for plugin in project.plugins if plugin.lineage in used}
    profiles, labels = sorted({member.row["profile"] for member in members}), plan.settings.exported_labels
    return {
        "dataset": plan.name,
        "key": plan.selection.key,
        "episodes": len(members),
        "order": plan.order,
        **({"moved_groups": plan.moved_groups} if plan.moved_groups else {}),
        "settings": plan.settings.model_dump(mode="json", exclude={"private"})
        | {"labels": None if labels is None else list(labels)},
        "profiles": {
            name: project.settings.profiles[name].model_dump(mode="json", exclude_none=True)
            | {"files": project.named_files[name].hashes()}
            for name in profiles
        },
        "calibrations": {name: _described(calibration) for name, calibration in _calibrations(project, plan).items()},
        "checks": project.checks.thresholds,
        "kept_out_flags": project.checks.kept_out,
        "plugins": {name: plugin.lineage for name, plugin in plugins.items()},
        "plugin_files": {name: plugin.code.hashes() for name, plugin in plugins.items()},
        "converters": VERSIONS | built_in_versions(),
        "libraries": library_versions(),
    }


def _mend(store: Store, dataset: str, files: dict[str, StoredFile]) -> dict[str, list[str]]:
    """Put back what `verify` found damaged, where the remade file has the very same bytes. Returns what is left."""
    damage = marked_damage(store)
    by_hash = {file.sha256: file for file in files.values()} if damage else {}
    for version in (version for version in versions.versions_of(store, dataset) if str(version) in damage):
        with suppress(FileNotFoundError, StoreError):
            expected = version.files()
            for name in list(damage[str(version)]):
                if name in expected and (file := by_hash.get(expected[name].sha256)):
                    os.link(file.path, draft := beside(version.path / name))
                    move_into_place(draft, version.path / name)
                    draft.unlink(missing_ok=True)  # renaming leaves it if both were already one file
                    damage[str(version)].remove(name)
    if damage:
        mark_damage(store, damage)
    return marked_damage(store)
