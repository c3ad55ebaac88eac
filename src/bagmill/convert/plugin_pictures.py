"""Passes a camera's pictures through its picture plug-in, so that no recorded pixel gets past the plug-in."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bagmill.media.geometry import Size
from bagmill.media.picture import Picture
from bagmill.model.episode import Array, EpisodeSchema
from bagmill.plugins.plugin import Plugin, UserCode


class PictureChange(NamedTuple):
    plugin: UserCode
    size: Size  # of the camera, after the profile's crop, rotation and size

    def of(self, pictures: Iterable[Picture]) -> Iterator[Picture]:
        """New pictures, with none of the camera's own JPEG or video frame. A repeated picture stays one object."""
        last = None
        for picture in pictures:
            if picture is not last:
                last, changed = picture, Picture("rgb8", self.size, cache(partial(self._pixels, picture)))
            yield changed

    def _pixels(self, picture: Picture) -> Array:
        # Copied both ways, since a plug-in may write into its argument, or fill one buffer again for each picture.
        recorded = picture.rgb(self.size)
        changed = self.plugin(recorded.copy())
        if not isinstance(changed, np.ndarray):
            raise self.plugin.failure(f"returned {changed!r:.60}, but the picture is expected, as a numpy array")
        if (changed.shape, changed.dtype) != (recorded.shape, recorded.dtype):
            raise self.plugin.failure(
                f"returned {changed.dtype} of the shape {changed.shape}, but uint8 of the shape {recorded.shape} is "
                "expected, as it was given"
            )
        return np.array(changed, order="C")


def picture_changes(schema: EpisodeSchema, plugins: Mapping[str, Plugin]) -> dict[str, PictureChange]:
    """By signal, for the cameras that have a plug-in. `plugins` are a profile's, by signal."""
    return {
        camera.signal: PictureChange(plugins[camera.signal], (camera.width, camera.height))
        for camera in schema.cameras
        if camera.signal in plugins
    }
