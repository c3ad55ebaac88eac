"""The adapter between a robot's messages and a policy that was trained on a published set."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bagmill.adapter.cameras import LiveCamera
from bagmill.adapter.commands import Command, Commander
from bagmill.adapter.corrections import CorrectedSignals, read_corrections
from bagmill.adapter.folder import read_setup
from bagmill.adapter.handed_in import Functions, Handed
from bagmill.adapter.messages import by_topic
from bagmill.adapter.numbers import NumberSignals
from bagmill.align.offsets import latencies_s
from bagmill.errors import AdapterError, listed
from bagmill.formats.names import flat_name
from bagmill.media.picture import BadPictureError, Picture, black_picture
from bagmill.model.columns import widened
from bagmill.model.episode import Array, CameraSpec
from bagmill.model.padding import Padding
from bagmill.project.calibration import Corrections
from bagmill.project.profile import Profile
from bagmill.publish.ordering import moves
from bagmill.readers.names import same_topic

_OWN: list[Literal["C", "W", "O"]] = ["C", "W", "O"]  # so that no array is a view of a message

PathLike = str | os.PathLike[str]


class Adapter:
    """Makes observations as the set's were made, and turns a policy's actions back into commands.

    Args:
        path: The folder of a version or of one of its formats, or the adapter.json from it.
        robot: Which robot this is, where the set holds several that differ.
        calibration: A calibration file, or several, in place of that of the robot's newest episodes.
        functions: Each function and plug-in that the profile names, in a list or by name.

    Attributes:
        fps: The rate at which the policy must be asked.
        topics: The topics that `observation` reads.
        latency_s: By camera, how much later than the true moment it stamps a picture.
        names: The names of the values of "state" and "action".
        present: For a set with `pad`, this robot's masks as StepDataset gives them. Otherwise empty.
    """

    def __init__(
        self,
        path: PathLike,
        robot: str | None = None,
        *,
        calibration: PathLike | Sequence[PathLike] | None = None,
        functions: Functions = (),
    ) -> None:
        self._setup = setup = read_setup(Path(path).expanduser(), robot)
        profile, handed = Profile.model_validate(setup.profile), Handed(functions)
        corrections = recorded = Corrections.model_validate(setup.corrections)
        if calibration is not None:
            files = [calibration] if isinstance(calibration, str | os.PathLike) else calibration
            corrections = read_corrections([Path(file) for file in files], profile)
        given, self._set = setup.schema_of("given"), setup.schema_of("set")
        before, today = (
            CorrectedSignals(profile, given, values, list(recorded.joint_offsets)) for values in (recorded, corrections)
        )
        self._numbers = NumberSignals(setup, profile, today, handed)
        self._commander = Commander(setup, profile, before, today)
        self._moves = moves(given, setup.schema_of("ordered"))
        self._padding = Padding.from_json(setup.padding) if setup.padding else None
        own, mappings = {camera.signal: camera for camera in given.cameras}, profile.cameras_by_signal
        self._cameras = {
            camera: LiveCamera(own[signal], mappings[signal], setup.cameras[signal], handed)
            for camera in self._set.cameras
            if (signal := setup.renamed.get(camera.signal, camera.signal)) in setup.cameras
            and (not self._padding or camera.signal in self._padding.cameras)
        }
        topics = (topic for camera in self._cameras.values() for topic in camera.mapping.topic)
        latencies = latencies_s(profile, corrections)
        self.fps = float(self._set.rate)
        self.topics = list(dict.fromkeys([*self._numbers.topics, *topics]))
        self.latency_s = {
            flat_name(camera): latencies[live.camera.signal] or 0.0 for camera, live in self._cameras.items()
        }
        self.names = {group: self._set.names(group) for group in ("state", "action")}
        self.present = _masks(self._padding, self._set.cameras) if self._padding else {}
        self._wanted = set(map(same_topic, self.topics))

    def observation(self, messages: Mapping[str, Any]) -> dict[str, Array]:
        """What StepDataset gives as `obs`, from each topic's latest message, or a list of its latest, oldest first."""
        given = by_topic(messages, self._wanted)
        pictures = {camera: self._picture(live, given) for camera, live in self._cameras.items()}
        values = self._numbers(
            given, {self._cameras[camera].camera.signal: shown for camera, shown in pictures.items()}
        )
        values |= {signal: values[signal][:, columns] for signal, columns in self._moves.items() if signal in values}
        values = self._padding.padded(values) if self._padding else values
        vectors = {"state": np.hstack([values[part.signal] for part in self._set.group("state")])}
        vectors |= {part.name: values[part.signal] for part in self._set.group("observations")}
        numbers = {name: rows[0].astype(self._setup.dtypes[name]) for name, rows in vectors.items()}
        return numbers | self._of_each_camera(pictures)

    def command(self, action: Any, seen: Mapping[str, Any] | None = None) -> Command | list[Command]:
        """By part and joint, the command for one action, or a list of them for a chunk. A delta starts from `seen`."""
        return self._commander(action, seen)

    def reset(self) -> None:
        """Call this before each episode. It forgets the earlier steps, whose signs each next rotation keeps."""
        self._numbers.reset()

    def _picture(self, live: LiveCamera, messages: dict[str, list[Any]]) -> Picture:
        if (picture := live(messages)) is not None:
            return picture
        if live.mapping.default and self._padding:
            return black_picture(live.camera)
        raise AdapterError(f"{live.camera.signal} needs a message of {listed(live.mapping.topic)}, but none was given.")

    def _of_each_camera(self, pictures: dict[CameraSpec, Picture]) -> dict[str, Array]:
        """Cameras are decoded and resized side by side, unless a plug-in, which may not expect that, changes them."""
        cameras = sorted(self._set.cameras, key=lambda camera: (camera.is_depth, camera.name))
        has_plugin = any(live.mapping.plugin for live in self._cameras.values())
        with ThreadPoolExecutor() as pool:
            aside = {
                camera: pool.submit(self._pixels, camera, pictures.get(camera))
                for camera in cameras[1:]
                if not has_plugin
            }
            return {
                flat_name(camera): aside[camera].result()
                if camera in aside
                else self._pixels(camera, pictures.get(camera))
                for camera in cameras
            }

    def _pixels(self, camera: CameraSpec, picture: Picture | None) -> Array:
        size = camera.width, camera.height
        if picture is None:
            picture = black_picture(camera)
        elif size != ((own := self._cameras[camera].camera).width, own.height):
            picture = picture.as_if_recorded(own)
        try:
            return (
                widened(picture.depth_mm(size))[..., None]
                if camera.is_depth
                else np.require(picture.rgb(size), requirements=_OWN)
            )
        except BadPictureError as error:
            raise self._cameras[camera].failure(error) from error


def _masks(padding: Padding, cameras: Sequence[CameraSpec]) -> dict[str, Array]:
    names = {camera.signal: flat_name(camera) for camera in cameras}
    return {
        names.get(key, key.removeprefix("observations.")): np.array(mask)
        for key, mask in padding.present.items()
        if key in names or not isinstance(mask, bool)
    }
