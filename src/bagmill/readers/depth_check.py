"""Refuses depth that gives no reading at all, as it does where its unit is not the one that its encoding implies."""

import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.depth import MAX_MM, millimetres
from bagmill.media.picture import Picture

_LEAST_KEPT = 0.02  # of the recorded distances


class DepthCheck:
    """Decodes pictures only until one has readings, which is nearly always the first."""

    def __init__(self, scale: float | None) -> None:
        self._scale, self._has_readings = scale, False
        self._usual: float | None = None  # of the recorded distances that were lost

    def add(self, picture: Picture) -> None:
        if self._has_readings:
            return
        recorded = picture.decode()
        distances = recorded[np.isfinite(recorded) & (recorded > 0)]
        if len(distances):
            self._has_readings = bool((millimetres(distances, self._scale) > 0).mean() > _LEAST_KEPT)
            self._usual = float(np.median(distances))

    def finish(self) -> None:
        if self._has_readings:
            return
        if self._usual is None:
            raise CaptureError(
                "none of its pictures has a reading: all are zero or NaN, at any `scale`. Check the sensor, or take it "
                "out of the profile."
            )
        raise CaptureError(
            f"its distances are about {self._usual:.4g}, which at {self._scale or 1000:g} mm a unit is outside the "
            f"1 mm to {MAX_MM / 1000:g} m that depth can hold. Set `scale` to the millimetres for each recorded unit: "
            "1 if it is in millimetres."
        )
