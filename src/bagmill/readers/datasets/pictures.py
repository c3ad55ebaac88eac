"""The pictures of a set's episode, fetched by row."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np
from isal.isal_zlib import crc32

from bagmill.errors import CaptureError
from bagmill.heartbeat import beat
from bagmill.media.colour import rgb_of_frame
from bagmill.media.compressed import compressed_picture
from bagmill.media.packets import Packets
from bagmill.media.picture import BadPictureError, Picture, checked_size, video_picture
from bagmill.media.raw import raw_picture
from bagmill.media.streams.index import BROKEN
from bagmill.model.episode import Times
from bagmill.project.mappings import CameraMapping
from bagmill.readers.camera_check import CameraCheck
from bagmill.readers.datasets.contents import PictureColumn
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput, files_in
from bagmill.readers.datasets.topics import ArrayTopic, interleaved
from bagmill.readers.message import LOOSE, Channel, MessageLocation
from bagmill.readers.signal import SampleTimes, Signal, Track
from bagmill.readers.stream import PLACE_COLUMNS, Stream, changed_since_archived, without_resent


def picture_of(column: PictureColumn, row: int, content: bytes) -> Picture:
    """The pixels are decoded only when they are used."""
    form, distances = column.form, column.distances
    if decode := column.decode_frame:
        size, pixels = checked_size(form["width"], form["height"]), distances or rgb_of_frame
        return Picture(column.encoding, size, lambda: pixels(decode(row)), "depth" if distances else "colour")
    if column.decode_pixels:
        return Picture(column.encoding, checked_size(form["width"], form["height"]), partial(column.decode_pixels, row))
    if "step" not in form:
        file = compressed_picture(column.encoding, memoryview(content))
        return file.mapped(distances) if distances and file.kind == "depth" else file
    size, big_endian = (form["width"], form["height"]), bool(form.get("is_bigendian"))
    return raw_picture(column.encoding, interleaved(column, content), size, form["step"], big_endian=big_endian)


class CameraRows:
    """Notes which rows of a camera's topics hold a sound picture, without keeping their pixels."""

    def __init__(self, signal: str, mapping: CameraMapping, *, decode: bool) -> None:
        self._mapping, self.camera = mapping, CameraCheck(signal, mapping, decode=decode)
        self._descriptions: list[Channel] = []
        self._places: Times = np.zeros((0, PLACE_COLUMNS), np.int64)
        self._tracks: list[Track] = []
        self._dropped: Counter[str] = Counter()
        self._read_as: str | None = None  # the order of colours that the decoder takes the pictures to have
        self._order = mapping.channels  # the order that they have, by the profile or else by their layout

    def add(self, topic: ArrayTopic, times: SampleTimes) -> None:
        if not isinstance(column := topic.column, PictureColumn):
            raise CaptureError(f"it holds {topic.type}, not pictures. Choose an Image, CompressedImage or video topic.")
        if column.turn and self._mapping.rotate is None and not self._tracks:
            self.camera.geometry = replace(self.camera.geometry, rotate=column.turn())
        rows, places = [], []
        for row in range(len(topic.log_ns)):
            beat()
            content, stamp = topic.content(row), topic.stamp_bytes(row)
            try:
                picture = picture_of(column, row, content)
                self.camera.check_picture(picture, column.encoding)
            except BadPictureError:
                self._dropped[BROKEN] += 1
                continue
            self.camera.check_size(picture.size)
            location = MessageLocation(topic.number, LOOSE, row, len(stamp) + len(content))
            places.append((len(self._descriptions), *location, crc32(content, crc32(stamp))))
            rows.append(row)
        if rows:
            order, log_ns, stamp_ns = (values[rows] for values in times)
            frames = len(self._places) + without_resent(np.array(places), stamp_ns)
            self._tracks.append(Track(topic.name, order, log_ns, stamp_ns, frames[:, None], (0,)))
            self._places = np.vstack([self._places, places])
            self._descriptions.append(topic.description)
            self._read_as = self._read_as or ("bgr" if "compressed rgb" in column.encoding else "rgb")
            self._order = self._order or column.form.get("channels")

    @property
    def heard_nothing(self) -> bool:
        return not (self._tracks or self._dropped)

    def signal(self) -> Signal:
        if self._tracks:
            self.camera.finish()
        return Signal(("frame",), tuple(self._tracks), dropped=self._dropped)

    def stream(self) -> Stream:
        return Stream(
            tuple(self._descriptions),
            self._places,
            self.camera.geometry,
            depth_scale=self._mapping.scale,
            swaps_channels=self._order not in (None, self._read_as),
            flip=self._mapping.flip,
        )


def read_pictures(files: ReaderInput, stream: Stream, frames: Iterable[int]) -> Iterator[Picture]:
    with EpisodeArrays(files) as episode:
        last = None
        for frame in map(int, frames):
            if frame != last:
                _, *location, crc = stream.places[frame].tolist()
                if (recorded := _fetched(episode, MessageLocation(*location), crc)) is None:
                    raise changed_since_archived(files_in(files)[0])
                last, picture = frame, stream.shown(recorded)
            beat()
            yield picture


@contextmanager
def read_packets(files: ReaderInput, stream: Stream, frames: Times) -> Iterator[Packets | None]:
    """None unless the frames follow each other in one video file, and can be cut out of it."""
    topics, _, rows, _ = stream.places[frames, 1 : PLACE_COLUMNS - 1].T
    if b"video file" not in stream.channels[0].schema or np.ptp(topics) or np.any(np.diff(rows) != 1):
        yield None
        return
    with EpisodeArrays(files) as episode:
        column = episode.topics[topics[0]].column
        stretch = column.packets if isinstance(column, PictureColumn) else None
        yield stretch(range(rows[0], rows[-1] + 1)) if stretch else None


def _fetched(episode: EpisodeArrays, location: MessageLocation, crc: int) -> Picture | None:
    """None if the row no longer holds the picture that had this CRC."""
    row = location.offset
    try:
        topic = episode.topics[location.file]
        content = topic.content(row)
    except (CaptureError, IndexError):
        return None
    if not isinstance(column := topic.column, PictureColumn) or crc32(content, crc32(topic.stamp_bytes(row))) != crc:
        return None
    if column.decode_frame:
        # Decoded now, since a picture may outlive its file's handle. A broken frame raises again when it is used.
        with suppress(CaptureError):
            frame = column.decode_frame(row)
            if column.distances:
                return replace(picture_of(column, row, content), decode=partial(column.distances, frame))
            return video_picture(column.encoding, frame)
    if column.decode_pixels:
        with suppress(BadPictureError):
            pixels = column.decode_pixels(row)
            return replace(picture_of(column, row, content), decode=lambda: pixels)
    return picture_of(column, row, content)
