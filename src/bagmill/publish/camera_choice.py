"""Finds which of an episode's cameras a dataset's `cameras` keeps, and under which names."""

from collections.abc import Sequence
from dataclasses import replace

from bagmill.errors import DatasetError, did_you_mean, listed
from bagmill.formats.names import camera_name, flat_name
from bagmill.model.episode import CameraSpec, EpisodeSchema
from bagmill.project.datasets import Dataset


def chosen_cameras(settings: Dataset, schema: EpisodeSchema, others: Sequence[EpisodeSchema]) -> dict[CameraSpec, str]:
    """Each camera as the dataset names it, with its signal in the episode. `others` are the dataset's schemas."""
    if settings.cameras is None:
        return {camera: camera.signal for camera in schema.cameras}
    known, chosen = _names(schema), dict[CameraSpec, str]()
    elsewhere = {name for other in others for name in _names(other)}
    for name, aliases in settings.camera_aliases.items():
        if (alias := next((alias for alias in aliases if alias in known), None)) is None:
            # A mistyped name must not turn a camera black.
            typos = [alias for alias in aliases if alias not in elsewhere]
            hint = "".join(did_you_mean(alias, known) for alias in (typos if settings.pad else aliases))
            is_mistyped = any(did_you_mean(own, typos) for own in known if own not in (settings.rig_cameras or ()))
            if settings.pad and len(typos) < len(aliases) and not is_mistyped:
                continue
            raise DatasetError(
                f"`cameras` names {' or '.join(map(repr, aliases))}, but it has {listed(known)}.{hint} "
                "Correct the name, or leave it out with `where`."
            )
        for camera in (camera for camera in schema.cameras if alias in (camera.name, flat_name(camera))):
            own = name if alias == camera.name else camera_name(name, is_depth=True)
            chosen.setdefault(replace(camera, name=own), camera.signal)
    if isinstance(settings.cameras, dict):
        _check_names(chosen, schema)
        return dict(sorted(chosen.items(), key=lambda pair: pair[0].is_depth))
    return {camera: camera.signal for camera in schema.cameras if camera in chosen}


def _names(schema: EpisodeSchema) -> list[str]:
    return list(dict.fromkeys(name for camera in schema.cameras for name in (camera.name, flat_name(camera))))


def _check_names(cameras: dict[CameraSpec, str], schema: EpisodeSchema) -> None:
    names = [*map(flat_name, cameras), *(part.name for part in schema.group("observations"))]
    for name in (name for name in names if names.count(name) > 1):
        raise DatasetError(
            f"`cameras` gives a camera the name {name!r}, which an observation or a depth camera has too. "
            "Choose another name."
        )
