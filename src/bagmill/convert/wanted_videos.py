"""Which videos of a camera the project's datasets need, so that one decoding serves them all."""

from collections.abc import Iterable
from fractions import Fraction

from bagmill.formats.names import flat_name
from bagmill.media.encoders import Encoder
from bagmill.media.video import can_encode
from bagmill.model.episode import CameraSpec
from bagmill.project.datasets import Dataset


class WantedVideos:
    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self._encoders = [
            (dataset, encoder)
            for dataset in datasets
            for options in dataset.formats.values()
            if (encoder := options.encoder)
        ]
        self._by_camera: dict[tuple[CameraSpec, int, int], tuple[Encoder, ...]] = {}

    def of(self, camera: CameraSpec, rate: Fraction) -> tuple[Encoder, ...]:
        """The encoders of the camera's videos as it is. A dataset with another size or rate makes its videos later."""
        if (key := (camera, rate.numerator, rate.denominator)) not in self._by_camera:
            size = camera.width, camera.height
            wanted = {
                encoder
                for dataset, encoder in self._encoders
                if not camera.is_depth
                and dataset.size in (None, size)
                and not dataset.thins(rate)
                and (dataset.rig_cameras is None or flat_name(camera) in dataset.rig_cameras)
                and can_encode(encoder, size)  # or else the format refuses the dataset
            }
            self._by_camera[key] = tuple(sorted(wanted))
        return self._by_camera[key]
