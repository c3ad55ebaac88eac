"""One camera of an episode, at any step, straight from the archive."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.picture import BadPictureError, Picture
from bagmill.model.episode import Array, CameraSpec, Times


class Frames:
    """Indexed by step like an array, and decoded only then: uint8 RGB, or for depth uint16 millimetres."""

    def __init__(self, camera: CameraSpec, frames: Times, open: Callable[[Iterable[int]], Iterator[Picture]]) -> None:
        self.camera, self._frames, self._open = camera, frames, open
        self._wanted: list[int] = []
        self._pictures: Iterator[Picture] | None = None
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<Frames of {self.camera.signal}: {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), self.camera.height, self.camera.width, *(() if self.camera.is_depth else (3,))

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[Array]:
        return (self[step] for step in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, steps: int | slice | list[int] | Array) -> Array:
        frames = self._frames[steps]
        pixels = np.empty((*frames.shape, *self.shape[1:]), np.uint16 if self.camera.is_depth else np.uint8)
        for place, frame in np.ndenumerate(frames):
            pixels[place] = self._read(int(frame), self._pixels)
        return pixels

    def jpeg(self, step: int) -> bytes:
        """The camera's own file, where it made one of this size."""
        return bytes(self._read(int(self._frames[step]), lambda picture: picture.jpeg(self._size)))

    @property
    def _size(self) -> tuple[int, int]:
        return self.camera.width, self.camera.height

    def _pixels(self, picture: Picture) -> Array:
        return picture.depth_mm(self._size) if self.camera.is_depth else picture.rgb(self._size)

    def _read(self, frame: int, use: Callable[[Picture], Any]) -> Any:
        # The capture stays open between frames, so that video decodes on from the last one.
        with self._lock:
            if self._pictures is None:
                self._pictures = self._open(iter(self._wanted.pop, None))
            self._wanted[:] = [frame]
            try:
                pictures, self._pictures = self._pictures, None  # one that raises has ended
                found = use(next(pictures))
            except BadPictureError as error:
                raise CaptureError(f"A picture of {self.camera.signal} cannot be decoded: {error}.") from error
            # Closed after the last step, so that a caller who keeps many episodes does not keep their files open.
            self._pictures = None if frame == self._frames[-1] else pictures
            return found
