"""Depth as lerobot stores it: TIFF files in the recorded unit, or 12-bit codes in a video."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.readers.datasets.contents import Array, PictureColumn, file_form

_LAST_CODE = 4095
_QUANTIZER = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}  # lerobot's defaults, in metres


def is_depth(feature: dict[str, Any]) -> bool:
    return bool(_info(feature).get("is_depth_map") or _info(feature).get("video.is_depth_map"))


def depth_settings(feature: dict[str, Any]) -> dict[str, Any] | None:
    """How a feature's pictures give distances. None for colour, and for depth video that is not in lerobot's codes."""
    info = _info(feature)
    if not is_depth(feature):
        return None
    if feature.get("dtype") != "video":
        return {"unit": info.get("depth_unit")}
    if not str(info.get("video.pix_fmt")).endswith("12le"):
        return None
    return {
        name: usual if (given := info.get(f"video.{name}")) is None else given for name, usual in _QUANTIZER.items()
    }


def as_depth(column: PictureColumn, settings: dict[str, Any]) -> PictureColumn:
    if not column.decode_frame:
        in_mm = _floats_in_mm if settings["unit"] == "mm" else None
        return replace(column, form=file_form("depth"), distances=in_mm)
    try:
        metres = _metres_by_code(**settings)
    except (ValueError, TypeError):
        return column.refused(f"is depth video whose range {settings} gives no distances. Correct meta/info.json.")
    return replace(column, form=column.form | settings, distances=partial(_of_frame, metres))


def _info(feature: dict[str, Any]) -> dict[str, Any]:
    return {**(feature.get("video_info") or {}), **(feature.get("info") or {})}


def _floats_in_mm(pixels: Array) -> Array:
    return pixels / 1000 if pixels.dtype.kind == "f" else pixels


def _metres_by_code(*, depth_min: float, depth_max: float, shift: float, use_log: bool) -> Array:
    if not -math.inf < depth_min < depth_max < math.inf or (use_log and not depth_min + shift > 0):
        raise ValueError
    spaced, offset = (np.geomspace, shift) if use_log else (np.linspace, 0)
    metres: Array = spaced(depth_min + offset, depth_max + offset, _LAST_CODE + 1) - offset
    metres[0] = 0  # lerobot clips a missing reading to the first code
    return metres


def _of_frame(metres: Array, frame: Any) -> Array:
    if not frame.format.name.endswith("12le"):
        raise CaptureError(
            f"its depth video is {frame.format.name}, but meta/info.json says that it has 12 bits. Copy the set again."
        )
    plane = frame.planes[0]  # read as it is, since converting a frame would rescale the codes
    codes = np.frombuffer(plane, "<u2").reshape(-1, plane.line_size // 2)[: frame.height, : frame.width]
    return metres.take(codes, mode="clip")
