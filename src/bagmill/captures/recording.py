"""A capture's files, open as one stream of messages."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Self

from bagmill.captures import bag_file, mcap_file, rosbag2
from bagmill.captures.messages import LOOSE, Channel, Container, Damage, Loss, Message, Place, Wanted
from bagmill.errors import CaptureError


class Recording:
    """Use as a context manager. `channels`, `metadata` and `damage` are complete once `messages` has been read."""

    def __init__(self, paths: Sequence[Path], definitions: Mapping[str, str] | None = None) -> None:
        """`definitions` are the user's .msg texts by type, such as `pkg/msg/Type`, for channels that carry none."""
        self._paths = [path for path in paths if path.name != rosbag2.METADATA_FILE]
        self._folder = next((rosbag2.read_metadata(path) for path in paths if path not in self._paths), None)
        self._stack = ExitStack()
        self._open: tuple[int, BinaryIO, Container] | None = None
        # Frames that were logged out of order step back and forth between neighbouring chunks.
        self._block = lru_cache(maxsize=2)(lambda file, position: self._container(file)[1].block(position))
        self.channels: list[Channel] = []
        self.metadata: dict[str, str] = {}
        self.damage: list[str] = []
        self.losses: list[Loss] = []  # stretches within the recording that damage took
        self.is_cut = False  # whether its end is lost

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._block.cache_clear()
        self._stack.close()

    def was_closed(self) -> bool:
        try:
            return not self._missing() and all(self._container(n)[1].was_closed() for n in range(len(self._paths)))
        except CaptureError:
            return False

    def messages(self, wanted: Wanted = lambda _: True) -> Iterator[Message]:
        """The wanted messages in file order, which need not be time order. All that is whole is kept."""
        self.damage = [f"its part {name} is missing" for name in self._missing()]
        self.is_cut = bool(self.damage)
        for number, path in enumerate(self._paths):
            _, container = self._container(number)
            try:
                yield from container.messages(wanted)
            except Damage as damage:
                self.damage.append(f"{path.name}: {damage}" if len(self._paths) > 1 else str(damage))
                self.is_cut = True
            self.channels.extend(container.channels.values())
            for name, values in container.metadata:
                self.metadata.update(rosbag2.custom_data(values) if name == rosbag2.METADATA_RECORD else values)
        if self._folder:
            self.metadata.update(self._folder.custom_data)

    def fetch(self, place: Place) -> memoryview:
        if place.block != LOOSE:
            return self._block(place.file, place.block)[place.offset : place.offset + place.size]
        file, _ = self._container(place.file)
        file.seek(place.offset)
        return memoryview(file.read(place.size))

    def _missing(self) -> list[str]:
        present = {path.name for path in self._paths}
        return [name for name in self._folder.parts if name not in present] if self._folder else []

    def _container(self, number: int) -> tuple[BinaryIO, Container]:
        # One file is open at a time, since a long recording can have more parts than a process has handles.
        if self._open is None or self._open[0] != number:
            self._stack.close()
            self._open = None
            file = self._stack.enter_context(self._paths[number].open("rb"))
            self._open = number, file, _container(file, number)
        return self._open[1:]


def _container(file: BinaryIO, number: int) -> Container:
    start = file.read(len(bag_file.MAGIC))
    if start.startswith(mcap_file.MAGIC):
        return mcap_file.McapFile(file, number)
    if start == bag_file.MAGIC:
        return bag_file.BagFile(file, number)
    found = f"it begins with {start!r}" if start else "it is empty"
    raise CaptureError(f"it is not an MCAP file or a ROS 1 bag of format 2.0: {found}. Copy it from the robot again.")
