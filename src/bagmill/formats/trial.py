"""A few steps of a capture, from which each format works out the space that it will take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bagmill.formats.options import FormatOptions
from bagmill.formats.pictures import picture_files
from bagmill.formats.steps import exported_dtype
from bagmill.media.encoders import Copies, Encoder
from bagmill.media.picture import Picture
from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema

BURST_STEPS = Encoder.gop  # pictures are sampled in runs of this many steps, as a video's size depends on its motion


@dataclass(frozen=True)
class Trial:
    schema: EpisodeSchema  # with only the cameras that the format holds, at the dataset's size
    episode: Episode  # one of the capture's
    pictures: Mapping[str, Sequence[Picture]]  # by signal
    instruction: str  # as the capture gives it
    # Of all the captures that this one stands for.
    episodes: float
    steps: float
    copied_bytes: Callable[[str, Copies], float] = lambda signal, copies: (
        0
    )  # a step, of a camera that keeps its packets

    def file_bytes(self, camera: CameraSpec) -> float:
        """All of a camera's pictures as JPEG or PNG files."""
        pictures = self.pictures[camera.signal]
        return sum(map(len, picture_files(pictures, camera))) / len(pictures) * self.steps


class Estimate(NamedTuple):
    published: float  # the bytes of the format's folder
    working: float = 0  # what the store keeps besides, so that a later version can be made quickly


Estimator = Callable[[Trial, FormatOptions], Estimate]


def as_files(trial: Trial, _: FormatOptions) -> Estimate:
    """For a format that has no estimator: the numbers, and the pictures as JPEG files."""
    return Estimate(trial.steps * number_bytes(trial.schema) + sum(map(trial.file_bytes, trial.schema.cameras)))


def number_bytes(schema: EpisodeSchema, *groups: str) -> int:
    """The bytes of one step's values as they are exported, of all groups or only these."""
    features = (feature for feature in schema.features if feature.group in groups or not groups)
    return sum(len(feature.names) * np.dtype(exported_dtype(feature, schema)).itemsize for feature in features)
