"""`bagmill forget`: erases a capture and all that came from it."""

import os
import shutil
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from bagmill.catalog import row_cache
from bagmill.catalog.build import current_catalog
from bagmill.catalog.query import collect, scan
from bagmill.catalog.tables import EPISODES_FILE, SPANS_FILE, TABLES, save_tables, without_unused_labels
from bagmill.commands.capture_names import CaptureNames
from bagmill.commands.gc import unneeded_results
from bagmill.commands.removed_versions import erase_from_records, records_holding
from bagmill.commands.twins import Twins, find_twins
from bagmill.errors import StoreError, explain
from bagmill.ingest import probes
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.ingest.label_files import label_files_of
from bagmill.ingest.location import CaptureLocation
from bagmill.ingest.scan_cache import ScanCache, is_forgotten, name_hash
from bagmill.publish.loss import held_captures
from bagmill.publish.upload import erase_doomed
from bagmill.readers.messages.prefix_digest import PrefixDigest, prefix_digest_of
from bagmill.remote.server import GoneError, RemoteError
from bagmill.store import versions
from bagmill.store.files import UNFINISHED, sealed, write_whole
from bagmill.store.inventory import missing_under, take_inventory
from bagmill.store.records import LabelEntry, add_labels, now, read_kind
from bagmill.store.run_notes import erase_capture_notes
from bagmill.store.store import Store
from bagmill.store.uploads import Upload, read_uploads
from bagmill.watch import forget_last_run

_OPENING_MESSAGES = 30


@dataclass(frozen=True)
class Erasure:
    captures: dict[str, str]  # by ID, robot and name: its copies, and last the one asked for, each in all its forms
    episodes: list[str]
    labels: int
    versions: list[versions.Version]
    unreachable: list[str]  # copies that bagmill cannot erase
    uploads: list[str]  # the URLs of the versions that hold it
    copies: list[str]  # those of the captures that hold its take again, as in another set
    exclusions: list[LabelEntry]  # for the episodes that repeat it, in bags that hold more and so stay
    removed: list[str]  # the versions that `gc` has removed, whose kept manifests list it
    hubs: list[str]  # the repositories that lose their history
    left: dict[str, str] = field(default_factory=dict)  # of the uploads, the ones that could not be erased yet, and why


def plan_erasure(index: CaptureIndex, text: str) -> Erasure:
    """`index` has the sources listed."""
    store = index.store
    forgotten, twins = index.records.forgotten, Twins([], [])
    asked = forgotten[text]["with"] if text in forgotten else index.current(CaptureNames(index).find(text).id)
    # It may have been cut short before, and is then finished.
    family = [capture_id for capture_id, gone in forgotten.items() if gone["with"] == asked and capture_id != asked]
    if asked in index.records.captures:
        twins = find_twins(current_catalog(index), asked)
    copies = [form for capture_id in twins.copies for form in index.families[capture_id]]
    # A bag that others are read with is in their episodes, and one that is only a part of them goes with them.
    leaders = [leader.id for leader in index.joins.leaders.get(asked, ())]
    together = [*leaders, *(bag for leader in (asked, *leaders) for bag in index.joins.own.get(leader, ()))]
    family += [form for bag in together if bag != asked for form in index.families[bag]]
    family += [*copies, *index.families.get(asked, [asked])]
    holding = [
        version
        for name in versions.dataset_names(store)
        for version in versions.versions_of(store, name)
        if _holds(version, family)
    ]
    catalog = store.catalog / EPISODES_FILE
    episodes: Iterable[str] = (
        collect(scan(catalog).filter(pl.col("capture_id").is_in(family)), None)["episode_id"]
        if catalog.exists()
        else []
    )
    unreachable = []
    for source in index.scans:
        entries = [entry for entry, capture_id in source.known if capture_id in family]
        entries += [entry for entry in source.left_out if source.left_out_ids.get(entry.name) in family]
        sizes = {capture.size for capture in index.records.captures.values() if capture.id in family}
        labels = label_files_of(index, source)
        beside = [file for entry in entries for file in labels.of_present.get(entry.name, ())]
        beside += [file for capture_id, files in labels.of_wiped.values() if capture_id in family for file in files]
        unreachable += [f"{path} (sources are only ever read)" for entry in entries + beside for path in entry.paths]
        unreachable += [f"perhaps {entry.paths[0]}, which has its size" for entry in source.new if entry.size in sizes]
        unreachable += [f"any copy in the source of {source.robot}, which cannot be listed"] if source.problem else []
    unreachable += [
        f"the same moments in {entry.episode_id} ({index.partitions[entry.capture_id]}) and the versions that hold "
        f"that, since its capture holds more. To erase it too: bagmill forget {entry.capture_id}"
        for entry in twins.exclusions
    ]
    unreachable += [f"any copy of {version}, and models trained on it" for version in holding]
    recorded = [f"{record.folder.parent.name}/{record.folder.name}" for record in records_holding(store, family)]
    removed = [name for name in recorded if name not in map(str, holding)]
    unreachable += [f"any copy of the removed version {name}, and models trained on it" for name in removed]
    if any(
        map(
            _shares_files, (index.files(capture) for capture in index.records.captures.values() if capture.id in family)
        )
    ):
        unreachable += ["its rows in the archived files that it shares with other episodes, until those are forgotten"]
    uploads = [str(upload.url) for upload in _uploads(store, family)]
    hubs = sorted({str(upload.home) for upload in _uploads(store, family) if upload.home.scheme == "hf"})
    if any(url.startswith("s3:") for url in uploads):
        unreachable += ["earlier forms of the erased objects, if their bucket keeps versions"]
    unreachable += [f"downloads of {hub}, and its branches and tags that bagmill did not make" for hub in hubs]
    unreachable += ["backups of the store", "its name, where a webhook was told it or a Dagster backfill chose it"]
    unreachable += ["its name in a Dagster instance other than the store's and the one in DAGSTER_HOME"]
    return Erasure(
        {capture_id: index.partitions.get(capture_id, capture_id) for capture_id in family},
        list(episodes),
        sum(entry.capture_id in family for entry in index.records.labels)
        + sum(len(index.records.sidecars.get(capture_id, ())) for capture_id in family),
        holding,
        unreachable,
        uploads,
        copies,
        twins.exclusions,
        removed,
        hubs,
    )


def _uploads(store: Store, family: list[str]) -> list[Upload]:
    """The uploads that hold the capture, even of versions that `keep` gave up or to buckets that the project left."""
    return [upload for upload in read_uploads(store) if "erased" not in upload.steps and upload.holds(family)]


def _opening(files: CaptureLocation) -> PrefixDigest | None:
    try:
        return prefix_digest_of(files.unfetched(), _OPENING_MESSAGES) if files else None
    except (RemoteError, GoneError):
        return None  # its hashes still keep it out


def _shares_files(files: CaptureLocation) -> bool:
    return any(os.path.exists(file) and Path(file).stat().st_nlink > 1 for file in files.paths[1:])  # noqa: PTH110


def _holds(version: versions.Version, family: list[str]) -> bool:
    try:
        return bool(
            collect(scan(version.path / versions.MANIFEST).select("capture_id"), None)["capture_id"].is_in(family).any()
        )
    except StoreError as error:
        raise StoreError(
            f"{version} has no readable manifest, so it may hold the capture. Restore or delete it."
        ) from error


def erase(index: CaptureIndex, erasure: Erasure) -> Erasure:
    """Each step can be repeated, and the captures' records go last, so that an interrupted erasure can be finished."""
    store, family, records = index.store, list(erasure.captures), index.records
    if erasure.exclusions:
        add_labels(store, [replace(entry, at=now(), by="bagmill forget") for entry in erasure.exclusions])
    # It may lie in its source under other names than the first.
    names = {
        name_hash(entry.name) for source in index.scans for entry, capture_id in source.known if capture_id in family
    }
    for capture in (records.captures[capture_id] for capture_id in family if capture_id in records.captures):
        # Only what is needed to know it again: hashes of its files, its first messages and its name.
        opening = None if capture.arrays else _opening(index.files(capture))
        numbers = [capture.arrays["numbers"]] if capture.arrays and capture.arrays["numbers"] else []
        gone = {
            "capture_id": capture.id,
            "with": family[-1],
            "at": now(),
            "start_ns": capture.start_ns,
            "closed": capture.closed,
            "hashes": [capture.sha256, *(file.sha256 for file in capture.files), *numbers],
            "opening": opening and (opening.messages, opening.digest),
            "names": sorted({*names, name_hash(capture.name)}),
        }
        records.forgotten[capture.id] = gone
        write_whole(store.records / "forgotten" / f"{capture.id}.json", sealed(gone))
    for upload in _uploads(store, family):
        upload.note("doomed")
    for version in erasure.versions:
        # What else it held is kept, or the dataset could then shrink unnoticed.
        others = {name: commanded for name, commanded in held_captures(version).items() if name not in family}
        if version.record:
            version.record.delete(store)
        versions.remove_version(store, version, {"why": "forget", "held": others})
    erase_from_records(store, family)
    seen = ScanCache.read(store)
    for by_name in seen.sidecars.values():
        for name in [name for name, (_, capture_id) in by_name.items() if capture_id in family]:
            del by_name[name]
    seen.save(store, records.forgotten, records.forgotten_names)
    # Whatever no other capture needs goes, which leaves nothing of this one, under any key that it ever had.
    for result in unneeded_results(CaptureIndex.read(index.project, store), []):
        store.derived.discard(*result)
    store.derived.discard(row_cache.KIND, row_cache.row_cache_key())
    index.dating.discard()
    index.extents.save(without=family)
    erase_capture_notes(store)
    _erase_rows(store, family, records.forgotten_names)
    erased = _erase_labels(store, family)
    for capture_id in family:
        for folder in store.raw.glob(f"*/{capture_id}"):
            shutil.rmtree(folder.replace(store.scratch / uuid.uuid4().hex))
        erased += [
            path
            for kind in (probes.KIND, "sidecars", "amendments", "captures")
            for path in (store.records / kind).glob(f"{capture_id}*")
        ]
    for path in [*store.catalog.glob(f"{UNFINISHED}*"), *store.records.glob(f"[acps]*/{UNFINISHED}*"), *erased]:
        path.unlink()
    left = {url: explain(error) for url, error in erase_doomed(store).items()}
    paths = {str(path.relative_to(store.root)) for path in erased} | missing_under(store, "records/versions/")
    take_inventory(store, frozenset(paths))
    forget_last_run(store)
    return replace(erasure, left=left)


def _erase_rows(store: Store, family: list[str], names: set[str]) -> None:
    tables = {}
    for name in (name for name in TABLES if (store.catalog / name).exists()):
        table = collect(scan(store.catalog / name).filter(~pl.col("capture_id").is_in(family).fill_null(False)), None)
        if name == EPISODES_FILE:
            tables[name] = without_unused_labels(table)
        elif name == SPANS_FILE:
            tables[name] = table
        else:
            others = [
                capture_name
                for capture_name in table.filter(pl.col("capture_id").is_null())["capture_name"]
                if is_forgotten(capture_name, names)
            ]
            tables[name] = table.filter(pl.col("capture_id").is_not_null() | ~pl.col("capture_name").is_in(others))
    save_tables(store, tables)


def _erase_labels(store: Store, family: list[str]) -> list[Path]:
    """The one case in which a record is rewritten. Returns the files that held nothing else."""
    emptied = []
    for name, entries in list(read_kind(store, "labels")):
        others = [entry for entry in entries if entry["capture_id"] not in family]
        if not others:
            emptied.append(store.records / "labels" / name)
        elif len(others) < len(entries):
            write_whole(store.records / "labels" / name, sealed(others))
    return emptied
