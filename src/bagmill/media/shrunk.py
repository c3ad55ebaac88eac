"""Keeps a clip's shrunk pictures until the run ends, so that no format decodes the large ones again."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from bagmill.heartbeat import beat
from bagmill.media.geometry import Size
from bagmill.media.picture import Picture
from bagmill.model.episode import Array, CameraSpec


class Rendition(NamedTuple):
    """A clip as a dataset shows it."""

    size: Size
    stride: int  # it has every n-th step


def folder_of_shrunk(scratch: Path, frames_key: str) -> Path:
    """It has a file of bare pixels for each segment of the clip, and appears only when it has all."""
    return scratch / f"shrunk-{frames_key}"


def write_shrunk(file: IO[bytes], rendition: Rendition, pictures: Sequence[tuple[int, Picture]]) -> None:
    """Takes each picture with its step."""
    last = None
    for picture in (picture for step, picture in pictures if step % rendition.stride == 0):
        if picture is not last:
            last, pixels = picture, picture.pixels(rendition.size)
        file.write(pixels.data)


def shrunk_pictures(folder: Path, camera: CameraSpec) -> Iterator[Picture]:
    """`camera` has the rendition's size. A picture that repeats the one before comes as the same object."""
    size, last = (camera.width, camera.height), b""
    form = np.dtype((np.uint16, size[::-1]) if camera.is_depth else (np.uint8, (*size[::-1], 3)))
    for path in sorted(folder.iterdir(), key=lambda path: int(path.name)):
        with path.open("rb") as file:
            while content := file.read(form.itemsize):
                if content != last:
                    pixels: Array = np.frombuffer(last := content, form)[0]
                    picture = Picture("shrunk", size, pixels.view, "depth" if camera.is_depth else "colour")
                beat()
                yield picture
