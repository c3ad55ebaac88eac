"""Reads the manifests of versions, and erases a capture from those of the versions that `gc` has removed."""

from collections.abc import Iterator

import polars as pl

from bagmill.catalog.query import collect, scan
from bagmill.catalog.tables import to_parquet, without_unused_labels
from bagmill.errors import StoreError
from bagmill.store.records import record_names
from bagmill.store.store import Store
from bagmill.store.version_records import VersionRecord, version_records


def numbered(manifest: pl.LazyFrame) -> pl.LazyFrame:
    """With each episode's number in the version, `_row`, and on its side, `_on_side`. They outlast an erasure."""
    if "_row" in manifest.collect_schema():
        return manifest
    return manifest.with_columns(_row=pl.int_range(pl.len()), _on_side=pl.int_range(pl.len()).over("split"))


def records_holding(store: Store, captures: list[str]) -> list[VersionRecord]:
    holding = []
    for record in (record for record in _all_records(store) if record.is_whole):
        try:
            held = collect(scan(record.manifest).select("capture_id"), None)["capture_id"]
        except (FileNotFoundError, StoreError) as error:
            raise StoreError(
                f"{record.folder} is damaged, so it may hold the capture. Restore or delete it."
            ) from error
        holding += [record] if held.is_in(captures).any() else []
    return holding


def erase_from_records(store: Store, captures: list[str]) -> None:
    for record in records_holding(store, captures):
        about = record.about()
        others = collect(numbered(scan(record.manifest)).filter(~pl.col("capture_id").is_in(captures)), None)
        if others.is_empty():
            record.delete(store)
            continue
        # The groups are named by labels, which may be the capture's alone.
        about["settings"].pop("moved_groups", None)
        about["settings"]["forgotten_episodes"] = about["settings"]["episodes"] - len(others)
        record.write(to_parquet(without_unused_labels(others)), about)
    for record in _all_records(store):
        record.tidy()


def _all_records(store: Store) -> Iterator[VersionRecord]:
    for dataset in record_names(store.records / "versions"):
        yield from version_records(store, dataset).values()
