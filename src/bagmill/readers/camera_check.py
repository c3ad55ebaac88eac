"""Checks that a camera's pictures fit its mapping, and learns their size."""

import numpy as np

from bagmill.errors import CaptureError
from bagmill.media.depth import MAX_MM, millimetres
from bagmill.media.geometry import Geometry, Size
from bagmill.media.picture import Kind, Picture, checked_size
from bagmill.model.episode import CameraSpec
from bagmill.project.mappings import CameraMapping

_LEAST_KEPT = 0.02  # the share of the recorded distances that must fit into uint16 millimetres


class CameraCheck:
    def __init__(self, signal: str, mapping: CameraMapping, *, decode: bool) -> None:
        """With `decode`, every picture is decoded, and not only judged by its header."""
        group, _, self._name = signal.partition(".")
        self._is_depth, self.decode = group == "depth", decode
        self._depth = _DepthCheck(mapping.scale) if self._is_depth else None
        self.geometry = Geometry(mapping.crop, mapping.rotate or 0, mapping.size, mapping.fit)
        self.recorded_size: Size | None = None

    def check_picture(self, picture: Picture, encoding: str) -> None:
        """Raises BadPictureError if this picture is broken, and CaptureError if the camera cannot be used."""
        self.check_kind(picture.kind, encoding)
        if self.decode:
            picture.check()
        if self._depth:
            self._depth.add(picture)

    def check_kind(self, kind: Kind, encoding: str) -> None:
        if kind == ("colour" if self._is_depth else "depth"):
            actual, wanted, group = ("colour or grey", "depth", "cameras") if self._is_depth else (kind, "colour", kind)
            raise CaptureError(
                f"its pictures are {actual} ({encoding!r:.60}), not {wanted}. "
                f"Move it under `{group}` in the profile, or choose another topic."
            )

    def check_size(self, size: Size | None) -> None:
        if not size or size == self.recorded_size:
            return
        if self.recorded_size and (self.geometry.crop or not self.geometry.size):
            was, now = (f"{width}x{height}" for width, height in (self.recorded_size, size))
            raise CaptureError(f"its pictures change from {was} to {now}. Set the camera's `size`, and no `crop`.")
        self.geometry.cropped(size)
        checked_size(*self.geometry.output(size))
        self.recorded_size = self.recorded_size or size

    def finish(self) -> None:
        """Call this after the last picture, if there was any."""
        if self._depth:
            self._depth.finish()

    def spec(self) -> CameraSpec:
        assert self.recorded_size is not None
        return CameraSpec(self._name, *self.geometry.output(self.recorded_size), is_depth=self._is_depth)


class _DepthCheck:
    """Refuses depth with no reading at all, which happens where its unit is not the one that its encoding implies.

    Pictures are decoded only until one has readings, which is nearly always the first.
    """

    def __init__(self, scale: float | None) -> None:
        self._scale, self._has_readings = scale, False
        self._usual: float | None = None  # the median of the recorded distances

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
