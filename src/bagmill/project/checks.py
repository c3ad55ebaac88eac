"""The thresholds at which a measurement raises a flag."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from bagmill.validation import Settings

WrongData = Literal[
    "frozen_camera", "stuck_sensor", "state_jump", "impossible_values", "doubtful_plan", "no_depth", "duplicate"
]
WRONG_DATA: tuple[WrongData, ...] = get_args(WrongData)

_Limit = Annotated[float, Field(gt=0)]
_Floor = Annotated[float, Field(ge=0)]


class Checks(Settings, frozen=True):
    # Each of these is named after the catalog's column that it applies to.
    frozen_s: _Limit = 0.35
    stuck_s: _Limit = 0.35
    jump_ratio: _Limit = 5
    duplicate_share: _Limit = 0.25
    brightness: _Floor = 0.16
    dropped_share: _Limit = 0.02
    tracking_error: _Limit = 0.2
    motion: _Floor = 0.01
    copied_share: _Limit = 0.9
    camera_latency_s: _Limit = 0.03
    outlier_score: _Limit = 5
    # For a dataset as a whole.
    least_deviation: _Floor = 0.001
    unit_ratio: _Limit = 10
    task_ratio: _Limit = 5
    success_share: _Floor = 0.5
