"""HDF5 in the ALOHA layout, with raw pictures."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import h5py
import imagecodecs
import numpy as np

from bagmill.formats.hdf5 import names
from bagmill.model.episode import Array, CameraSpec
from bagmill.training.layouts.contract import Description, EpisodeEntry, check_identity, other_layout
from bagmill.training.layouts.open_files import OpenFiles


class Hdf5Reader:
    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        self._files = OpenFiles(_open, most=64)
        others = [path.name for path in (*folder.glob("*.h5"), *folder.glob("*.hdf5"))]
        if others and not any(name.startswith("episode_") for name in others):
            raise other_layout(folder, f"{others[0]}, in the robomimic or ManiSkill layout", "hdf5")
        keys = {column: names.aloha_path(column) for column in description.possible_columns}
        with self._files.using(self._path(description.episodes[0])) as file:
            if file.attrs.get(names.IS_COMPRESSED):
                raise other_layout(folder, "HDF5 with `images: jpeg`", "hdf5")
            self.columns = {column: key for column, key in keys.items() if key in file}
            self.columns |= {column: names.ANNOTATIONS + part.name for column, part in description.annotations.items()}
            self.cameras = [
                CameraSpec(name, pictures.shape[2], pictures.shape[1], is_depth)
                for is_depth, group in ((False, names.IMAGES), (True, names.DEPTH))
                for name, pictures in file.get(group, {}).items()
            ]

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        for episode in episodes:
            with self._files.using(path := self._path(episode)) as file:
                check_identity(path, file.attrs["episode_id"], episode)
                arrays = {column: _values(file[self.columns[column]]) for column in columns}
            yield arrays

    def picture(self, episode: EpisodeEntry, camera: CameraSpec, step: int) -> Array:
        with self._files.using(self._path(episode)) as file:
            return _frame(file[names.aloha_camera_path(camera)], step)

    def _path(self, episode: EpisodeEntry) -> Path:
        return self.folder / names.EPISODE_FILE.format(episode.number)


def _frame(pictures: h5py.Dataset, step: int) -> Array:
    """libdeflate unpacks a frame in under half of zlib's time, and unlike h5py it lets other threads run."""
    shape, has_one_filter = pictures.shape[1:], pictures.id.get_create_plist().get_nfilters() == 1
    if has_one_filter and pictures.compression == "gzip" and pictures.chunks == (1, *shape):
        # Whatever is wrong with the chunk, h5py then says so in its own words.
        with suppress(RuntimeError, ValueError):
            is_plain, chunk = pictures.id.read_direct_chunk((step, *[0] * len(shape)))
            if not is_plain:
                content = imagecodecs.deflate_decode(chunk, out=bytearray(math.prod(shape) * pictures.dtype.itemsize))
                return np.frombuffer(content, pictures.dtype).reshape(shape)
    pixels: Array = pictures[step]
    return pixels


def _values(dataset: h5py.Dataset) -> Array:
    values: Array = (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[:]
    return values


def _open(path: Path) -> h5py.File:
    # A chunk is one frame, so a cache of chunks would only hold pictures. Locks fail on read-only and network disks.
    return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
