"""Turns a camera's latest message into the picture that the profile made of a recorded one."""

from dataclasses import replace
from typing import Any

import numpy as np

from bagmill.adapter.handed_in import Handed
from bagmill.adapter.messages import Messages
from bagmill.convert.plugin_pictures import PictureChange
from bagmill.errors import AdapterError, CaptureError, listed
from bagmill.media.compressed import compressed_picture
from bagmill.media.picture import BadPictureError, Picture, video_picture
from bagmill.media.streams.codecs import CODECS, PacketDecoder
from bagmill.model.episode import Array, CameraSpec
from bagmill.project.mappings import CameraMapping
from bagmill.publish.setup import CameraSetup
from bagmill.readers.messages.collectors.picture_messages import codec_of, data_of, is_picture, picture_of
from bagmill.readers.names import same_topic
from bagmill.readers.stream import Stream


class LiveCamera:
    def __init__(self, camera: CameraSpec, mapping: CameraMapping, setup: CameraSetup, handed: Handed) -> None:
        """`camera` is as the robot's own episodes have it."""
        self.camera, self.mapping, self._sizes = camera, mapping, setup.sizes
        self._stream = Stream.from_json(setup.stream, np.empty((0, 0), np.int64))
        plugin = handed(mapping.plugin, camera.signal) if mapping.plugin else None
        self._change = PictureChange(plugin, (camera.width, camera.height)) if plugin else None
        self._video: _LiveVideo | None = None

    def __call__(self, messages: Messages) -> Picture | None:
        """None if no message was given."""
        if not (given := [message for topic in self.mapping.topic for message in messages.get(same_topic(topic), ())]):
            return None
        try:
            recorded, swaps = self._recorded(given)
        except (BadPictureError, CaptureError) as error:
            raise self.failure(error) from error
        if recorded.size not in self._sizes:
            sizes = listed(f"{width}x{height}" for width, height in self._sizes)
            raise AdapterError(
                f"{self._title} has {recorded.size[0]}x{recorded.size[1]} pixels, but it was recorded at {sizes}. "
                "Set the camera to that size, and give its picture uncropped."
            )
        if recorded.kind == ("colour" if self.camera.is_depth else "depth"):
            raise AdapterError(f"{self._title} holds {recorded.kind}, unlike what was recorded. Check the topic.")
        picture = replace(self._stream, swaps_channels=swaps).shown(recorded)
        return next(self._change.of([picture])) if self._change else picture

    def failure(self, error: Exception) -> AdapterError:
        return AdapterError(f"{self._title} cannot be decoded: {error}")

    @property
    def _title(self) -> str:
        return f"The picture of {self.camera.signal} ({listed(self.mapping.topic)})"

    def _recorded(self, messages: list[Any]) -> tuple[Picture, bool]:
        """The newest picture, and whether its red and blue must be swapped. A message states their order itself."""
        if is_picture(message := messages[-1]) or not isinstance(data := getattr(message, "data", None), np.ndarray):
            if not (codec := codec_of(message)):
                return picture_of(message), False
            self._video = self._video or _LiveVideo(codec)
            return self._video.newest([bytes(data_of(message)) for message in messages]), False
        if data.ndim == 1:
            return compressed_picture("", data_of(message)), False
        return self._of_pixels(data), self.mapping.channels == "bgr"

    def _of_pixels(self, pixels: Array) -> Picture:
        size = pixels.shape[1], pixels.shape[0]
        if self.camera.is_depth and pixels.size == size[0] * size[1]:
            return Picture("array", size, lambda: pixels.reshape(pixels.shape[:2]), "depth")
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
            wanted = "(height, width)" if self.camera.is_depth else "uint8 of the shape (height, width, 3)"
            raise BadPictureError(f"it is {pixels.dtype} of the shape {pixels.shape}, but {wanted} is expected.")
        return Picture("array", size, lambda: pixels)


class _LiveVideo:
    """Decodes a video topic, of which it must be given every packet."""

    def __init__(self, codec: str) -> None:
        self._codec, self._scanner = codec, CODECS[codec].scanner()
        self._decoder: PacketDecoder | None = None
        self._picture: Picture | None = None
        self._last, self._count = b"", 0

    def newest(self, packets: list[bytes]) -> Picture:
        # A caller may keep a few packets, and give some of them again.
        fresh = packets[::-1].index(self._last) if self._last in packets else len(packets)
        for self._last in packets[len(packets) - fresh :]:
            try:
                self._add(self._last)
            except BadPictureError:
                self._decoder = self._picture = None
        if self._picture is None:
            raise BadPictureError("its video waits for a key frame. Give a list of every packet since the last call.")
        return self._picture

    def _add(self, data: bytes) -> None:
        if (packet := self._scanner.scan(data)) is None:
            return
        if packet.follows is False and not packet.is_key:
            raise BadPictureError("a packet was lost")
        self._decoder = self._decoder or (PacketDecoder(self._codec) if packet.is_key else None)
        self._count += 1
        for frame in self._decoder.decode(self._count, self._scanner.parameters, data) if self._decoder else ():
            if self._decoder and self._decoder.is_damaged(frame):
                raise BadPictureError("a frame is damaged")
            self._picture = video_picture(self._codec, frame)
