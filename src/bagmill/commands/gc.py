"""`bagmill gc`: frees derived data that nothing needs, and the versions that `keep` gives up."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bagmill.catalog import row_cache
from bagmill.catalog.build import current_catalog
from bagmill.convert import measuring, stored_episodes
from bagmill.convert.recipes import failure_key
from bagmill.errors import StoreError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.publish.plans import Planner
from bagmill.publish.upload import unsent
from bagmill.store import versions
from bagmill.store.files import UNFINISHED, is_disk_full
from bagmill.store.store import Store
from bagmill.store.versions import Version

# Labelling holds no lock, so a younger unfinished file may still be in the writing.
_ABANDONED_AFTER_S = 3600


@dataclass(frozen=True)
class Garbage:
    results: list[tuple[str, str]]  # kind and key
    versions: list[Version]
    bytes: int
    notes: list[str]  # on what `keep` leaves because of `publish`


def collect_garbage(index: CaptureIndex, *, dry_run: bool) -> Garbage:
    store, given_up, notes = index.store, [], []
    for name, dataset in index.project.settings.datasets.items():
        old = versions.versions_of(store, name)[: -dataset.keep] if dataset.keep else []
        if old and (home := dataset.home(name)):
            waiting = unsent(store, name, dataset)
            notes += [f"{version} stays until it is in {home}." for version in old if version in waiting]
            old = [version for version in old if version not in waiting]
            notes += [f"`keep` leaves the copies in {home} alone."] if old else []
        given_up += old
    results = unneeded_results(index, given_up)
    folders = [*(store.derived.folder(*result) for result in results), *(str(version.path) for version in given_up)]
    garbage = Garbage(results, given_up, freed_bytes(folders), notes)
    if not dry_run:
        # Results go first, since deleting them needs no room on the disk.
        for result in results:
            store.derived.delete(*result)
        for version in given_up:
            _remove(store, version)
        for folder, pattern in (
            (store.records, "**/"),
            (store.catalog, ""),
            (Path(store.derived.root), ""),
            (store.datasets, "*/"),
        ):
            for path in folder.glob(f"{pattern}{UNFINISHED}*"):
                if time.time() - path.lstat().st_mtime > _ABANDONED_AFTER_S:
                    path.unlink()
    return garbage


def _remove(store: Store, version: Version) -> None:
    note = {"why": "keep"}
    try:
        store.scratch.mkdir(parents=True, exist_ok=True)
        versions.keep_record(store, version)
        versions.remove_version(store, version, note)
    except OSError as error:
        if not is_disk_full(error):
            raise
        versions.remove_in_place(store, version, note)


def unneeded_results(index: CaptureIndex, leaving: list[Version]) -> list[tuple[str, str]]:
    """The results that no current capture or dataset has, nor the newest version that stays of any dataset."""
    store, needed = index.store, {(row_cache.KIND, row_cache.row_cache_key())}
    catalog = current_catalog(index)
    for state in (catalog.results.state_of(state.capture) for state in catalog.states.values() if state.key):
        needed |= {(stored_episodes.KIND, state.key or ""), ("failures", failure_key(state.key or ""))}
        keys = (measuring.measurements_key(batch, state.key or "") for batch in index.project.checks.batches)
        needed |= {(measuring.KIND, key) for key in keys}
        for camera in (schema := state.conversion.schema).cameras if state.conversion else ():
            encoders = catalog.results.videos.of(camera, schema.rate)
            for clip in (piece.clips[camera.signal] for piece in state.pieces):
                needed |= {("statistics", clip.statistics), (measuring.THUMBNAILS, clip.thumbnails)}
                needed |= {("video", clip.encoded(encoder).video) for encoder in encoders}
    for plan in Planner(catalog).plan_all():
        needed |= plan.refusals.used
        for name in plan.settings.formats:
            jobs = (
                index.project.formats[name].writer().episode_jobs(plan.selection, store.derived)
                if plan.selection
                else []
            )
            needed |= {(job.kind, job.key) for job in jobs}
        for version in [kept for kept in versions.versions_of(store, plan.name) if kept not in leaving][-1:]:
            with suppress(FileNotFoundError, StoreError):
                needed |= version.results()
    return sorted(set(store.derived.everything()) - needed)


def freed_bytes(folders: Iterable[Path | str]) -> int:
    """A file's space comes back only with its last link."""
    stats = [Path(folder, name).lstat() for top in folders for folder, _, names in os.walk(top) for name in names]
    links = Counter(stat.st_ino for stat in stats)
    return sum({stat.st_ino: stat.st_size for stat in stats if links[stat.st_ino] == stat.st_nlink}.values())
