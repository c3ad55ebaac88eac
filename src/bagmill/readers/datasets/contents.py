"""What every reader of arrays hands back."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bagmill.errors import CaptureError
from bagmill.readers import lfs
from bagmill.readers.files import AnyFile
from bagmill.readers.limits import MAX_MESSAGE
from bagmill.readers.stepping import NamedPart
from bagmill.remote.server import GoneError, RemoteError

Array = NDArray[Any]

MAX_ROWS = 5_000_000
MAX_ARRAY_BYTES = 1 << 30  # of one array in one episode, pictures aside
MAX_ARRAYS = 5_000  # in one episode
MAX_EPISODES = 1_000_000  # in one file
MAX_METADATA_BYTES = 256 << 20
_LARGEST_GRID = 1024

SERVER_ERRORS = RemoteError, GoneError  # these say nothing about the file


class UnfinishedError(CaptureError):
    """An episode's files disagree or are empty, as they may while they are being copied."""


@dataclass(frozen=True)
class ArrayColumn:
    """Numbers or texts, with a row for each sample."""

    values: Array
    names: Sequence[str] | None = None
    times_ns: Array | None = None

    @property
    def count(self) -> int:
        return len(self.values)


@dataclass(frozen=True)
class PictureColumn:
    """Pictures that are read one at a time."""

    count: int
    form: dict[str, Any]  # their `format`, or their `encoding` and size; a part of the episode's identity
    read: Callable[[int], bytes]  # a picture's stored bytes; for a frame of a video file, its packet's CRC
    times_ns: Array | None = None
    shown_s: Array | None = None  # of a video: when each frame is shown, from where the episode begins in it
    numbers: Array | None = None  # of picture files: the number in each one's name
    rows: Array | None = None  # the row that each belongs to, unless picture k belongs to row k
    assumed_channels: str | None = None  # rgb or bgr, where the file may have either
    decode_frame: Callable[[int], Any] | None = None  # of a video file
    packets: Callable[[range], Any] | None = None  # of a video file: these frames' own `Packets`, if they can be kept
    turn: Callable[[], int] | None = None  # of a video file: the degrees clockwise by which players turn it
    runs_on: bool = False  # a video that begins with the rows, and was stopped some time after them
    extra: int = 0  # the frames beyond its rows, of a video that is refused for those alone
    decode_pixels: Callable[[int], Array] | None = None  # RGB, where `read` gives a compressed chunk
    # Of depth in a set's own coding: gives metres or integer millimetres from a video's frame or a file's pixels.
    distances: Callable[[Any], Array] | None = None

    @property
    def encoding(self) -> str:
        return str(self.form.get("encoding") or self.form["format"])

    @property
    def problem(self) -> str | None:
        return self.form.get("problem")

    def refused(self, problem: str) -> "PictureColumn":
        """The problem fails the episode only if the profile reads these pictures."""
        return replace(self, form=self.form | {"problem": problem})


Table = dict[str, ArrayColumn | PictureColumn]


@dataclass
class Contents:
    """One episode. An array with one row more than `steps` ends with the final observation."""

    topics: Table = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)
    steps: int | None = None  # None if its arrays have times of their own, and must be aligned
    fps: float | None = None  # as the file states it
    fps_is_measured: bool = False  # the rate comes from timestamps, so it is only approximate
    # By topic, why it was left out; that matters only if the profile reads it.
    unread: dict[str, str] = field(default_factory=dict)
    final_is_repeated: bool = False  # the layout needs a final observation, so the last row was written twice
    annotations: dict[str, Array] = field(default_factory=dict)  # by name, with a value for each step
    annotation_topics: list[str] = field(default_factory=list)  # the topics that they come from
    plain_columns: dict[str, str] = field(default_factory=dict)  # topics of the annotations that a mapping replaces
    known_by: tuple[dict[str, Any], float | None] | None = None  # the labels and rate in its identity, if others
    # What the set says of all its episodes. Neither is a part of an episode's identity.
    set_labels: dict[str, str] = field(default_factory=dict)
    parts: tuple[NamedPart, ...] = ()
    exported: dict[str, Any] | None = None  # if bagmill exported it, its attributes, with `action_convention`


def check_array(name: str, shape: Sequence[int], itemsize: int) -> None:
    if shape and (shape[0] > MAX_ROWS or math.prod(shape) * itemsize > MAX_ARRAY_BYTES):
        raise CaptureError(
            f"its array {name!r:.100} has the shape {tuple(shape)}, over the limit of {MAX_ROWS:,} rows and "
            f"{MAX_ARRAY_BYTES >> 30} GiB. Split the episode."
        )


def check_count(count: int, most: int, what: str) -> None:
    if count > most:
        raise CaptureError(f"it has over {most:,} {what}, which is the limit. Split it.")


def stated_rate(value: Any) -> float | None:
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    return float(value) if is_number and 0.01 <= value <= 10_000 else None


def raw_form(name: str, shape: Sequence[int], dtype: np.dtype[Any]) -> dict[str, Any] | None:
    """How an array's rows look as pictures, or None if they are plain numbers."""
    if len(shape) not in (2, 3) or min(shape[:2]) < 2:
        return None
    if len(shape) == 2 and math.prod(shape) <= _LARGEST_GRID and not re.search("im(age|g)|cam|depth", name.lower()):
        return None  # numbers such as a tactile pad's, which a video would not keep
    if len(shape) == 3 and shape[0] == 3 and shape[2] > 4 and dtype == np.uint8:  # as PyTorch holds them
        return {"encoding": "rgb8", "height": int(shape[1]), "width": int(shape[2]), "step": 0, "planes": 3}
    channels, kind = shape[2] if len(shape) == 3 else 1, f"{dtype.kind}{dtype.itemsize}"
    if "depth" in name.lower() and channels == 1:
        encoding = {"u2": "16UC1", "i2": "16UC1", "f4": "32FC1", "f8": "64FC1"}.get(kind)
    else:
        encoding = {1: "mono8", 3: "rgb8", 4: "rgba8"}.get(channels) if kind == "u1" else None
    if encoding is None:
        return None
    size = {"height": int(shape[0]), "width": int(shape[1]), "step": int(shape[1]) * channels * dtype.itemsize}
    return {"encoding": encoding, "is_bigendian": dtype.byteorder == ">", **size}


def file_form(name: str) -> dict[str, Any]:
    """The form of pictures that are each a JPEG, PNG, WebP or TIFF file."""
    return {"format": "16UC1; png" if "depth" in name.lower() else "image file"}


def picture_file(files: Sequence[AnyFile], index: int) -> bytes:
    with files[index].open("rb") as file:
        return file.read(MAX_MESSAGE)


@contextmanager
def translated(what: str, files: Iterable[AnyFile] = ()) -> Iterator[None]:
    """Turn the many errors that libraries raise for a damaged file into a CaptureError.

    Errors of the operating system pass unchanged. The `files` are opened only to explain an error.
    """
    try:
        yield
    except (CaptureError, MemoryError, *SERVER_ERRORS):
        raise
    except Exception as error:
        if type(error).__module__ == "builtins" and getattr(error, "errno", None) not in (None, 22):
            raise
        if pointer := next(filter(lfs.is_pointer, files), None):
            raise lfs.refusal(pointer) from error
        cause = (str(error).strip().splitlines() or [""])[0]
        raise CaptureError(
            f"{what} is cut short, damaged or not what its name says ({type(error).__name__}: {cause:.200}). "
            "Copy it again."
        ) from error
