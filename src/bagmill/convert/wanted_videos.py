"""Which videos of a camera the project's datasets need, so that one decoding serves them all."""

from collections.abc import Iterable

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
        self._by_camera: dict[CameraSpec, tuple[Encoder, ...]] = {}

    def of(self, camera: CameraSpec) -> tuple[Encoder, ...]:
        """The encoders of the camera's videos at its own size. A dataset that resizes it makes its videos later."""
        if camera not in self._by_camera:
            size = camera.width, camera.height
            wanted = {
                encoder
                for dataset, encoder in self._encoders
                if not camera.is_depth
                and dataset.size in (None, size)
                and (dataset.cameras is None or flat_name(camera) in dataset.cameras)
                and can_encode(encoder, size)  # or else the format refuses the dataset
            }
            self._by_camera[camera] = tuple(sorted(wanted))
        return self._by_camera[camera]
