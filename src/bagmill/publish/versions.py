"""The last stage: the formats' results are linked into a new version of each dataset that changed."""

import os
from contextlib import suppress
from functools import lru_cache
from typing import Any

from bagmill.attention import note_attention
from bagmill.catalog.tables import to_parquet
from bagmill.converters import VERSIONS
from bagmill.errors import DatasetError, StoreError
from bagmill.model.credentials import holds_credential, masked
from bagmill.project.calibration import Calibration
from bagmill.publish.export import export_dataset, fail, is_due, outcome
from bagmill.publish.plans import DatasetPlan, published_key
from bagmill.publish.upload import upload_datasets
from bagmill.run import Run
from bagmill.store import versions
from bagmill.store.damage import mark_damage, marked_damage
from bagmill.store.derived import StoredFile, library_versions
from bagmill.store.files import beside, move_into_place
from bagmill.store.inventory import once_published, take_inventory
from bagmill.watch import note_run

_is_withheld = lru_cache(maxsize=256)(holds_credential)


def publish_datasets(run: Run) -> None:
    for plan in run.plans.datasets.values():
        # This asset was materialized without a format's, or a later format kept out an episode that an earlier one has.
        while is_due(run, plan) and (
            missing := [name for name in plan.settings.formats if (plan.name, name) not in run.exports]
        ):
            export_dataset(run, plan, missing[0])
        try:
            if plan.latest:
                versions.point_at_latest(run.store, plan.name)
            if is_due(run, plan):
                _publish(run, plan)
            elif plan.is_current and plan.latest and marked_damage(run.store):
                sound = plan.latest.files().items()
                _mend(run, plan.name, {name: StoredFile(f"{plan.latest.path}/{name}", *each) for name, each in sound})
        except FileNotFoundError as error:
            remedy = "Run `bagmill verify`, and the next run makes it again."
            fail(run, plan, DatasetError(f"{error.filename} is missing. {remedy}"))
        except OSError as error:
            fail(run, plan, error)
    run.exports.clear()  # they list every file, and what follows can use their memory
    note_attention(run)
    upload_datasets(run)
    take_inventory(run.store)
    note_run(run)


def _publish(run: Run, plan: DatasetPlan) -> None:
    assert plan.selection is not None
    exports = {name: run.exports[plan.name, name] for name in plan.settings.formats}
    folders = {folder: held for exported in exports.values() for folder, held in exported.folders.items()}
    files = {f"{folder}/{path}": file for folder, held in folders.items() for path, file in held.items()}
    for calibration in _calibrations(run, plan).values():
        # Each format's folder has them, so that a copy of one is complete.
        harmless = {name: content for name, content in calibration.files.items() if not _is_withheld(content)}
        for name, file in run.index.records.keep_files("calibrations", harmless).items():
            files |= {f"{each}/calibrations/{calibration.sha256}/{name}": file for each in folders}
    still_damaged = _mend(run, plan.name, files)
    if plan.latest and published_key(plan.latest) == plan.selection.key and str(plan.latest) not in still_damaged:
        run.report.datasets[plan.name] = outcome(plan, "unchanged")
        return
    results = {result for exported in exports.values() for result in exported.results}
    plan.latest = versions.publish(
        run.store,
        plan.name,
        files,
        results,
        to_parquet(plan.manifest()),
        plan.selection.checks(),
        version_settings(run, plan),
        once_published(run.store, plan.name),
    )
    run.report.datasets[plan.name] = outcome(plan, "published")


def _calibrations(run: Run, plan: DatasetPlan) -> dict[str, Calibration]:
    """Those that its episodes have, by robot and ID."""
    members = plan.selection.members if plan.selection else []
    used = {(member.row["robot"], member.row["calibration_id"]) for member in members}
    return {".".join(key): each for key, each in run.project.calibrations.items() if key in used}


def _described(calibration: Calibration) -> dict[str, Any]:
    described = calibration.corrections.model_dump(mode="json", exclude_defaults=True)
    for camera in (camera for camera in described.get("cameras", {}).values() if "id" in camera):
        camera["id"] = masked(camera["id"])
    withheld = [name for name, content in calibration.files.items() if _is_withheld(content)]
    return described | {"files": calibration.hashes()} | ({"withheld": withheld} if withheld else {})


def version_settings(run: Run, plan: DatasetPlan) -> dict[str, Any]:
    assert plan.selection is not None
    members, project = plan.selection.members, run.project
    profiles = sorted({member.row["profile"] for member in members})
    return {
        "dataset": plan.name,
        "key": plan.selection.key,
        "episodes": len(members),
        "order": plan.order,
        "settings": plan.settings.model_dump(mode="json"),
        "profiles": {
            name: project.settings.profiles[name].model_dump(mode="json", exclude_none=True)
            | {"files": project.named_files[name].hashes()}
            for name in profiles
        },
        "calibrations": {name: _described(calibration) for name, calibration in _calibrations(run, plan).items()},
        "checks": project.settings.checks.model_dump(mode="json"),
        "converters": VERSIONS,
        "libraries": library_versions(),
    }


def _mend(run: Run, dataset: str, files: dict[str, StoredFile]) -> dict[str, list[str]]:
    """Put back what `verify` found damaged, where the remade file has the very same bytes. Returns what is left."""
    damage = marked_damage(run.store)
    by_hash = {file.sha256: file for file in files.values()} if damage else {}
    for version in (each for each in versions.versions_of(run.store, dataset) if str(each) in damage):
        with suppress(FileNotFoundError, StoreError):
            expected = version.files()
            for name in list(damage[str(version)]):
                if name in expected and (file := by_hash.get(expected[name].sha256)):
                    os.link(file.path, draft := beside(version.path / name))
                    move_into_place(draft, version.path / name)
                    draft.unlink(missing_ok=True)  # renaming leaves it if both were already one file
                    damage[str(version)].remove(name)
    if damage:
        mark_damage(run.store, damage)
    return marked_damage(run.store)
