"""The thresholds at which a measurement raises a flag."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from bagmill.project.validation import Settings

WrongData = Literal["frozen_camera", "stuck_sensor", "state_jump", "duplicate"]
WRONG_DATA: tuple[WrongData, ...] = get_args(WrongData)

_Limit = Annotated[float, Field(gt=0)]
_Floor = Annotated[float, Field(ge=0)]


class Checks(Settings, frozen=True):
    """Each is named after the catalog's column that it applies to."""

    frozen_s: _Limit = 0.4
    stuck_s: _Limit = 0.4
    jump_ratio: _Limit = 5
    duplicate_share: _Limit = 0.25
    brightness: _Floor = 0.08
    dropped_share: _Limit = 0.05
    tracking_error: _Limit = 0.15
    motion: _Floor = 0.02
    copied_share: _Limit = 0.9
    camera_latency_s: _Limit = 0.04
    outlier_score: _Limit = 6
