"""Reads some arrays of an uncompressed .npz file. numpy takes five times as long for small ones."""

import io
import os
import struct
import zlib
from collections import defaultdict
from functools import lru_cache
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np

from bagmill.model.episode import Array

_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field that follow it
_NPY_START = struct.Struct("<8xH")  # in version 1, ends with the length of the rest of the header


def read_arrays(path: str, prefix: str) -> dict[str, Array]:
    """The arrays whose names have this prefix, by the rest of their names."""
    with open(path, "rb") as file:  # noqa: PTH123
        stat = os.fstat(file.fileno())
        members = _members(path, (stat.st_ino, stat.st_mtime_ns, stat.st_size)).get(prefix.partition("/")[0], {})
        return {name[len(prefix) :]: _read(file, member) for name, member in members.items() if name.startswith(prefix)}


@lru_cache(maxsize=2)
def _members(path: str, _identity: object) -> dict[str, dict[str, ZipInfo]]:
    """By the first part of the name. Kept, since listing them for each piece would take quadratic time."""
    members = defaultdict[str, dict[str, ZipInfo]](dict)
    with ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            members[name.partition("/")[0]][name] = member
    return members


def _read(file: BinaryIO, member: ZipInfo) -> Array:
    file.seek(member.header_offset)
    file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size).ljust(_ZIP_HEADER.size))), os.SEEK_CUR)
    content = bytearray(min(member.file_size, os.fstat(file.fileno()).st_size))
    file.readinto(content)  # type: ignore[attr-defined]
    if zlib.crc32(content) != member.CRC:
        raise BadZipFile(f"Bad CRC-32 for file {member.filename!r}")
    if not content.startswith(np.lib.format.magic(1, 0)):
        return np.lib.format.read_array(io.BytesIO(content))
    start = _NPY_START.size + _NPY_START.unpack_from(content)[0]
    shape, is_fortran, dtype = _parsed(bytes(content[np.lib.format.MAGIC_LEN : start]))
    return np.frombuffer(content, dtype, offset=start).reshape(shape, order="F" if is_fortran else "C")


@lru_cache(maxsize=4096)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, Any]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(header))
