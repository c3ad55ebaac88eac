"""Thresholds turn measurements into flags, each with a finding that says where and why."""

import json
from typing import NamedTuple

from bagmill.project.checks import WRONG_DATA, Checks
from bagmill.quality.measured_span import MeasuredSpan
from bagmill.quality.measurements import Measurements

KEPT_OUT: tuple[str, ...] = WRONG_DATA  # of a dataset, unless it lists the flag under `allow`
ADVICE = (
    *("dark_camera", "still_camera", "dropped_frames", "tracking_error", "no_motion"),
    *("action_equals_state", "camera_latency", "outlier"),
)
EXCLUDE = "exclude"  # the label by which a person keeps an episode out


class Finding(NamedTuple):
    flag: str
    source: str | None
    start_s: float  # from the episode's first step
    end_s: float
    value: float | None
    detail: str


class Rule(NamedTuple):
    column: str | None  # of the catalog, and its threshold's name; None for what either is so or is not
    detail: str
    is_floor: bool = False

    def fires(self, value: float, checks: Checks, doubt: float = 0) -> bool:
        if self.column is None:
            return True
        threshold: float = getattr(checks, self.column)
        return value < threshold if self.is_floor else abs(value) - doubt > threshold


RULES = {
    "frozen_camera": Rule("frozen_s", "The picture stands still for {value:.2f} s while the robot moves."),
    "stuck_sensor": Rule("stuck_s", "{about} reads the same for {value:.2f} s while its command moves on."),
    "state_jump": Rule("jump_ratio", "{about} leaps {value:.0f} times as far as an ordinary sudden change."),
    "impossible_values": Rule(None, "These values cannot be right: {about}."),
    "no_depth": Rule(None, "No depth picture has a reading."),
    "dark_camera": Rule("brightness", "The picture's brightest parts reach {value:.0%} of white.", is_floor=True),
    "still_camera": Rule(
        None, "The picture never changes while the robot moves: the camera is frozen, or has no noise and sees nothing."
    ),
    "dropped_frames": Rule("dropped_share", "{value:.0%} of the camera's frames are missing."),
    "tracking_error": Rule("tracking_error", "{about} is off its command by {value:.0%} of the part's travel."),
    "no_motion": Rule("motion", "No value of the state moves by more than {value:.2g} and its noise.", is_floor=True),
    "action_equals_state": Rule("copied_share", "The action equals the state at {value:.0%} of the moving steps."),
    "camera_latency": Rule(
        "camera_latency_s",
        "The camera is stamped {value:+.3f} s (±{doubt:.3f}) from the joints; see `bagmill latency`.",
    ),
}
# The flags that reading and aligning raise, which concern the whole episode.
NOTES = {
    "arrival_time": "A source is timed by its arrival, so it keeps its transport delay until `latency_s` is set.",
    "assumed_bgr": (
        "An HDF5 file's JPEGs were taken to hold blue first, as ALOHA's do. If red and blue are swapped, set "
        "`channels: rgb` on the camera; `channels: bgr` confirms the guess."
    ),
    "assumed_rgb": (
        "An HDF5 file's JPEGs were taken to be ordinary ones. If red and blue are swapped, set `channels: bgr` on the "
        "camera; `channels: rgb` confirms the guess."
    ),
    "assumed_robot_clock": (
        "The robot's clock is a little ahead of the recorder's, and a camera was taken to share it. Set "
        "`clock: header` on the camera if it does, or else `clock: recorder`."
    ),
    "mended_values": "Rows that lacked a value took it from their neighbours, or were cut from the ends.",
    "label_topic_silent": "A topic that should give a label sent nothing.",
    "never_commanded": "An action part is never commanded, so `initial` or the measured position stands in.",
    "repeated_frames": "Some pictures are missing or broken, and their neighbours stand in.",
    "resampled": "The set's own rate is not the profile's, so its steps were resampled.",
    "twin_differs": "A duplicate that stays out has another `exclude`, `success` or task. Check which is right.",
    "unclear_success": "The capture's own `success` is neither true nor false.",
    "uneven_steps": "The set's own timestamps show a stall between two steps.",
}
_BY_COLUMN = {rule.column: rule for rule in RULES.values()}
_WITHOUT_COLUMN = [json.dumps(flag) for flag, rule in RULES.items() if rule.column is None]


def findings_of(measured: Measurements, checks: Checks, fps: float) -> list[Finding]:
    # Most episodes have none, and their spans stay text.
    fired = (name in _BY_COLUMN and _BY_COLUMN[name].fires(each, checks) for name, each in measured.numbers.items())
    if not any(fired) and not any(flag in measured.spans for flag in _WITHOUT_COLUMN):
        return []
    spans = sorted((MeasuredSpan(*each) for each in json.loads(measured.spans)), key=lambda span: span.start)
    return [
        Finding(
            span.flag,
            span.signal,
            round(span.start / fps, 4),
            round(span.end / fps, 4),
            span.value,
            RULES[span.flag].detail.format(**span._asdict()),
        )
        for span in spans
        if RULES[span.flag].fires(span.value, checks, span.doubt)
    ]
