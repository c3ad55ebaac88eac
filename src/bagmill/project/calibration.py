"""A calibration: corrections that hold for one robot from some date on."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, FiniteFloat

from bagmill.errors import ProjectError, did_you_mean, listed
from bagmill.project.calibration_tools import ToolCamera, read_tool_file
from bagmill.project.camera_calibration import CameraCalibration, Pose
from bagmill.project.mappings import CameraMapping, Latency, is_branch
from bagmill.project.named_files import is_blank, read_named
from bagmill.project.profile import Profile
from bagmill.validation import Settings, Text, parse
from bagmill.yaml_files import Document, YamlError

END_EFFECTOR = "eef_pose"


def _by_pose(given: Any) -> Any:
    return given if isinstance(given, dict) else {END_EFFECTOR: given}


class Corrections(Settings, frozen=True):
    """The content of a calibration file."""

    joint_offsets: dict[Text, FiniteFloat] = Field(default_factory=dict)
    latency_s: dict[Text, Latency] = Field(default_factory=dict)
    cameras: dict[Text, CameraCalibration] = Field(default_factory=dict)
    tool: Annotated[dict[Text, Pose], BeforeValidator(_by_pose)] = Field(default_factory=dict)

    def latency_of(self, signal: str) -> float | None:
        """An action part's latency holds for both of its branches."""
        names = signal, _short(signal), ".".join(signal.split(".")[:2])
        return next((self.latency_s[name] for name in names if name in self.latency_s), None)

    def camera(self, signal: str) -> CameraCalibration:
        return self.cameras.get(signal) or self.cameras.get(_short(signal)) or CameraCalibration()


def _short(signal: str) -> str:
    return signal.removeprefix("cameras.")


@dataclass(frozen=True)
class Calibration:
    id: str
    files: dict[str, bytes]  # by name, all that it is made of
    corrections: Corrections

    def hashes(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.files.items()}

    def kept(self) -> dict[str, bytes]:
        """The files to archive, with a list of them last if there are several. The last one's hash is `sha256`."""
        listing = "".join(f"{digest}  {name}\n" for name, digest in self.hashes().items())
        return self.files | ({"SHA256SUMS.txt": listing.encode()} if len(self.files) > 1 else {})

    @property
    def sha256(self) -> str | None:
        return hashlib.sha256([*self.kept().values()][-1]).hexdigest() if self.files else None


class _Reader:
    def __init__(self, profiles: list[Profile]) -> None:
        mappings = [pair for profile in profiles for pair in (*profile.mappings(), *profile.computed())]
        self._signals = list(dict.fromkeys(name for name, _ in mappings))
        self._signals += (name.rpartition(".")[0] for name, _ in mappings if is_branch(name))
        self._cameras = [(_short(name), camera) for name, camera in mappings if isinstance(camera, CameraMapping)]
        self.files: dict[str, bytes] = {}
        self.corrections = Corrections()

    def attach(self, path: Path) -> bytes:
        content, name = read_named(path), path.name
        if is_blank(content):
            raise _emptied(path)
        # Two cameras' files are often both called ost.yaml.
        while self.files.setdefault(name, content) != content:
            name = f"{path.stem}-{len(self.files)}{path.suffix}"
        return content

    def read(self, path: Path) -> None:
        content = self.attach(path)
        if (tool_cameras := self._tool_cameras(path, content)) is not None:
            matched = {
                name: camera.calibration
                for camera in tool_cameras
                if (name := self._recognise(camera, len(tool_cameras)))
            }
            if not matched:
                raise ProjectError(
                    f"{path} calibrates {listed(camera.hint or camera.name for camera in tool_cameras)}, "
                    f"which matches no one of the cameras {listed(dict(self._cameras))}. "
                    f"Name it in a file of your own: cameras: {{NAME: {{file: ...}}}}"
                )
            self._merge(Corrections().model_copy(update={"cameras": matched}))
            return
        try:
            corrections, document = parse(Corrections, content, str(path))
        except ProjectError as error:
            raise ProjectError(f"{error}\nTo carry a file as it is, list it under `attach`, not `file`.") from error
        if document.data is None:
            raise _emptied(path)
        self._check_names(corrections, document)
        cameras = {
            _short(name): self._with_files(path.parent, name, camera) for name, camera in corrections.cameras.items()
        }
        self._merge(corrections.model_copy(update={"cameras": cameras}))

    def _merge(self, later: Corrections) -> None:
        known = self.corrections
        cameras = {name: camera.over(known.camera(name)) for name, camera in later.cameras.items()}
        merged = {name: getattr(known, name) | values for name, values in later} | {"cameras": known.cameras | cameras}
        self.corrections = known.model_copy(update=merged)

    def _tool_cameras(self, path: Path, content: bytes) -> list[ToolCamera] | None:
        try:
            # OpenCV begins its files with a directive that is not YAML, and tags its matrices.
            document = Document(re.sub(rb"%YAML:[\d.]+|!!opencv-matrix", b"", content), path)
        except YamlError:
            return None
        if line := document.unfinished_line():
            raise ProjectError(
                f"{path}, line {line}: the file ends where a value is expected, as after a full disk or a cut copy. "
                "Restore it, or remove that line if nothing is to follow."
            )
        return read_tool_file(document.data, str(path))

    def _recognise(self, camera: ToolCamera, count: int) -> str | None:
        hint, words = camera.hint.strip("/"), set(re.split(r"[/_-]", camera.hint))
        colour = [(name, mapping) for name, mapping in self._cameras if not name.startswith("depth.")]
        for matches in (
            {
                name
                for name, mapping in self._cameras
                if hint in (re.sub("/compressed$", "", t.strip("/")) for t in mapping.topic)
            },
            {name for name, _ in colour if name in (hint, camera.name)},
            {
                name
                for name, mapping in colour
                if name in words or any(hint in topic.split("/") for topic in mapping.topic)
            },
            {name for name, _ in colour if count == 1 and "/" not in hint},
        ):
            if len(matches) == 1:
                return matches.pop()
        return None

    def _with_files(self, folder: Path, name: str, inline: CameraCalibration) -> CameraCalibration:
        from_files = CameraCalibration()
        for path in (folder / Path(written).expanduser() for written in inline.file):
            cameras = self._tool_cameras(path, self.attach(path))
            if cameras is None:
                raise ProjectError(
                    f"{path} is not a ROS camera_info, Kalibr or easy_handeye file. List it under `attach`."
                )
            chosen = [camera for camera in cameras if camera.name == inline.camera]
            if not chosen and len(cameras) > 1 and not inline.camera:
                chosen = [camera for camera in cameras if self._recognise(camera, len(cameras)) == _short(name)]
            if len(cameras) > 1 and len(chosen) != 1:
                raise ProjectError(
                    f"{path} has {listed(camera.name for camera in cameras)}. Say which is {name} with `camera`."
                )
            from_files = (chosen or cameras)[0].calibration.over(from_files)
        return inline.over(from_files).model_copy(update={"file": (), "camera": None})

    def _check_names(self, corrections: Corrections, document: Document) -> None:
        cameras = [name for name, _ in self._cameras]
        poses = [END_EFFECTOR, *(name.partition(".")[2] for name in self._signals)]
        known_in = {"latency_s": cameras + self._signals, "cameras": cameras, "tool": poses}
        for section, known in known_in.items():
            for name in (name for name in getattr(corrections, section) if name not in known):
                raise ProjectError(
                    f"{document.where([section, name])}: {section}: the robot's profile has no {name!r}, "
                    f"only {listed(dict.fromkeys(known))}.{did_you_mean(name, known)} Correct or remove the line."
                )


def _emptied(path: Path) -> ProjectError:
    return ProjectError(
        f"{path} is empty, as after a full disk or a cut copy, but a calibration is expected. Restore it. "
        "For a calibration that corrects nothing, take the file out of its entry."
    )


def read_calibration(
    calibration_id: str, files: list[Path], attached: list[Path], profiles: list[Profile]
) -> Calibration:
    """Read a calibration of a robot with these profiles. Later files override earlier ones. It may have no file."""
    reader = _Reader(profiles)
    for path in files:
        reader.read(path)
    for path in attached:
        reader.attach(path)
    return Calibration(calibration_id, reader.files, reader.corrections)
