"""One episode as the ACT and ALOHA loaders read it."""

import json
import math
import zlib

import h5py
import numpy as np

from bagmill.episode import Array, Layout, View
from bagmill.formats.contract import Member
from bagmill.formats.steps import Steps
from bagmill.store.derived import Draft, Result

KIND, FILE = "hdf5", "episode.hdf5"
GZIP_LEVEL = 1

_IMAGES = "observations/images"


def write_episode(member: Member, layout: Layout, version: str, relative: Result | None, draft: Draft) -> None:
    with h5py.File(draft.folder / FILE, "w", locking=False) as file:
        _write_steps(file, Steps.of(member, layout), layout)
        _write_facts(file, member, {"sim": False, "fps": float(layout.rate), "format_version": version})
        images = file.create_group(_IMAGES)
        for view in layout.views:
            shape = (view.height, view.width, 3)
            target = images.create_dataset(
                view.name, (member.steps, *shape), np.uint8, chunks=(1, *shape), compression=GZIP_LEVEL
            )
            if relative:
                with h5py.File(relative.path(FILE), locking=False) as source:
                    _copy_pictures(source[_IMAGES][view.name], target)
            else:
                _write_pictures(member, view, target)


def _write_steps(file: h5py.File, steps: Steps, layout: Layout) -> None:
    for group, values in steps.vectors.items():
        dataset = file.create_dataset("observations/qpos" if group == "state" else group, data=values)
        dataset.attrs.update(names=layout.names(group), parts=json.dumps(layout.parts(group)))
    for feature in layout.group("observations"):
        dataset = file.create_dataset(f"observations/{feature.name}", data=steps.observations[feature.name])
        dataset.attrs["names"] = feature.names
    if "qvel" not in steps.observations:
        dataset = file.create_dataset("observations/qvel", data=_velocity(steps.vectors["state"], float(layout.rate)))
        dataset.attrs["names"] = layout.names("state")
    file["observations/qvel"].attrs["derived"] = "qvel" not in steps.observations
    file["step"], file["time_ns"], file["reward"] = steps.step, steps.time_ns, steps.reward
    for source, stamps in steps.source_ns.items():
        file[f"source_ns/{source.replace('.', '/', 1)}"] = stamps


def _velocity(state: Array, fps: float) -> Array:
    if len(state) < 2:
        return np.zeros_like(state)
    positions = state.astype(float)
    wraps = abs(positions).max(axis=0) < math.pi + 1e-3
    positions[:, wraps] = np.unwrap(positions[:, wraps], discont=1.5 * math.pi, axis=0)
    velocity: Array = (np.gradient(positions, axis=0) * fps).astype(np.float32)
    return velocity


def _write_facts(file: h5py.File, member: Member, own: dict[str, object]) -> None:
    labels = {name: value for name, value in member.facts["labels"].items() if len(name) < 256}
    # A label never takes the place of lineage, or of an attribute that a loader acts on.
    for name, value in (labels | {"compress": None} | member.facts | own).items():
        if isinstance(value, list) and all(isinstance(item, str) for item in value) and len(value) < 1000:
            file.attrs[name] = np.array(value, h5py.string_dtype())
        elif isinstance(value, list | dict):
            file.attrs[name] = json.dumps(value, ensure_ascii=False)
        elif value is not None:
            file.attrs[name] = value


def _write_pictures(member: Member, view: View, target: h5py.Dataset) -> None:
    last, chunk = None, b""
    for step, picture in enumerate(member.content.pictures(view.source)):
        if picture is not last:
            last, chunk = picture, zlib.compress(picture.rgb((view.width, view.height)).data, GZIP_LEVEL)
        target.id.write_direct_chunk((step, 0, 0, 0), chunk)


def _copy_pictures(source: h5py.Dataset, target: h5py.Dataset) -> None:
    for step in range(len(source)):
        target.id.write_direct_chunk((step, 0, 0, 0), source.id.read_direct_chunk((step, 0, 0, 0))[1])
