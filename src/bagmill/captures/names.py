"""How recorders name their files."""

import re
from collections.abc import Iterable
from typing import NamedTuple

ROSBAG2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
SUFFIXES = (*ROSBAG2_SUFFIXES, ".bag", ".bag.active")
SIDECAR_SUFFIXES = (".json", ".yaml", ".yml")
LOG_SUFFIX = "-wal"

_SUFFIX = re.compile(r"\.((mcap|db3)(\.zstd)?|bag|bag\.active|json|ya?ml|h5|hdf5|parquet|csv|npz)$", re.IGNORECASE)
# Unless it is given a whole name, `rosbag record` puts the time at which each split began before its number.
_SPLIT = re.compile(r"(.*?)(\d{4}(?:-\d\d){5})?_([0-9]{1,9})", re.DOTALL)


class Split(NamedTuple):
    """A name like run_3.mcap."""

    prefix: str
    storage: str
    began: str
    number: int


def stem(name: str) -> str:
    return _SUFFIX.sub("", name)


def storage(name: str) -> str:
    """mcap, db3 or bag."""
    return name[len(stem(name)) + 1 :].lower().partition(".")[0]


def split_of(name: str) -> Split | None:
    found = _SPLIT.fullmatch(stem(name))
    return Split(found[1], storage(name), found[2] or "", int(found[3])) if found else None


def natural_order(name: str) -> list[str | int]:
    """A sort key under which part_2 comes before part_10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def part_stems(capture: str, files: Iterable[str]) -> list[str]:
    """The stems of a capture's parts under its source. A capture is named for its folder, or for its first file."""
    parts = [printable(file) for file in files if file.lower().endswith(SUFFIXES)]
    is_folder = capture.rpartition("/")[2] not in parts[:1]
    folder = f"{capture}/" if is_folder else capture[: capture.rfind("/") + 1]
    return [folder + stem(part) for part in parts]


def printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
