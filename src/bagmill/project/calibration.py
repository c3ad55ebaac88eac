"""A calibration: corrections that hold for one robot from some date on."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, FiniteFloat

from bagmill.errors import ProjectError, did_you_mean, listed
from bagmill.project.profile import Latency, Profile
from bagmill.project.validation import Settings, Text, parse


class CameraCalibration(Settings, frozen=True):
    id: Text | None = None


class Corrections(Settings, frozen=True):
    """The content of a calibration file."""

    joint_offsets: dict[Text, FiniteFloat] = Field(default_factory=dict)
    latency_s: dict[Text, Latency] = Field(default_factory=dict)
    cameras: dict[Text, CameraCalibration] = Field(default_factory=dict)

    def latency_of(self, source: str) -> float | None:
        return self.latency_s.get(source, self.latency_s.get(source.removeprefix("cameras.")))


@dataclass(frozen=True)
class Calibration:
    id: str
    content: bytes
    sha256: str
    corrections: Corrections


def read_calibration(calibration_id: str, path: Path | None, profiles: list[Profile]) -> Calibration:
    """Read a calibration for a robot with these profiles. With no file, it is only an ID."""
    content = path.read_bytes() if path else b""
    corrections, document = parse(Corrections, content, str(path))
    cameras = [name for profile in profiles for name in profile.cameras]
    sources = [name for profile in profiles for name, _ in profile.sources()]
    for section, known in (("latency_s", cameras + sources), ("cameras", cameras)):
        for name in getattr(corrections, section):
            if name not in known:
                raise ProjectError(
                    f"{document.where([section, name])}: {section}: the robot's profile has no {name!r}, "
                    f"only {listed(dict.fromkeys(known))}.{did_you_mean(name, known)} Correct or remove the line."
                )
    return Calibration(calibration_id, content, hashlib.sha256(content).hexdigest(), corrections)
