"""Observations in the form that a policy takes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from bagmill.errors import did_you_mean, listed
from bagmill.formats.names import flat_name
from bagmill.model.episode import Array, CameraSpec
from bagmill.training.errors import TrainingError
from bagmill.training.layouts.contract import Reader
from bagmill.training.table import Table

Form = Literal["named", "parts", "joined", "flat"]


def chosen_cameras(
    available: Sequence[CameraSpec], wanted: Sequence[str] | None, rgb: bool, depth: bool
) -> list[CameraSpec]:
    """Colour before depth, each in the order of `wanted` or else by name, which is the same in every layout."""
    known = sorted({camera.name for camera in available})
    names = known if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        if name not in known:
            raise TrainingError(
                f"The set has no camera {name!r}. Choose from: {listed(known)}.{did_you_mean(name, known)}"
            )
    chosen = [camera for camera in available if camera.name in names and (depth if camera.is_depth else rgb)]
    return sorted(chosen, key=lambda camera: (camera.is_depth, names.index(camera.name)))


_LARGE_PIXELS, _MOST_THREADS = 150_000, 3


@dataclass(frozen=True)
class Observer:
    reader: Reader
    table: Table
    cameras: list[CameraSpec]
    form: Form
    state: bool
    sep_depth: bool
    frame_stack: int | None

    def __post_init__(self) -> None:
        if self.form not in get_args(Form):
            raise TrainingError(f"`observations` is {self.form!r}. Choose from: {listed(get_args(Form))}.")
        if not self.sep_depth and self.form != "joined":
            raise TrainingError(f"`sep_depth=False` needs `observations='joined'`, not {self.form!r}. Leave that out.")
        if not (self._columns or self.cameras):
            raise TrainingError(
                "These options leave nothing to observe. Turn on `state`, or a camera that the set has."
            )
        for key, cameras in self._joined_cameras.items() if self.form == "joined" else ():
            if len({(camera.width, camera.height) for camera in cameras}) > 1:
                sizes = listed(f"{flat_name(camera)} is {camera.width}x{camera.height}" for camera in cameras)
                raise TrainingError(
                    f"`{key}` joins pictures of one size, but {sizes}. Choose `cameras` of one size, or give them one "
                    "`size` in the profile."
                )

    def __call__(self, rows: Array) -> Any:
        """The observations at these rows, as new arrays whose first axes are those of `rows`."""
        if self.frame_stack:
            rows, _ = self.table.around(rows, np.arange(1 - self.frame_stack, 1))
        vectors = {name.removeprefix("observations."): self.table.vectors[name].take(rows, 0) for name in self._columns}
        if self.form == "flat":
            return _flattened(vectors)
        pictures = self._of_each_camera(rows)
        if self.form == "joined":
            return ({"state": _flattened(vectors)} if vectors else {}) | {
                key: np.concatenate([pictures[camera] for camera in cameras], axis=-1)
                for key, cameras in self._joined_cameras.items()
            }
        named: dict[str, Any] = vectors | {flat_name(camera): pixels for camera, pixels in pictures.items()}
        if self.form == "parts" and "state" in vectors:
            named["state"] = in_parts(vectors["state"], self.reader.description.parts["state"])
        return named

    @property
    def _columns(self) -> list[str]:
        return [name for name in self.table.vectors if name != "action" and self.state]

    @property
    def _joined_cameras(self) -> dict[str, list[CameraSpec]]:
        kinds = {
            "depth" if camera.is_depth else "rgb": [
                other for other in self.cameras if other.is_depth == camera.is_depth
            ]
            for camera in self.cameras
        }
        return kinds if self.sep_depth or len(kinds) < 2 else {"rgbd": self.cameras}

    def _of_each_camera(self, rows: Array) -> dict[CameraSpec, Array]:
        """Large cameras are decoded side by side. No thread outlives the call, so the process may fork."""
        large = [
            camera for camera in self.cameras if camera.width * camera.height >= _LARGE_PIXELS and not camera.is_depth
        ]
        with ThreadPoolExecutor(_MOST_THREADS) as pool:
            aside = {camera: pool.submit(self._pictures, camera, rows) for camera in large[1:]}
            here = {camera: self._pictures(camera, rows) for camera in self.cameras if camera not in aside}
            return {camera: aside[camera].result() if camera in aside else here[camera] for camera in self.cameras}

    def _pictures(self, camera: CameraSpec, rows: Array) -> Array:
        channels, dtype = (1, np.int32) if camera.is_depth else (3, np.uint8)
        if rows.ndim == 0 and not camera.is_depth:
            return np.require(self._picture(camera, int(rows)), requirements=["C", "W"])
        pictures = np.empty((rows.size, camera.height, camera.width, channels), dtype)
        # In order and once each, since a decoder goes on more cheaply than it seeks.
        flat, last = rows.ravel(), None
        for place in np.argsort(flat):
            if flat[place] != last:
                last, pixels = flat[place], self._picture(camera, int(flat[place]))
            pictures[place] = pixels[..., None] if camera.is_depth else pixels
        return pictures.reshape(*rows.shape, *pictures.shape[1:])

    def _picture(self, camera: CameraSpec, row: int) -> Array:
        episode = int(self.table.episode_of(np.array(row)))
        step = (row - int(self.table.bounds[episode])) * self.table.repeat
        return self.reader.picture(self.table.episodes[episode], camera, step)


def in_parts(vector: Array, parts: dict[str, list[int]]) -> dict[str, Array]:
    return {name: vector[..., start:end] for name, (start, end) in parts.items()}


def _flattened(vectors: dict[str, Array]) -> Array:
    # As in torch, and unlike NumPy, integers do not make float32 into float64.
    dtype = np.result_type(np.float32, *(vector.dtype for vector in vectors.values() if vector.dtype.kind == "f"))
    return np.concatenate(list(vectors.values()), axis=-1, dtype=dtype)
