"""What `bagmill latency` finds for one camera."""

from dataclasses import dataclass
from datetime import datetime

from bagmill.project.settings import DatedCalibration


@dataclass(frozen=True)
class CalibrationPeriod:
    """The chosen captures of one robot that have one profile and one entry of its `calibrations`."""

    robot: str
    profile: str
    calibration: DatedCalibration | None
    first: datetime  # the start of the first
    until: datetime | None  # the start of the next capture that has this calibration, but is not one of them


@dataclass(frozen=True)
class CameraLatency:
    robot: str
    camera: str
    latency_s: float | None  # what belongs in a calibration; None where the motion cannot tell
    uncertainty_s: float | None
    corrected_s: float  # what the calibration or the profile takes off already
    remainder_s: float | None
    calibration_id: str | None
    profile: str
    episodes: int  # that were looked at
    reason: str | None
    period: CalibrationPeriod
    written_id: str | None = None  # the new calibration that holds it

    @property
    def is_wrong(self) -> bool:
        """Whether the measurement rules out what is taken off now."""
        return abs(self.remainder_s or 0) > (self.uncertainty_s or 0)
