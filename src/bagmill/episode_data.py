"""One episode's arrays and frames, as `mill.episode` and plug-ins see them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from bagmill.errors import NotFoundError, did_you_mean, listed
from bagmill.media.frames import Frames
from bagmill.media.picture import Picture
from bagmill.model.annotations import completed
from bagmill.model.episode import Array, Episode, EpisodeSchema, Times


class EpisodeData:
    """`state`, `action` and `time_ns` have a row a step, and `frames(CAMERA)` a picture a step."""

    def __init__(
        self,
        row: Mapping[str, Any],
        schema: EpisodeSchema,
        load: Callable[[], Episode],
        pictures: Callable[[str, Iterable[int]], Iterator[Picture]],
    ) -> None:
        """`pictures` takes a camera's signal and the numbers of frames. Nothing is read until it is used."""
        self.row, self.schema, self._load, self._pictures = row, schema, load, pictures

    def __repr__(self) -> str:
        name = self.row.get("episode_id") or self.row["capture_name"]
        return f"<Episode {name}: {len(self)} steps of {listed(self.schema.signals, 20)}>"

    def __len__(self) -> int:
        return int(self.row["steps"])

    @property
    def time_ns(self) -> Times:
        return self._episode.time_ns

    @property
    def values(self) -> dict[str, Array]:
        """Each signal's values, by a name such as `state.arm` or `observations.qvel`."""
        return self._episode.values

    @property
    def stamps(self) -> dict[str, Times]:
        """By signal, the original stamp of the sample that each step used."""
        return self._episode.stamps

    @cached_property
    def annotations(self) -> dict[str, Array]:
        """By name, a value a step: text ("" for none), a boolean, or a float (NaN for none)."""
        instruction = self.row.get("instruction") or self.row.get("task") or ""
        return completed(self._episode.annotations, self.schema.annotations, len(self), instruction)

    @property
    def state(self) -> Array:
        return self._joined("state")

    @property
    def action(self) -> Array:
        return self._joined("action")

    @property
    def names(self) -> dict[str, list[str]]:
        """The names of the columns of `state`, of `action`, and of each of `values`."""
        by_signal = {feature.signal: list(feature.names) for feature in self.schema.features}
        return {group: self.schema.names(group) for group in ("state", "action")} | by_signal

    def frames(self, camera: str) -> Frames:
        """A camera's pictures. Give its name, or `depth.NAME` where a colour camera has that name too."""
        named = [frames for frames in self._frames.values() if camera in (frames.camera.signal, frames.camera.name)]
        if not named:
            hint = did_you_mean(camera, [spec.name for spec in self.schema.cameras])
            raise NotFoundError(f"The episode has no camera {camera!r}.{hint} It has: {listed(self._frames)}.")
        return min(named, key=lambda frames: frames.camera.is_depth)

    def _joined(self, group: str) -> Array:
        parts = [self.values[part.signal] for part in self.schema.group(group) if part.signal in self.values]
        return np.hstack(parts) if parts else np.empty((len(self), len(self.schema.names(group))), np.float32)

    @cached_property
    def _episode(self) -> Episode:
        return self._load()

    @cached_property
    def _frames(self) -> dict[str, Frames]:
        return {
            camera.signal: Frames(camera, self._episode.frames[camera.signal], partial(self._pictures, camera.signal))
            for camera in self.schema.cameras
        }
