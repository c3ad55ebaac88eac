"""The space that an HDF5 export takes."""

import io

import h5py

from bagmill.formats.hdf5.aloha import swapped_jpeg
from bagmill.formats.hdf5.options import Hdf5Options
from bagmill.formats.hdf5.pictures import create_pictures, write_pictures
from bagmill.formats.options import FormatOptions
from bagmill.formats.trial import Estimate, Trial, number_bytes
from bagmill.model.episode import CameraSpec, EpisodeSchema

_EPISODE_BYTES, _SIGNAL_BYTES = 16_000, 1_200  # headers, names and facts
_SET_BYTES, _STEP_BYTES = 3_000, 20
_CHUNK_BYTES = 90  # a picture's entry in the index of chunks


def estimate(trial: Trial, options: FormatOptions) -> Estimate:
    assert isinstance(options, Hdf5Options)
    has_one_file = options.layout not in (None, "aloha")
    count = trial.steps + trial.episodes * has_one_file  # those layouts hold the final observation too
    pictures = count * sum(_picture_bytes(trial, camera, options) for camera in trial.schema.cameras)
    numbers = _SET_BYTES + bytes_without_pictures(trial.schema, options, trial.episodes, trial.steps)
    # A layout with one file copies each episode's pictures from a file of their own.
    return Estimate(numbers + pictures, pictures * has_one_file)


def bytes_without_pictures(schema: EpisodeSchema, options: Hdf5Options, episodes: float, steps: float) -> float:
    a_step = _STEP_BYTES + number_bytes(schema) + 8 * len(schema.signals) + _CHUNK_BYTES * len(schema.cameras)
    if options.layout == "robomimic":
        a_step += number_bytes(schema, "state", "observations")  # as `next_obs`
    elif options.layout != "maniskill" and "observations.qvel" not in schema.signals:
        a_step += number_bytes(schema, "state")  # its velocities
    return steps * a_step + episodes * (_EPISODE_BYTES + _SIGNAL_BYTES * len(schema.signals))


def _picture_bytes(trial: Trial, camera: CameraSpec, options: Hdf5Options) -> float:
    pictures = trial.pictures[camera.signal]
    if options.images == "jpeg" and not camera.is_depth:
        return max(len(swapped_jpeg(picture, camera)) for picture in pictures)  # all are padded to the longest
    with h5py.File(io.BytesIO(), "w") as file:
        target = create_pictures(file, "pictures", camera, len(pictures[::2]), options.compression)
        write_pictures(pictures[::2], camera, target)
        file.flush()
        return float(target.id.get_storage_size() / len(target))
