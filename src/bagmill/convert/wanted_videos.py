"""Which videos and sizes of a camera the project's datasets need, so that one decoding serves them all."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from bagmill.formats.names import flat_name
from bagmill.media.encoders import Encoder
from bagmill.media.shrunk import Rendition
from bagmill.model.episode import CameraSpec
from bagmill.project.datasets import Dataset


class _Wanted(NamedTuple):
    encoders: tuple[Encoder, ...]
    renditions: tuple[Rendition, ...]


class WantedVideos:
    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self._datasets = list(datasets)
        self._by_camera: dict[tuple[CameraSpec, int, int], _Wanted] = {}

    def of(self, camera: CameraSpec, rate: Fraction) -> tuple[Encoder, ...]:
        """The encoders of the camera's videos as it is. A dataset with another size or rate makes its videos later."""
        return self._wanted(camera, rate).encoders

    def renditions(self, camera: CameraSpec, rate: Fraction) -> tuple[Rendition, ...]:
        """The forms in which exports will ask for the camera's pictures."""
        return self._wanted(camera, rate).renditions

    def _wanted(self, camera: CameraSpec, rate: Fraction) -> _Wanted:
        if (key := (camera, rate.numerator, rate.denominator)) not in self._by_camera:
            own, encoders, renditions = Rendition((camera.width, camera.height), 1), set[Encoder](), set[Rendition]()
            for dataset in self._datasets:
                if dataset.rig_cameras is not None and flat_name(camera) not in dataset.rig_cameras:
                    continue
                rendition = Rendition(dataset.size or own.size, dataset.stride(rate))
                for options in dataset.formats.values():
                    if camera.is_depth:
                        renditions |= {rendition} if options.holds_depth else set()
                    elif not options.encoder or rendition != own:
                        renditions.add(rendition)
                    elif options.encoder.takes(own.size):  # or else the format refuses the dataset
                        encoders.add(options.encoder)
            self._by_camera[key] = _Wanted(tuple(sorted(encoders, key=repr)), tuple(sorted(renditions)))
        return self._by_camera[key]
