"""A version's episodes as they were published, and what has become of each since."""

import threading
from dataclasses import dataclass
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, plain_rows, scan
from bagmill.commands.diff import episode_changes
from bagmill.commands.episode.stored_piece import find_piece
from bagmill.convert import stored_episodes
from bagmill.convert.recipes import Conversion, conversion_key
from bagmill.store.store import Store
from bagmill.store.versions import Version
from bagmill.viewer.live_catalog import Snapshot


class Manifests:
    """Keeps the manifest that was last asked for, since each frame strip of a list asks again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[object, pl.DataFrame] = None, pl.DataFrame()

    def of(self, version: Version, catalog: Snapshot) -> pl.DataFrame:
        """With `_row`, and with `_today`: whether the catalog has the `same` conversion, an `other` or `none`."""
        identity = version.path, version.settings["published_at"], catalog.signature
        with self._lock:
            if self._last[0] != identity:
                manifest = collect(scan(version.manifest), None).rechunk()
                keys = catalog.episodes.select("episode_id", key="episode_key")
                joined = manifest["episode_id", "episode_key"].join(keys, "episode_id", "left", maintain_order="left")
                is_same = pl.col("key") == pl.col("episode_key")
                today = pl.when(is_same).then(pl.lit("same")).when(~is_same).then(pl.lit("other"))
                fates = joined.select(_today=today.otherwise(pl.lit("none")))
                self._last = identity, manifest.hstack(fates).with_row_index("_row")
            return self._last[1]


@dataclass(frozen=True)
class Shown:
    """The conversion of an episode that its page plays."""

    episodes: pl.DataFrame  # the table that holds its row
    row: pl.DataFrame
    captures: pl.DataFrame  # with the `key` of its conversion
    published: dict[str, Any] | None = None  # if it was opened from a version: how it compares with today's


def shown_of(store: Store, version: Version, manifest: pl.DataFrame, place: int, catalog: Snapshot) -> Shown:
    """The published conversion while the store has it, and otherwise today's."""
    row = manifest[place].drop("_row", "_today")
    [then], today = plain_rows(row), catalog.episodes.filter(episode_id=row["episode_id"][0]).drop("_row")
    reasons = catalog.captures.filter(capture_id=then["capture_id"]).select("status", "reason").to_dicts()
    about = {
        "version": str(version),
        "today": manifest["_today"][place],
        "changes": _changes(version, then, plain_rows(today)[0]) if len(today) else [],
        "capture": reasons[0] if reasons else None,
    }
    if about["today"] == "same":
        return Shown(catalog.episodes, today, catalog.captures, about | {"plays": "published"})
    if key := _stored_key(store, version, then):
        captures = pl.DataFrame({"capture_id": [then["capture_id"]], "key": [key]})
        # A dataset's `fps` thins its files, and the viewer plays every step.
        conversion, piece, _ = find_piece(store, key, then)
        steps, fps = piece.facts.steps, float(conversion.schema.rate)
        row = row.with_columns(steps=pl.lit(steps, pl.Int64), fps=pl.lit(fps), duration_s=pl.lit(steps / fps))
        return Shown(manifest, row, captures, about | {"plays": "published"})
    if len(today):
        return Shown(catalog.episodes, today, catalog.captures, about | {"plays": "today"})
    return Shown(manifest, row, catalog.captures, about | {"plays": None})


def _changes(version: Version, then: dict[str, Any], today: dict[str, Any]) -> list[str]:
    """The steps that a dataset's `fps` left out are no change."""
    stride = max(1, round(today["fps"] / then["fps"])) if version.settings["settings"].get("fps") else 1
    return episode_changes(then, today | {"steps": -(-today["steps"] // stride)})


def _stored_key(store: Store, version: Version, row: dict[str, Any]) -> str | None:
    """The key of the conversion that the row came from, unless `gc` has freed it. Release 0.1.0 recorded no recipes."""
    for key in (conversion_key(row["capture_sha256"], digest) for digest in version.settings.get("recipes", ())):
        result = store.derived.get(stored_episodes.KIND, key)
        if result and row["episode_key"] in (piece.key for piece in Conversion.of(result.data, key).pieces):
            return key
    return None
