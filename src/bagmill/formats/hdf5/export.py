"""The HDF5 writer. The default layout, aloha, has a file for each episode; robomimic and maniskill have one in all."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import h5py

from bagmill.converters import code_version
from bagmill.formats.contract import ExportContext, Files, Folders, Job, episode_job, file_bytes, folder_of, weighed
from bagmill.formats.hdf5 import aloha, maniskill, names, robomimic
from bagmill.formats.hdf5.estimate import bytes_without_pictures
from bagmill.formats.hdf5.options import Hdf5Options
from bagmill.formats.hdf5.single_file_frames import frames_job
from bagmill.formats.masks import with_bad_masks
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.selection import Member, Selection
from bagmill.model.episode import CameraSpec
from bagmill.store.derived import Derived, Draft

_SINGLE_FILES = {
    "robomimic": (robomimic.FILE, robomimic.write_set),
    "maniskill": (maniskill.FILE, maniskill.write_set),
}
_SET_KIND = "hdf5-set"
# A camera's own JPEG is encoded again at a higher quality, and padded to the longest.
_JPEG_GROWTH = 2.5
_LZF_GROWTH = 1.3  # against gzip


def episode_jobs(selection: Selection, derived: Derived) -> list[Job]:
    schema, options = selection.as_stored_by("hdf5").schema, selection.options_of(Hdf5Options)
    if options.layout in _SINGLE_FILES:
        return [
            frames_job(member, camera, options.compression) for member in selection.members for camera in schema.cameras
        ]
    write = partial(
        aloha.write_episode, jpeg=options.images == "jpeg", compression=options.compression, sim=options.sim
    )
    form = f"{options.images} {options.compression}"
    return [episode_job(aloha.KIND, write, member, schema, derived, form, options.sim) for member in selection.members]


def refusals(selection: Selection) -> Iterator[tuple[Member, str]]:
    if (layout := selection.options_of(Hdf5Options).layout) in _SINGLE_FILES:
        selection.need_action(f"the {layout} layout")
    if layout == "robomimic":
        yield from with_bad_masks(selection)


def estimate_bytes(selection: Selection, context: ExportContext) -> int:
    selection, has = selection.as_stored_by("hdf5"), context.derived.has
    schema, options, size = selection.schema, selection.options_of(Hdf5Options), 0.0

    def pictures(member: Member, camera: CameraSpec) -> float:
        clip = member.clips[camera.signal]
        sizes = weighed(clip, context)
        if options.images == "jpeg" and not camera.is_depth:
            padded: float = member.steps * sizes.get("longest_jpeg", 0) * (clip.scale or 1)
            return padded or file_bytes(clip, context) * _JPEG_GROWTH
        ratio: float = sizes["gzip_ratio"]
        ratio = {"none": 1, "lzf": min(1, _LZF_GROWTH * ratio)}.get(str(options.compression), ratio)
        return member.steps * camera.width * camera.height * (2 if camera.is_depth else 3) * ratio

    if options.layout not in _SINGLE_FILES:
        for member, job in zip(selection.members, episode_jobs(selection, context.derived), strict=True):
            if not has(job.kind, job.key):
                size += bytes_without_pictures(schema, options, 1, member.steps)
                size += sum(pictures(member, camera) for camera in schema.cameras)
        return int(size)
    for member in () if has(_SET_KIND, selection.key) else selection.members:
        size += bytes_without_pictures(schema, options, 1, member.steps)
        for camera in schema.cameras:
            job = frames_job(member, camera, options.compression)
            size += pictures(member, camera) * (1 if has(job.kind, job.key) else 2)
    return int(size)


def export(selection: Selection, context: ExportContext) -> Folders:
    selection = selection.as_stored_by("hdf5")
    # ACT trains on every file in its folder and below. The single files mark their held-out episodes.
    sides = [selection] if selection.options_of(Hdf5Options).layout in _SINGLE_FILES else selection.sides()
    return {folder_of("hdf5", side): _export_folder(side, context) for side in sides}


def _export_folder(selection: Selection, context: ExportContext) -> Files:
    version = code_version("hdf5")
    results = context.make(episode_jobs(selection, context.derived))
    if selection.options_of(Hdf5Options).layout in _SINGLE_FILES:
        write = partial(_write_set, selection, version, context.derived)
        trials = partial(_each_alone, selection, version, context.derived)
        whole = context.make_here(Job(_SET_KIND, selection.key, write, "its file", trials=trials))
        files = {path: whole.file(name) for path, name in whole.data["published"].items()}
    else:
        files = {names.EPISODE_FILE.format(index): result.file(aloha.FILE) for index, result in enumerate(results)}

    def describe(draft: Draft) -> None:
        selection.describe(draft.folder, "hdf5", version)

    described = context.make_here(Job("hdf5-meta", selection.result_key, describe, "its description"))
    return files | {DESCRIPTION_FILE: described.file(DESCRIPTION_FILE)}


def _each_alone(selection: Selection, version: str, derived: Derived) -> Iterator[Job]:
    for member in selection.members:
        alone = replace(selection, members=[member], checks=list)
        yield Job(_SET_KIND, "", partial(_write_set, alone, version, derived), member.about, member)


def _write_set(selection: Selection, version: str, derived: Derived, draft: Draft) -> None:
    name, write = _SINGLE_FILES[str(selection.options_of(Hdf5Options).layout)]
    with h5py.File(draft.folder / name, "w", locking=False) as file:
        file.attrs.update(
            dataset=selection.name, dataset_key=selection.key, format_version=version, fps=float(selection.schema.rate)
        )
        draft.data["published"] = write(file, selection, derived, draft.folder)
