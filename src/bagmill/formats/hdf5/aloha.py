"""One episode as the ACT and ALOHA loaders read it."""

import json
import tempfile
from pathlib import Path

import h5py
import numpy as np

from bagmill.formats.hdf5 import names
from bagmill.formats.hdf5.attributes import with_names, write_annotations, write_facts, write_named
from bagmill.formats.hdf5.pictures import Compression, copy_pictures, create_pictures, write_pictures
from bagmill.formats.hdf5.simulators import write_simulator
from bagmill.formats.selection import Member
from bagmill.formats.steps import Steps
from bagmill.media.picture import Picture
from bagmill.model.columns import held_as, unwrapped
from bagmill.model.episode import Array, CameraSpec, EpisodeSchema
from bagmill.store.derived import Draft, Result

KIND, FILE = "hdf5", "episode.hdf5"


def write_episode(
    member: Member,
    schema: EpisodeSchema,
    version: str,
    relative: Result | None,
    draft: Draft,
    *,
    jpeg: bool,
    compression: Compression,
    sim: bool | None,
) -> None:
    with h5py.File(draft.folder / FILE, "w", locking=False) as file:
        _write_steps(file, Steps.of(member, schema), schema)
        attributes = {
            "sim": _is_simulated(member) if sim is None else sim,
            names.IS_COMPRESSED: jpeg or None,
            "fps": float(schema.rate),
            "format_version": version,
        }
        write_facts(file, member, attributes)
        write_simulator(file, member)
        file.create_group(names.IMAGES)
        compressed = sorted(
            (camera for camera in schema.cameras if jpeg and not camera.is_depth), key=lambda camera: camera.name
        )
        for camera in (camera for camera in schema.cameras if camera not in compressed):
            target = create_pictures(
                file, names.aloha_camera_path(camera), camera, member.steps, compression, flat_depth=True
            )
            if relative:
                with h5py.File(relative.path(FILE), locking=False) as earlier:
                    copy_pictures(earlier[names.aloha_camera_path(camera)], target)
            else:
                write_pictures(member.pictures(camera), camera, target)
        if compressed and relative:
            with h5py.File(relative.path(FILE), locking=False) as earlier:
                for path in (*map(names.aloha_camera_path, compressed), names.JPEG_LENGTHS):
                    earlier.copy(path, file, path)
        elif compressed:
            file[names.JPEG_LENGTHS] = np.array(
                [_write_jpegs(file, member, camera, draft.folder) for camera in compressed], "f4"
            )


def _is_simulated(member: Member) -> bool:
    """Unless `sim` is true, ACT shifts the actions by a step. The label comes from an imported ALOHA file."""
    return str(json.loads(member.row["labels"]).get("sim")).lower() in ("true", "1", "1.0")


def _write_steps(file: h5py.File, steps: Steps, schema: EpisodeSchema) -> None:
    for group, values in steps.vectors.items():
        write_named(file, names.aloha_path(group), values, schema, group)
    for feature in schema.group("observations"):
        write_named(file, names.aloha_path(feature.signal), steps.observations[feature.name], schema, feature.signal)
    if "qvel" not in steps.observations:
        velocity = _velocity(steps.vectors["state"], float(schema.rate))
        with_names(file, names.VELOCITY, velocity, schema.names("state"))
    file[names.VELOCITY].attrs[names.IS_DERIVED] = "qvel" not in steps.observations
    file.update(steps.times | steps.signals | steps.present)
    write_annotations(file, steps.annotations)


def _velocity(state: Array, fps: float) -> Array:
    if len(state) < 2:
        return np.zeros(state.shape, np.float32)
    return held_as(np.gradient(unwrapped(state), axis=0) * fps, "float32", "velocity")


def _write_jpegs(file: h5py.File, member: Member, camera: CameraSpec, folder: Path) -> list[int]:
    """Returns the JPEGs' lengths. Rows are as wide as the longest, so the JPEGs wait on disk until that is known."""
    last, jpeg, lengths = None, b"", []
    with tempfile.TemporaryFile(dir=folder) as spool:
        for picture in member.pictures(camera):
            if picture is not last:
                last, jpeg = picture, swapped_jpeg(picture, camera)
            lengths.append(spool.write(jpeg))
        target = file.create_dataset(
            names.aloha_camera_path(camera), (len(lengths), max(lengths)), "u1", chunks=(1, max(lengths))
        )
        spool.seek(0)
        for step, length in enumerate(lengths):
            target.id.write_direct_chunk((step, 0), spool.read(length).ljust(target.shape[1], b"\0"))
    return lengths


def swapped_jpeg(picture: Picture, camera: CameraSpec) -> bytes:
    """ALOHA's loader decodes with OpenCV, which gives BGR, and takes the result for RGB."""
    size = camera.width, camera.height
    return bytes(Picture(picture.encoding, size, lambda: picture.rgb(size)).with_red_and_blue_swapped().jpeg(size))
