"""How recorders name their files and topics."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

ROSBAG2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
SUFFIXES = (*ROSBAG2_SUFFIXES, ".bag", ".bag.active")
NO_PLAIN_FILE = "it is no plain file, or a link to nothing"
SIDECAR_SUFFIXES = (".json", ".yaml", ".yml")
LOG_SUFFIX = "-wal"

_NUMBERS = re.compile(r"([0-9]+)")
_SUFFIX = re.compile(r"\.((mcap|db3)(\.zstd)?|bag|bag\.active|json|ya?ml|h5|hdf5|parquet|csv|npz)$", re.IGNORECASE)
# Unless it is given a whole name, `rosbag record` puts the time at which each split began before its number.
_SPLIT = re.compile(r"(.*?)(\d{4}(?:-\d\d){5})?_([0-9]{1,9})", re.DOTALL)
# Since Lyrical, rosbag2 puts the number first, then the folder's name without its time, then the split's own time.
_ROSBAG2_TIME = r"_(\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d)"
_NUMBER_FIRST = re.compile(rf"([0-9]{{1,9}})_(.*){_ROSBAG2_TIME}", re.DOTALL)


class Split(NamedTuple):
    """A name like run_3.mcap, or 3_run_2026_05_23-10_30_00.mcap."""

    prefix: str
    storage: str
    began: str
    number: int
    number_first: bool = False

    def is_named_for(self, folder: str) -> bool:
        """Whether rosbag2 would give this name to a part in that folder."""
        folder = re.sub(f"{_ROSBAG2_TIME}$", "", folder) if self.number_first else folder
        return self.storage != "bag" and folder == self.prefix + ("" if self.number_first else self.began)

    @property
    def next_name(self) -> str:
        name = f"{self.number + 1}_{self.prefix}_*" if self.number_first else f"{self.prefix}_{self.number + 1}"
        return f"{name}.{self.storage}"


def stem(name: str) -> str:
    return _SUFFIX.sub("", name)


def file_stem(name: str) -> str:
    """The stem of a capture that is one file, also where only a reader plug-in knows its suffix."""
    return stem(name) if _SUFFIX.search(name) else posixpath.splitext(name)[0]


def folded(name: str) -> str:
    """A name without letter case, and in one Unicode normal form, since macOS changes both."""
    return (
        name.lower() if name.isascii() else unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).casefold())
    )


def storage(name: str) -> str:
    """The container that a file's name implies: mcap, db3 or bag."""
    return name[len(stem(name)) + 1 :].lower().partition(".")[0]


def split_of(name: str) -> Split | None:
    if "_" not in name:
        return None
    if match := _NUMBER_FIRST.fullmatch(stem(name)):
        return Split(match[2], storage(name), match[3], int(match[1]), number_first=True)
    match = _SPLIT.fullmatch(stem(name))
    return Split(match[1], storage(name), match[2] or "", int(match[3])) if match else None


def natural_order(name: str) -> list[str | int]:
    """A sort key under which part_2 comes before part_10."""
    parts: list[Any] = _NUMBERS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts


def part_stems(capture: str, files: Iterable[str]) -> list[str]:
    """The stems of a capture's parts under its source. A capture is named for its folder, or for its first file."""
    parts = [printable(file) for file in files if file.lower().endswith(SUFFIXES)]
    is_folder = capture.rpartition("/")[2] not in parts[:1]
    folder = f"{capture}/" if is_folder else capture[: capture.rfind("/") + 1]
    return [folder + stem(part) for part in parts]


def printable(name: str) -> str:
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def same_topic(topic: str) -> str:
    """A topic's one spelling. ROS 1 records `joint_states` or `/joint_states`, as it was typed."""
    return "/" + topic.lstrip("/")
