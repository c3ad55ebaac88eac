"""Depth as 16-bit PNG files in the table of steps, which unlike LeRobot's depth video is exact for all of uint16."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.formats.lerobot import names
from bagmill.formats.pictures import picture_files
from bagmill.formats.selection import Member
from bagmill.heartbeat import beat
from bagmill.model.episode import CameraSpec

IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])

_GROUP_BYTES = 64 << 20  # of pixels in a row group, which is held in memory


def depth_feature(camera: CameraSpec) -> dict[str, Any]:
    return {
        "dtype": "image",
        "shape": [camera.height, camera.width, 1],
        "names": ["height", "width", "channels"],
        "info": {"is_depth_map": True, "depth_unit": "mm"},
    }


def with_depth(table: pa.Table, member: Member, cameras: list[CameraSpec], earlier: str | None) -> Iterator[pa.Table]:
    """An episode's steps with its depth columns, a row group at a time. The file `earlier` has the same pictures."""
    files = {
        names.camera_key(camera): _stored(earlier, names.camera_key(camera))
        if earlier
        else picture_files(member.pictures(camera), camera)
        for camera in cameras
    }
    rows = max(1, _GROUP_BYTES // sum(2 * camera.width * camera.height for camera in cameras))
    for start in range(0, len(table), rows):
        part = table.slice(start, rows)
        for key, pngs in files.items():
            part = part.append_column(key, pa.array([{"bytes": next(pngs)} for _ in range(len(part))], IMAGE))
        beat()
        yield part


def _stored(path: str, key: str) -> Iterator[bytes]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield from (row["bytes"] for row in file.read_row_group(group, [key], use_threads=False)[key].to_pylist())
