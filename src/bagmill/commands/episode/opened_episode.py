"""One episode's arrays and frames, whichever formats were exported. Takes no lock, and reads only its own records."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from bagmill.catalog.query import collect, plain_rows
from bagmill.commands.episode.capture_files import PieceFinder
from bagmill.commands.episode.stored_piece import find_piece
from bagmill.convert.piece_spans import annotations_in
from bagmill.convert.plugin_pictures import picture_changes
from bagmill.episode_data import EpisodeData
from bagmill.errors import NotFoundError
from bagmill.media.strips import STRIP_FILE
from bagmill.model.episode import Array
from bagmill.model.spans import annotated_schema
from bagmill.project.load import Project
from bagmill.store.store import Store


class OpenedEpisode(EpisodeData):
    """An episode of the catalog, whose `row` is its row there."""

    row: dict[str, Any]

    def __init__(
        self, project: Project, store: Store, episodes: pl.LazyFrame, captures: pl.LazyFrame, episode_id: str
    ) -> None:
        rows = plain_rows(collect(episodes.filter(pl.col("episode_id") == episode_id), None))
        if not rows:
            raise NotFoundError(f"No episode has the ID {episode_id!r}. `bagmill episodes` lists them.")
        self.row, self._store = rows[0], store
        keys = collect(captures.filter(pl.col("capture_id") == self.row["capture_id"]).select("key"), None)["key"]
        conversion, self._piece, stored = find_piece(store, next(iter(keys), None), self.row)
        self._unlabelled = stored if conversion.schema.annotations else None
        annotations = annotations_in(self.row.get("span_labels") or ())
        schema = annotated_schema(conversion.schema, annotations)
        # The profile's plug-ins as they are today, so that a new one hides its pixels even before a run.
        profile = project.settings.profiles.get(self.row["profile"])
        self._changes = picture_changes(schema, project.plugins_of(profile) if profile else {})
        stored = replace(stored, changes=self._changes, annotations=annotations)
        finder = PieceFinder(project, store, self.row["capture_id"], stored)
        super().__init__(self.row, schema, stored.episode, lambda signal, frames: finder().frames(signal, frames))

    @cached_property
    def recorded(self) -> dict[str, Array]:
        """The recording's own annotations, without any span label over them."""
        return self._unlabelled.episode().annotations if self._unlabelled else {}

    def strip(self) -> Path | None:
        """Small frames of the first camera. A rejected episode has none, nor one that a plug-in is yet to change."""
        signal = next((camera.signal for camera in self.schema.cameras if not camera.is_depth), None)
        change = self._changes.get(signal or "")
        if not signal or (change and change.plugin.lineage not in self.row["converter_version"]):
            return None
        path = Path(self._store.derived.folder("statistics", self._piece.clips[signal].statistics), STRIP_FILE)
        return path if path.exists() else None
