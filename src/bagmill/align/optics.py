"""Each camera's intrinsics and pose, for the pictures as they are exported."""

import re
from typing import Any

import numpy as np

from bagmill.errors import CaptureError
from bagmill.model.episode import Array
from bagmill.model.poses import compose, pose, rotation
from bagmill.project.calibration import Corrections
from bagmill.project.camera_calibration import CameraCalibration, Intrinsics
from bagmill.project.mappings import CameraMapping
from bagmill.project.profile import Profile
from bagmill.readers.reading import Optics, Reading
from bagmill.readers.transforms import StaticTransforms

_TANGENTIAL = ("plumb_bob", "rational_polynomial")
_SAME_SHAPE = 0.01
_RECTIFIED = re.compile(r"(?<![a-z])rect(ified)?(?![a-z])", re.IGNORECASE)


def describe_calibration(reading: Reading, profile: Profile, corrections: Corrections) -> dict[str, Any]:
    """The catalog's column `calibration`, without the sections that are empty."""
    cameras = {
        name.removeprefix("cameras."): described
        for name, mapping in profile.mappings()
        if isinstance(mapping, CameraMapping)
        and (
            described := _describe_camera(name, mapping, reading.optics[name], corrections.camera(name), reading.static)
        )
    }
    sections = {"cameras": cameras, "joint_offsets": corrections.joint_offsets, "tool": corrections.tool}
    return {name: section for name, section in sections.items() if section}


def _describe_camera(
    name: str, mapping: CameraMapping, optics: Optics, given: CameraCalibration, static: StaticTransforms
) -> dict[str, Any]:
    """A calibration file's values come before those that the capture holds."""
    described: dict[str, Any] = {}
    if intrinsics := given.intrinsics or optics.intrinsics:
        width, height = optics.recorded_size
        if abs(intrinsics.width * height / (intrinsics.height * width) - 1) < _SAME_SHAPE:
            described["intrinsics"] = _exported(intrinsics, optics, rectified=bool(_RECTIFIED.search(mapping.topic[0])))
            described["intrinsics"]["from"] = "calibration" if given.intrinsics else "capture"
        elif given.intrinsics:
            raise CaptureError(
                f"its calibration gives {name} intrinsics for {intrinsics.width}x{intrinsics.height}, but the pictures "
                f"are {width}x{height}, which is another shape. Calibrate at the size that is recorded."
            )
    if extrinsics := _extrinsics(optics, given, static):
        parent, child, placed = extrinsics
        if child == optics.frame_id and optics.geometry.rotate:
            # Turning the picture turns its optical frame about the line of sight.
            placed = compose(
                placed, pose((0, 0, 0), rotation().from_rotvec((0, 0, -optics.geometry.rotate), degrees=True))
            )
        origin = "calibration" if given.pose else "capture"
        described["pose"] = {"parent": parent, "child": child, "pose": placed.round(12).tolist(), "from": origin}
    return described | ({} if given.time_shift_s is None else {"time_shift_s": given.time_shift_s})


def _extrinsics(optics: Optics, given: CameraCalibration, static: StaticTransforms) -> tuple[str, str, Array] | None:
    frame = optics.frame_id
    if given.pose is None:
        placed = static.between(top := static.top(frame), frame) if frame in static.parents else None
        return None if placed is None else (top, frame, placed)
    # Hand-eye tools often calibrate the camera's body, from which its driver's transforms lead to the lens.
    child = given.pose.child or frame
    if child != frame and (onward := static.between(child, frame)) is not None:
        return given.pose.parent, frame, compose(given.pose.pose, onward)
    return given.pose.parent, child, np.array(given.pose.pose)


def _exported(intrinsics: Intrinsics, optics: Optics, *, rectified: bool) -> dict[str, Any]:
    fx, fy, cx, cy = intrinsics.fx, intrinsics.fy, intrinsics.cx, intrinsics.cy
    distortion = list(intrinsics.distortion)
    if rectified:
        (fx, fy, cx, cy), distortion = intrinsics.rectified or (fx, fy, cx, cy), [0.0] * len(distortion)
    across, down = np.divide(optics.recorded_size, (intrinsics.width, intrinsics.height))
    matrix = np.array([[fx * across, 0, (cx + 0.5) * across - 0.5], [0, fy * down, (cy + 0.5) * down - 0.5], [0, 0, 1]])
    matrix = optics.geometry.matrix(optics.recorded_size) @ matrix
    for _ in range(optics.geometry.rotate // 90):
        matrix = matrix @ np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])
        if intrinsics.distortion_model in _TANGENTIAL and len(distortion) >= 4:
            distortion[2:4] = distortion[3], -distortion[2]
    width, height = optics.geometry.output(optics.recorded_size)
    return {
        "width": width,
        "height": height,
        "K": (matrix.round(9) + 0.0).tolist(),
        "distortion_model": intrinsics.distortion_model,
        "distortion": distortion,
        "projection_model": intrinsics.projection_model,
        "projection": list(intrinsics.projection),
    }
