"""Pictures as HDF5 arrays with a chunk for each frame, so that frames can be copied without unpacking them."""

import zlib
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import h5py
import numpy as np
from isal import isal_zlib

from bagmill.heartbeat import beat
from bagmill.media.picture import Picture
from bagmill.model.episode import Array, CameraSpec

Compression = str | int  # gzip, lzf, none, or a level of gzip

_IN_FLIGHT = 3


def create_pictures(
    group: h5py.Group, path: str, camera: CameraSpec, count: int, compression: Compression, *, flat_depth: bool = False
) -> h5py.Dataset:
    channels = (3,) if not camera.is_depth else () if flat_depth else (1,)
    shape, dtype = (camera.height, camera.width, *channels), "<u2" if camera.is_depth else "u1"
    packing = {"gzip": 1, "none": None}.get(str(compression), compression)
    target = group.create_dataset(path, (count, *shape), dtype, chunks=(1, *shape), compression=packing)
    if camera.is_depth:
        target.attrs["unit"] = "mm"
    return target


def write_pictures(pictures: Iterable[Picture], camera: CameraSpec, target: h5py.Dataset) -> None:
    size, dtype, shape = (camera.width, camera.height), target.dtype, target.shape[1:]
    level = target.compression_opts if target.compression == "gzip" else None

    def packed(pixels: Array) -> bytes | Array:
        pixels = np.ascontiguousarray(pixels, dtype).reshape(shape)
        if level is None:
            return pixels
        # ISA-L is five times as quick as zlib's lightest level, for 5% more bytes.
        return isal_zlib.compress(pixels.data) if level == 1 else zlib.compress(pixels.data, level)

    def write(step: int, chunk: Future[bytes | Array]) -> None:
        if level is None:
            target[step] = chunk.result()
        else:
            target.id.write_direct_chunk(_corner(target, step), chunk.result())

    # Packing beside decoding lets one long episode use a second core.
    with ThreadPoolExecutor(1) as pool:
        last, waiting = None, deque[tuple[int, Future[bytes | Array]]]()
        for step, picture in enumerate(pictures):
            if picture is not last:
                last, chunk = (
                    picture,
                    pool.submit(packed, picture.depth_mm(size) if camera.is_depth else picture.rgb(size)),
                )
            waiting.append((step, chunk))
            if len(waiting) > _IN_FLIGHT:
                write(*waiting.popleft())
        while waiting:
            write(*waiting.popleft())


def compression_of(pictures: h5py.Dataset) -> Compression:
    return pictures.compression_opts or pictures.compression or "none"


def copy_pictures(origin: h5py.Dataset, target: h5py.Dataset, first: int = 0) -> None:
    for step in range(len(target)):
        # LZF leaves a chunk that it cannot shrink as it is, and the mask says so.
        mask, chunk = origin.id.read_direct_chunk(_corner(origin, first + step))
        target.id.write_direct_chunk(_corner(target, step), chunk, mask)
        beat()


def _corner(pictures: h5py.Dataset, step: int) -> tuple[int, ...]:
    return step, *[0] * (pictures.ndim - 1)
