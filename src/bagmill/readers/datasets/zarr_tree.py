"""A Zarr group, as a folder or a ZIP file, as a tree of arrays."""

import json
import math
import posixpath
import re
import zipfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.core.buffer import cpu
from zarr.storage import MemoryStore

from bagmill.errors import CaptureError
from bagmill.media.picture import BadPictureError
from bagmill.readers.datasets.attributes import parsed
from bagmill.readers.datasets.contents import MAX_ARRAY_BYTES, Array, PictureColumn, check_array, raw_form, translated
from bagmill.readers.datasets.episode_ref import ZARR_METADATA, ZARR_ROOTS
from bagmill.readers.datasets.trees import joined
from bagmill.readers.files import AnyFile, AnyFolder, file_state

# A store names its own codecs, and one of numcodecs' is pickle.
_CODECS = re.compile(
    r"(numcodecs\.)?(blosc|zstd|lz4|gzip|zlib|bz2|lzma|delta|shuffle|fixedscaleoffset|quantize|bitround|packbits|astype"
    r"|crc32c?|adler32|fletcher32|vlen-utf8|bytes|transpose|sharding_indexed)|imagecodecs_(jpegxl|jpeg2k|jpeg|png|webp)"
)
_SMALLEST_FLOAT_PICTURE = 16


class _Store(dict[str, Any]):
    """The files of a store, which zarr's MemoryStore asks for by key. Each is read only then."""

    def __init__(self, folder: AnyFolder, files: list[str], stack: ExitStack) -> None:
        self._folder, self._zip = folder, None
        if posixpath.basename(files[0]) in ZARR_ROOTS:
            self.root, self.names = files[0][: files[0].rfind("/") + 1], sorted(files)
        else:
            self._zip, self.root, self.names = _opened_zip(folder / files[0], stack)

    def under(self, prefix: str) -> list[str]:
        start = self.root + prefix
        names = self.names[bisect_left(self.names, start) : bisect_left(self.names, start + "\U0010ffff")]
        return [name[len(start) :] for name in names]

    def __contains__(self, key: object) -> bool:
        place = bisect_left(self.names, name := f"{self.root}{key}")
        return self.names[place : place + 1] == [name]

    def content(self, key: str) -> bytes:
        if key not in self:
            raise KeyError(key)
        name = self.root + key
        size = self._zip.getinfo(name).file_size if self._zip else file_state(self._folder / name).size
        if size > MAX_ARRAY_BYTES:
            raise CaptureError(
                f"its {key!r:.100} is over the limit of {MAX_ARRAY_BYTES >> 30} GiB. Use smaller chunks."
            )
        with self._zip.open(name) if self._zip else (self._folder / name).open("rb") as file:
            return file.read()

    def __getitem__(self, key: str) -> Any:
        return cpu.Buffer.from_bytes(self.content(key))


def _opened_zip(path: AnyFile, stack: ExitStack) -> tuple[zipfile.ZipFile, str, list[str]]:
    if isinstance(path, Path):
        if not (kept := _zip_slot(*file_state(path)[:3])):
            kept.append(_indexed(zipfile.ZipFile(path)))
        return kept[0]
    return _indexed(zipfile.ZipFile(stack.enter_context(path.open("rb"))))


@lru_cache(maxsize=2)
def _zip_slot(*_state: object) -> list[tuple[zipfile.ZipFile, str, list[str]]]:
    """A ZIP file with a member for each picture stays open, since opening it takes longer than reading an episode."""
    return []


def _indexed(file: zipfile.ZipFile) -> tuple[zipfile.ZipFile, str, list[str]]:
    """The file, the folder in it that is the group, and its members."""
    marks = [name for name in file.namelist() if posixpath.basename(name) in ZARR_ROOTS]
    if not marks:
        raise CaptureError("it holds no .zgroup or zarr.json, which a Zarr group has. Zip the whole group.")
    mark = min(marks, key=lambda name: name.count("/"))
    return file, mark[: mark.rfind("/") + 1], sorted({name for name in file.namelist() if not name.endswith("/")})


class ZarrTree:
    def __init__(self, folder: AnyFolder, files: list[str], stack: ExitStack) -> None:
        self._first, self._store = files[0], _Store(folder, files, stack)
        self._nodes, self._chunks = dict[str, Any](), dict[str, dict[int, list[str]]]()

    @cached_property
    def _metadata_files(self) -> list[str]:
        return [key for key in self._store.under("") if key.endswith(ZARR_METADATA)]

    @cached_property
    def _paths(self) -> list[str]:
        return sorted({posixpath.dirname(key) for key in self._metadata_files})

    def node(self, path: str) -> Any:
        if (path := path.strip("/")) not in self._nodes:
            self._nodes[path] = self._opened(path)
        return self._nodes[path]

    def _opened(self, path: str) -> Any:
        keys = {name: key for name in ZARR_METADATA if (key := joined(path, name)) in self._store}
        documents = {name: parsed(json.loads(self._store.content(key))) for name, key in keys.items()}
        metadata = documents.get("zarr.json") or documents.get(".zarray", {})
        if "shape" not in metadata:
            return parsed(metadata.get("attributes") or documents.get(".zattrs")) if documents else None
        codecs = list(_codecs([metadata.get(key) for key in ("compressor", "filters", "codecs")]))
        if unknown := next((codec for codec in codecs if not _CODECS.fullmatch(codec)), None):
            # It keeps its place among the arrays, and fails only an episode whose profile reads it.
            return np.broadcast_to(np.zeros((), [(f"{unknown:.40} data", "u1")]), metadata["shape"][:1])
        if any(codec.startswith("imagecodecs") for codec in codecs):
            from imagecodecs.numcodecs import register_codecs

            register_codecs(verbose=False)
        store = MemoryStore(self._store, read_only=True)
        array = zarr.open_array(store, path=path, mode="r", zarr_format=3 if "zarr.json" in documents else 2)
        check_array(path, (1, *array.chunks), array.dtype.itemsize)
        return array

    def children(self, path: str) -> list[str]:
        return [posixpath.basename(child) for child in self._paths if child and posixpath.dirname(child) == path]

    def arrays(self, path: str) -> Iterator[tuple[str, Any]]:
        start = f"{path}/".lstrip("/")
        nodes = ((child[len(start) :], self.node(child)) for child in self._paths if child.startswith(start))
        return ((name, node) for name, node in nodes if hasattr(node, "shape"))

    def files(self, path: str, rows: range | None) -> list[str]:
        if posixpath.basename(self._first) not in ZARR_ROOTS:
            return [self._first]
        keys = list(self._metadata_files)
        for array in (array for _, array in self.arrays(path) if isinstance(array, zarr.Array)):
            chunks = self._chunks_of(array)
            numbers = _chunk_numbers(array, rows) if rows and array.shape else chunks
            keys += (key for number in numbers for key in chunks.get(number, ()))
        return list(dict.fromkeys([self._first, *(self._store.root + key for key in keys)]))

    def _chunks_of(self, array: Any) -> dict[int, list[str]]:
        """The keys of an array's chunks, by their place along its rows."""
        if array.path not in self._chunks:
            chunks = self._chunks[array.path] = defaultdict(list)
            for key in self._store.under(f"{array.path}/"):
                if match := re.fullmatch(r"(?:c[./])?(\d+)([./]\d+)*|c", key):
                    chunks[int(match[1] or 0)].append(f"{array.path}/{key}")
        return self._chunks[array.path]

    def lacks(self, array: Any, rows: range) -> str | None:
        """Zarr reads a missing chunk as zeros. Only a single number, such as a reward, is zero for so long."""
        if not isinstance(array, zarr.Array) or math.prod(array.shape[1:]) <= 1:
            return None
        chunks = self._chunks_of(array)
        if lost := [number for number in _chunk_numbers(array, rows) if number not in chunks]:
            return f"lacks its chunk {lost[0]}, which Zarr would read as zeros. Copy the set whole."
        return None

    def pictures(self, name: str, array: Any, rows: range) -> PictureColumn | None:
        shape, is_float = array.shape[1:], array.dtype.kind == "f"
        is_colour = len(shape) == 3 and shape[2] == 3 and (not is_float or min(shape[:2]) >= _SMALLEST_FLOAT_PICTURE)
        if not (form := raw_form(name, shape, np.dtype("u1") if is_float and is_colour else array.dtype)):
            return None
        length = array.chunks[0]

        @lru_cache(maxsize=1)
        def chunk(number: int) -> Any:
            check_array(name, (length, *shape), array.dtype.itemsize)
            return array[number * length : (number + 1) * length]

        def pixels(index: int) -> Array:
            number, row = divmod(rows[index], length)
            return _as_bytes(chunk(number)[row]) if is_float and is_colour else np.asarray(chunk(number)[row])

        if length > 1 or array.shards or not is_colour:
            return PictureColumn(len(rows), form, lambda index: pixels(index).tobytes())

        # With a chunk for each picture, as in UMI, the stored bytes identify it, so it is decoded only when used.
        def stored(index: int) -> bytes:
            return b"".join(map(self._store.content, self._chunks_of(array)[rows[index]]))

        # zarr's own way to a chunk takes as long again as decoding a picture.
        is_plain = array.metadata.zarr_format == 2 and array.chunks[1:] == shape and array.order == "C"
        codec = next(iter(array.compressors), None) if is_plain and not (array.filters or is_float) else None

        def decoded(index: int) -> Array:
            try:
                with translated(f"picture {index} of {name}"):
                    if codec is None:
                        return pixels(index)
                    return np.frombuffer(codec.decode(stored(index)), np.uint8).reshape(shape)
            except CaptureError as error:
                raise BadPictureError(str(error)) from error

        return PictureColumn(len(rows), form, stored, decode_pixels=decoded)


def _chunk_numbers(array: Any, rows: range) -> range:
    length = (array.shards or array.chunks)[0]
    return range(rows.start // length, -(-rows.stop // length))


def _codecs(value: Any) -> Iterator[str]:
    """The names of all the codecs in an array's metadata, also of those within a shard."""
    if isinstance(value, dict):
        yield from (str(value[key]) for key in ("id", "name") if key in value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _codecs(item)


def _as_bytes(picture: Array) -> Array:
    """Floats run to 255, as in Push-T, unless they are all fractions of one."""
    picture = np.nan_to_num(picture)
    is_fraction = picture.max() <= 1 and (picture % 1).any()
    return np.asarray(np.rint(picture * 255 if is_fraction else picture).clip(0, 255), np.uint8)
