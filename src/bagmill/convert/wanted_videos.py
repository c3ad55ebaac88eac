"""Which videos of a camera the project's datasets need, so that one decoding serves them all."""

from collections.abc import Iterable

from bagmill.formats.pictures import flat_name
from bagmill.formats.selection import encoder_of
from bagmill.media.encoders import Encoder
from bagmill.media.video import can_encode
from bagmill.model.episode import CameraSpec
from bagmill.project.datasets import Dataset


class WantedVideos:
    def __init__(self, datasets: Iterable[Dataset]) -> None:
        self._datasets = [each for each in datasets if "lerobot" in each.formats]
        self._by_view: dict[CameraSpec, tuple[Encoder, ...]] = {}

    def of(self, camera: CameraSpec) -> tuple[Encoder, ...]:
        """At the view's own size. A dataset that resizes it makes its own, and one that cannot have it is refused."""
        if camera not in self._by_view:
            found = {
                encoder_of(each.formats["lerobot"])
                for each in self._datasets
                if not camera.is_depth
                and each.size in (None, (camera.width, camera.height))
                and (each.cameras is None or flat_name(camera) in each.cameras)
            }
            self._by_view[camera] = tuple(
                each for each in sorted(found) if can_encode(each, (camera.width, camera.height))
            )
        return self._by_view[camera]
