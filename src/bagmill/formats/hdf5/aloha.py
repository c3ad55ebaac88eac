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

_IMAGES, _DEPTH = "observations/images", "observations/depth"


def write_episode(member: Member, layout: Layout, version: str, relative: Result | None, draft: Draft) -> None:
    with h5py.File(draft.folder / FILE, "w", locking=False) as file:
        _write_steps(file, Steps.of(member, layout), layout)
        _write_facts(file, member, {"sim": False, "fps": float(layout.rate), "format_version": version})
        file.create_group(_IMAGES)
        for view in layout.views:
            path = f"{_DEPTH if view.is_depth else _IMAGES}/{view.name}"
            shape, dtype = ((view.height, view.width), "<u2") if view.is_depth else ((view.height, view.width, 3), "u1")
            target = file.create_dataset(
                path, (member.steps, *shape), dtype, chunks=(1, *shape), compression=GZIP_LEVEL
            )
            if view.is_depth:
                target.attrs["unit"] = "mm"
            if relative:
                with h5py.File(relative.path(FILE), locking=False) as source:
                    _copy_pictures(source[path], target)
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
    file.update(step=steps.step, time_ns=steps.time_ns, **steps.signals)
    for source, stamps in steps.source_ns.items():
        file[f"source_ns/{source.replace('.', '/', 1)}"] = stamps


def _velocity(state: Array, fps: float) -> Array:
    if len(state) < 2:
        return np.zeros(state.shape, np.float32)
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
    last, chunk, size = None, b"", (view.width, view.height)
    for step, picture in enumerate(member.content.pictures(view.source)):
        if picture is not last:
            pixels = picture.depth_mm(size) if view.is_depth else picture.rgb(size)
            last, chunk = picture, zlib.compress(pixels.astype(target.dtype, copy=False).data, GZIP_LEVEL)
        target.id.write_direct_chunk(_corner(target, step), chunk)


def _copy_pictures(source: h5py.Dataset, target: h5py.Dataset) -> None:
    for step in range(len(source)):
        corner = _corner(target, step)
        target.id.write_direct_chunk(corner, source.id.read_direct_chunk(corner)[1])


def _corner(pictures: h5py.Dataset, step: int) -> tuple[int, ...]:
    return step, *[0] * (pictures.ndim - 1)
