"""One episode's arrays and frames, whichever formats were exported. Takes no lock, and reads only its own records."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from bagmill.catalog.query import collect, plain_rows
from bagmill.commands.episode.capture_files import PieceFinder
from bagmill.commands.episode.frames import Frames
from bagmill.convert.recipes import Conversion, PieceEntry
from bagmill.convert.stored_episodes import KIND, StoredPiece
from bagmill.errors import BagmillError, StoreError, did_you_mean, listed
from bagmill.media.strips import STRIP_FILE
from bagmill.model.episode import Array, Episode, EpisodeSchema, Times
from bagmill.project.load import Project
from bagmill.store.keys import key_of
from bagmill.store.store import Store


class NotFoundError(BagmillError):
    """What was asked for by name or ID does not exist."""


class OpenedEpisode:
    """`state`, `action` and `time_ns` have a row a step, and `frames(CAMERA)` a picture a step."""

    def __init__(
        self, project: Project, store: Store, episodes: pl.LazyFrame, captures: pl.LazyFrame, episode_id: str
    ) -> None:
        rows = plain_rows(collect(episodes.filter(pl.col("episode_id") == episode_id), None))
        if not rows:
            raise NotFoundError(f"No episode has the ID {episode_id!r}. `bagmill episodes` lists them.")
        self.row: dict[str, Any] = rows[0]
        self._project, self._store = project, store
        keys = collect(captures.filter(pl.col("capture_id") == self.row["capture_id"]).select("key"), None)["key"]
        self._key = next(iter(keys), None) or "none"
        self.schema, self._piece = self._stored()

    def _stored(self) -> tuple[EpisodeSchema, PieceEntry]:
        if result := self._store.derived.get(KIND, self._key):
            conversion = Conversion.of(result.data)
            for piece in conversion.pieces:
                if key_of(self._key, piece.number) == self.row["episode_key"]:
                    return conversion.schema, piece
        raise StoreError(f"The arrays of {self.row['episode_id']} are not in the store. `bagmill run` makes them.")

    def __repr__(self) -> str:
        return f"<Episode {self.row['episode_id']}: {len(self)} steps of {listed(self.schema.signals, 20)}>"

    def __len__(self) -> int:
        return int(self.row["steps"])

    @property
    def time_ns(self) -> Times:
        return self._episode.time_ns

    @property
    def values(self) -> dict[str, Array]:
        """By signal, such as `state.arm` or `observations.qvel`."""
        return self._episode.values

    @property
    def stamps(self) -> dict[str, Times]:
        """By signal, the original stamp of the sample that each step used."""
        return self._episode.stamps

    @property
    def state(self) -> Array:
        return self._joined("state")

    @property
    def action(self) -> Array:
        return self._joined("action")

    @property
    def names(self) -> dict[str, list[str]]:
        """The columns of `state`, of `action`, and of each of `values`."""
        own = {feature.signal: list(feature.names) for feature in self.schema.features}
        return {group: self.schema.names(group) for group in ("state", "action")} | own

    def frames(self, camera: str) -> Frames:
        """By its name, or as `depth.NAME` where a colour camera has that name too."""
        found = [frames for frames in self._frames.values() if camera in (frames.camera.signal, frames.camera.name)]
        if not found:
            hint = did_you_mean(camera, [spec.name for spec in self.schema.cameras])
            raise NotFoundError(f"The episode has no camera {camera!r}.{hint} It has: {listed(self._frames)}.")
        return min(found, key=lambda frames: frames.camera.is_depth)

    def strip(self) -> Path | None:
        """Small frames of its first camera. A rejected episode has none."""
        clips = [self._piece.clips[camera.signal] for camera in self.schema.cameras if not camera.is_depth]
        path = Path(self._store.derived.folder("statistics", clips[0].statistics), STRIP_FILE) if clips else None
        return path if path and path.exists() else None

    def _joined(self, group: str) -> Array:
        parts = [self.values[feature.signal] for feature in self.schema.group(group) if feature.signal in self.values]
        return np.hstack(parts) if parts else np.empty((len(self), len(self.schema.names(group))), np.float32)

    @cached_property
    def _episode(self) -> Episode:
        return StoredPiece(self._store.derived.folder(KIND, self._key), self._piece.number).episode()

    @cached_property
    def _frames(self) -> dict[str, Frames]:
        piece = PieceFinder(self._project, self._store, self.row["capture_id"], self._key, self._piece.number)
        return {
            camera.signal: Frames(camera, self._episode.frames[camera.signal], piece) for camera in self.schema.cameras
        }
