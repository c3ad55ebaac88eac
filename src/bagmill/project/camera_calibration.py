"""A camera's intrinsics and pose, in one form whichever tool measured them."""

import math
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, FiniteFloat, model_validator

from bagmill.model.poses import IDENTITY, pose, rotation
from bagmill.project.mappings import Side
from bagmill.validation import Settings, Text, wrong

Focal = Annotated[FiniteFloat, Field(gt=0)]


def _seven_numbers(given: Any) -> Any:
    if not isinstance(given, list | tuple) or len(given) not in (3, 6, 7):
        raise wrong(f"found {given!r:.60}, but a pose is [x, y, z], then roll, pitch, yaw or qx, qy, qz, qw.")
    if not all(isinstance(number, int | float) and math.isfinite(number) for number in given):
        raise wrong(f"found {given!r:.60}, but a pose holds only finite numbers.")
    if len(given) == 6:
        return pose(given[:3], rotation().from_euler("xyz", given[3:])).tolist()
    if len(given) == 7 and abs(math.hypot(*given[3:]) - 1) > 0.01:
        raise wrong(f"the quaternion {list(given[3:])} is not of length 1. Write it as qx, qy, qz, qw.")
    return [*given, *IDENTITY[len(given) :]]


Pose = Annotated[tuple[float, ...], BeforeValidator(_seven_numbers)]


class Intrinsics(Settings, frozen=True):
    """The intrinsics for a picture of this size, with pixel centres at whole numbers."""

    width: Side
    height: Side
    fx: Focal
    fy: Focal
    cx: FiniteFloat
    cy: FiniteFloat
    distortion_model: Text = "plumb_bob"
    distortion: tuple[FiniteFloat, ...] = ()
    projection_model: Text = "pinhole"
    projection: tuple[FiniteFloat, ...] = ()  # the further terms of Kalibr's omni, ds and eucm
    rectified: tuple[Focal, Focal, FiniteFloat, FiniteFloat] | None = None  # fx, fy, cx, cy after rectification


class Extrinsics(Settings, frozen=True):
    """The pose of `child`, by default the camera's optical frame, in `parent`."""

    parent: Text
    child: Text | None = None
    pose: Pose


class CameraCalibration(Settings, frozen=True):
    id: Text | None = None
    intrinsics: Intrinsics | None = None
    pose: Extrinsics | None = None
    time_shift_s: FiniteFloat | None = None  # Kalibr's, against an IMU; carried, not applied
    file: Annotated[tuple[Text, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)] = ()
    camera: Text | None = None  # which of a file's cameras, such as cam1

    @model_validator(mode="after")
    def _camera_is_of_a_file(self) -> Self:
        if self.camera and not self.file:
            raise wrong("`camera` chooses among the cameras of a `file`. Give the file too.", "camera")
        return self

    def over(self, weaker: "CameraCalibration") -> "CameraCalibration":
        return weaker.model_copy(update={name: value for name, value in self if value})
