"""The files of other calibration tools: ROS camera_info, Kalibr and easy_handeye."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from bagmill.errors import ProjectError
from bagmill.model.poses import invert, pose, rotation
from bagmill.project.camera_calibration import CameraCalibration

_KALIBR_MODELS = {"radtan": "plumb_bob"}


@dataclass(frozen=True)
class ToolCamera:
    name: str  # in its file
    hint: str  # the topic, name or frame by which it may be recognised
    calibration: CameraCalibration


def read_tool_file(data: Any, file: str) -> list[ToolCamera] | None:
    """The cameras that a file calibrates, or None if no known tool wrote the file."""
    if not isinstance(data, dict):
        return None
    cameras = [name for name in data if re.fullmatch(r"cam\d+", str(name))]
    try:
        if cameras:
            return [_kalibr(name, data[name]) for name in cameras]
        if "camera_matrix" in data:
            return [_camera_info(data)]
        if "transformation" in data or ("transform" in data and "parameters" in data):
            return [_easy_handeye(data)]
    except ValidationError as error:
        first = error.errors()[0]
        raise ProjectError(f"{file}: {'.'.join(map(str, first['loc']))}: {first['msg']}. Calibrate again.") from error
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ProjectError(
            f"{file} is not as its calibration tool writes it: {problem}. Restore the original."
        ) from error
    return None


def _camera(name: str, hint: str, **calibration: Any) -> ToolCamera:
    return ToolCamera(name, hint, CameraCalibration.model_validate(calibration))


def _camera_info(data: dict[str, Any]) -> ToolCamera:
    def numbers(key: str) -> list[float]:
        return list(data[key]["data"] if isinstance(data[key], dict) else data[key])

    fx, _, cx, _, fy, cy, *_ = numbers("camera_matrix")
    intrinsics = {"width": data["image_width"], "height": data["image_height"], "fx": fx, "fy": fy, "cx": cx, "cy": cy}
    intrinsics |= {"distortion_model": data.get("distortion_model"), "distortion": numbers("distortion_coefficients")}
    if "projection_matrix" in data and (matrix := numbers("projection_matrix"))[0]:
        intrinsics["rectified"] = matrix[0], matrix[5], matrix[2], matrix[6]
    name = str(data.get("camera_name", ""))
    return _camera(name, name, intrinsics=intrinsics)


def _kalibr(name: str, data: dict[str, Any]) -> ToolCamera:
    *further, fx, fy, cx, cy = data["intrinsics"]
    (width, height), model = data["resolution"], data["distortion_model"]
    intrinsics = {"width": width, "height": height, "fx": fx, "fy": fy, "cx": cx, "cy": cy}
    intrinsics |= {"projection_model": data["camera_model"], "projection": further}
    # ROS's plumb_bob is radtan with a third radial term.
    distortion = [*(data.get("distortion_coeffs") or ()), *([0.0] if model == "radtan" else [])]
    intrinsics |= {"distortion_model": _KALIBR_MODELS.get(model, model), "distortion": distortion}
    extrinsics = None
    for key, parent in (("T_cn_cnm1", f"cam{int(name[3:]) - 1}"), ("T_cam_imu", "imu")):
        if key in data:
            # Kalibr's matrices take the other frame's points to the camera's: the inverse of the camera's pose.
            rows = data[key][:3]
            seen = pose([row[3] for row in rows], rotation().from_matrix([row[:3] for row in rows]))
            extrinsics = {"parent": parent, "pose": invert(seen).tolist()}
    shift = data.get("timeshift_cam_imu")
    return _camera(name, str(data.get("rostopic", "")), intrinsics=intrinsics, pose=extrinsics, time_shift_s=shift)


def _easy_handeye(data: dict[str, Any]) -> ToolCamera:
    settings = data.get("parameters", data)
    if "transform" in data:
        moved, turned = data["transform"]["translation"], data["transform"]["rotation"]
        numbers = [*(moved[axis] for axis in "xyz"), *(turned[axis] for axis in "xyzw")]
        on_hand = settings["calibration_type"] == "eye_in_hand"
    else:
        numbers = [data["transformation"][name] for name in ("x", "y", "z", "qx", "qy", "qz", "qw")]
        on_hand = settings["eye_on_hand"]
    parent, child = settings["robot_effector_frame" if on_hand else "robot_base_frame"], settings["tracking_base_frame"]
    return _camera(child, child, pose={"parent": parent.lstrip("/"), "child": child.lstrip("/"), "pose": numbers})
