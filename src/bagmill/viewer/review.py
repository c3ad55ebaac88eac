"""Labels one episode and tells its history, by the code of `bagmill label`, without reading all the store's records."""

from typing import Any

import polars as pl

from bagmill.commands.label import Labeller
from bagmill.errors import NotFoundError
from bagmill.ingest.capture_index import CaptureIndex
from bagmill.model.labels import STANDARD_LABELS
from bagmill.project.load import Project
from bagmill.store.records import Records
from bagmill.store.store import Store
from bagmill.viewer.live_catalog import Snapshot


def labeller_of(project: Project, store: Store, catalog: Snapshot, episode_id: str) -> Labeller:
    row = row_of(catalog, episode_id)
    capture_id = row["capture_id"][0]
    earlier = catalog.captures.select("capture_id", "superseded_by").filter(superseded_by=capture_id)["capture_id"]
    records = Records.read_some(store, [capture_id, *earlier])
    records.labels = catalog.labels.get(capture_id, [])
    return Labeller(CaptureIndex(project, store, records), row.lazy())


def row_of(catalog: Snapshot, episode_id: str) -> pl.DataFrame:
    place = catalog.episodes["episode_id"].index_of(episode_id)
    if place is None:
        raise NotFoundError(f"No episode has the ID {episode_id!r}. A run may have split its capture anew.")
    return catalog.episodes[place].drop("_row")


def labels_in(row: dict[str, Any]) -> dict[str, Any]:
    return {name: row[name] for name in STANDARD_LABELS} | dict(row["labels"])
