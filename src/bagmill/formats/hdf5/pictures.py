"""Pictures as arrays with a gzip chunk for each frame, which are copied without being unpacked."""

import zlib
from collections.abc import Iterable

import h5py

from bagmill.episode import View
from bagmill.media.picture import Picture

GZIP_LEVEL = 1


def create_pictures(group: h5py.Group, path: str, view: View, count: int, *, flat_depth: bool = False) -> h5py.Dataset:
    channels = (3,) if not view.is_depth else () if flat_depth else (1,)
    shape, dtype = (view.height, view.width, *channels), "<u2" if view.is_depth else "u1"
    target = group.create_dataset(path, (count, *shape), dtype, chunks=(1, *shape), compression=GZIP_LEVEL)
    if view.is_depth:
        target.attrs["unit"] = "mm"
    return target


def write_pictures(pictures: Iterable[Picture], view: View, target: h5py.Dataset) -> None:
    last, chunk, size = None, b"", (view.width, view.height)
    for step, picture in enumerate(pictures):
        if picture is not last:
            pixels = picture.depth_mm(size) if view.is_depth else picture.rgb(size)
            last, chunk = picture, zlib.compress(pixels.astype(target.dtype, copy=False).data, GZIP_LEVEL)
        target.id.write_direct_chunk(_corner(target, step), chunk)


def copy_pictures(source: h5py.Dataset, target: h5py.Dataset, first: int = 0) -> None:
    for step in range(len(target)):
        target.id.write_direct_chunk(
            _corner(target, step), source.id.read_direct_chunk(_corner(source, first + step))[1]
        )


def _corner(pictures: h5py.Dataset, step: int) -> tuple[int, ...]:
    return step, *[0] * (pictures.ndim - 1)
