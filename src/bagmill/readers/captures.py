"""The way into the readers, for a capture that is either a bag or an episode of a set."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from bagmill.allocator import keep_freed_memory
from bagmill.media.encoders import Copies
from bagmill.media.packets import Packets
from bagmill.media.picture import Picture
from bagmill.model.episode import Times
from bagmill.model.labels import date_among
from bagmill.project.named_files import NamedFiles
from bagmill.project.profile import Profile
from bagmill.readers.datasets import pictures as dataset_pictures
from bagmill.readers.datasets import signals as dataset_signals
from bagmill.readers.datasets.episode_arrays import EpisodeArrays
from bagmill.readers.datasets.episode_ref import ReaderInput, described, holds_arrays
from bagmill.readers.datasets.identity import identity_of
from bagmill.readers.messages import packets as message_packets
from bagmill.readers.messages import pictures as message_pictures
from bagmill.readers.messages import signals as message_signals
from bagmill.readers.messages.recording import Recording
from bagmill.readers.reading import Reading
from bagmill.readers.stream import Stream


class OwnDate(NamedTuple):
    rows_ns: int | None = None  # the time of its first row, if it is no bag
    label: Any = None  # `recorded_at` in its metadata


def open_capture(files: ReaderInput) -> Recording | EpisodeArrays:
    """Use as a context manager. Both kinds have `was_closed` and `log_times`."""
    return EpisodeArrays(files) if holds_arrays(files) else Recording(files)


def read_capture(
    files: ReaderInput, profile: Profile, named: NamedFiles | None = None, *, decode: bool = False
) -> Reading:
    """Pictures are judged by their headers, unless `decode` asks to try each one, which is slow."""
    keep_freed_memory()
    read = dataset_signals.read_signals if holds_arrays(files) else message_signals.read_signals
    return read(files, profile, named or NamedFiles(), decode=decode)


def read_pictures(files: ReaderInput, stream: Stream, frames: Iterable[int]) -> Iterator[Picture]:
    """These frames of a camera, in turn. A frame that is repeated comes as the same object."""
    read = dataset_pictures.read_pictures if holds_arrays(files) else message_pictures.read_pictures
    return read(files, stream, frames)


@contextmanager
def read_packets(files: ReaderInput, stream: Stream, frames: Times, copies: Copies) -> Iterator[Packets | None]:
    """The packets of these frames of a camera, if `copies` takes their source and they show just what is exported."""
    is_set = holds_arrays(files)
    is_taken = copies == "all" or (copies == "lerobot" and is_set and described(files).ref.layout == "lerobot")
    if not is_taken or stream.flip or stream.swaps_channels:
        yield None
        return
    with (dataset_pictures.read_packets if is_set else message_packets.read_packets)(files, stream, frames) as packets:
        yield None if not packets or stream.geometry.changes(packets.size) else packets


def read_date(files: ReaderInput) -> OwnDate | None:
    """What a capture says of its date, besides a bag's log times. None for an episode that cannot be read."""
    if holds_arrays(files):
        identity = identity_of(files, pictures=False)
        return identity and OwnDate(identity.start_ns, identity.recorded_at)
    with Recording(files) as recording:
        for _ in recording.batches(lambda _: False):
            pass  # metadata may come last
    return OwnDate(label=date_among(recording.metadata))
