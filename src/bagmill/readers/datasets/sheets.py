"""Tells a table of samples from a sheet of labels, statistics or calibration results, by what it holds."""

import re
import zipfile
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq

from bagmill.readers import lfs
from bagmill.readers.datasets.contents import translated
from bagmill.readers.datasets.episode_ref import PICTURE_SUFFIXES
from bagmill.readers.datasets.row_times import TIME
from bagmill.readers.datasets.table_files import csv_head, npy_header
from bagmill.readers.datasets.wanted import Wanted
from bagmill.readers.files import AnyFile
from bagmill.readers.names import stem

OF_A_ROBOT = re.compile(r"state|action|qpos|joint|obs|pos|^[qjxsa]_?\d", re.IGNORECASE)

BESIDE_BAGS = "it lies beside bags, and shows no robot's state or action"

_OF_AN_EPISODE = re.compile(
    r"state|action|qpos|joint|gripper|leader|follower|(?<![a-z])(obs|pos|cmd|q\d)(?![a-z])", re.I
)
_OF_CAPTURES = "its rows describe captures or episodes. To use them as labels, give it to `bagmill label --csv`"
_NAMED_ROWS = "its rows are named things and not moments, as in a calibration or a summary"
_STATISTICS = "it holds statistics, and no samples"
_NO_NUMBERS = "it holds no column of numbers"
_NO_SERIES = "it holds no series of samples"

_NAMES_A_CAPTURE = re.compile(r"(episode|ep|capture|demo|take|run|trial|file|bag)[_ ]?(id|name|index|number)?")
_NAMES_A_THING = re.compile(r"(joint|motor|servo|axis|camera|sensor|param|parameter)[_ ]?(id|name|index|number)?")
_STATISTIC = re.compile(r"(^|[._/ ])(mean|std|stddev|min|max|median)$|[._/]q(01|99)$|^(mean|std|min|max|avg)[._/ ]")
_NUMBER = re.compile(r"[-+\u2212]?[\d.,\s]+([eE][-+]?\d+)?|\[[-+\d\s.,eEnaif]*\]|\d{4}-\d\d-\d\d[T ].*")
_HEAD_ROWS = 30


@dataclass(frozen=True)
class _Head:
    """What a table's first rows hold."""

    rows: int
    numbers: list[str]  # the names of the columns that hold numbers
    cells: dict[str, list[str]]  # by column; empty for a column of arrays


def why_no_samples(path: AnyFile, names: list[str], wanted: Wanted) -> str | None:
    """Why a table is no episode or part of one, or None if it may be. `names` are its columns."""
    plain = [re.sub(r"[\s-]+", "_", name.lower()) for name in names]
    if {"capture_id", "capture_name"} & set(plain):
        return _OF_CAPTURES
    is_timed, is_read = any(map(TIME.fullmatch, names)), wanted.is_among(names)
    # Such a table is taken for an episode, so that converting it says what is wrong.
    lacks_header = len(names) > 1 and all(map(_NUMBER.fullmatch, names)) and not (wanted.has_bags and wanted.topics)
    if not names or lacks_header or (len(names) == 1 and lfs.is_pointer(path)):
        return None
    if is_timed and is_read and not any(map(_NAMES_A_CAPTURE.fullmatch, plain)):
        return None
    if not is_timed and 2 * sum(bool(_STATISTIC.search(name)) for name in plain) > len(plain):
        return _STATISTICS
    with translated(path.name, [path]):
        head = _head(path, names)
    is_robots = any(map(OF_A_ROBOT.search, names))
    if reason := _why_a_sheet(head, is_timed=is_timed, is_likely=is_read or (is_robots and not wanted.topics)):
        return reason
    if is_read:
        return None
    if wanted.topics and (wanted.has_bags or wanted.needs_messages or not is_timed):
        return wanted.why_not
    if head.rows and all(map(TIME.fullmatch, head.numbers)):
        return _NO_NUMBERS
    if wanted.has_bags and not any(map(_OF_AN_EPISODE.search, head.numbers)):
        return BESIDE_BAGS
    is_series = head.rows > 1 and 2 * len(head.numbers) > len(names)
    return None if is_timed or is_robots or is_series else _NO_SERIES


def _why_a_sheet(head: _Head, *, is_timed: bool, is_likely: bool) -> str | None:
    """Why a table is a sheet, in which some column gives each row its own name.

    `is_likely` says that the table has a robot's columns.
    """
    for place, (name, cells) in enumerate(head.cells.items()):
        if not cells or len(set(cells)) < len(cells) or any(cell.lower().endswith(PICTURE_SUFFIXES) for cell in cells):
            continue
        name, is_text, is_long = name.lower(), name not in head.numbers, head.rows == _HEAD_ROWS
        if len(cells) > 1 and all(stem(cell) != cell for cell in cells) and not (is_timed and is_likely and is_long):
            return _OF_CAPTURES
        if _NAMES_A_CAPTURE.fullmatch(name) and not is_likely:
            return _OF_CAPTURES if len(cells) > 1 or not is_timed else None
        is_named = (place == 0 and is_text and len(cells) > 1) or (_NAMES_A_THING.fullmatch(name) and _are_keys(cells))
        if is_named and not is_timed and not (is_likely and is_long):
            return _NAMED_ROWS
    return None


def _are_keys(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cell.isdecimal() or not _NUMBER.fullmatch(cell) for cell in cells)


def _head(path: AnyFile, names: list[str]) -> _Head:
    with path.open("rb") as file:
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(file) as archive:
                lengths = {name: _length(archive, f"{name}.npy") for name in names}
            rows = max(lengths.values())
            return _Head(min(rows, _HEAD_ROWS), [name for name in names if rows and lengths[name] >= rows - 1], {})
        if path.suffix.lower() == ".parquet":
            return _parquet_head(pq.ParquetFile(file))
        filled = (row.cells for row in csv_head(file).rows if len(row.cells) >= len(names))
    table = list(islice(filled, _HEAD_ROWS))
    cells = {name: [row[place].strip() for row in table] for place, name in enumerate(names)}
    numbers = [
        name for name, column in cells.items() if 2 * sum(map(bool, map(_NUMBER.fullmatch, column))) > len(column)
    ]
    return _Head(len(table), numbers, cells)


def _length(archive: zipfile.ZipFile, entry: str) -> int:
    """The rows of an array in an NPZ file, or zero unless it holds numbers."""
    if entry not in archive.NameToInfo:
        return 0
    with archive.open(entry) as file:
        shape, _, dtype = npy_header(file)
    return shape[0] if shape and dtype.kind in "fiubM" else 0


def _parquet_head(file: pq.ParquetFile) -> _Head:
    texts = [
        field.name for field in file.schema_arrow if field.type in (pa.string(), pa.large_string(), pa.string_view())
    ]
    keys = [field.name for field in file.schema_arrow if field.name in texts or pa.types.is_integer(field.type)]
    batch = next(file.iter_batches(_HEAD_ROWS, columns=keys, use_threads=False), None) if keys else None
    names = file.schema_arrow.names
    cells = {name: list(map(str, batch[name].to_pylist())) if batch and name in keys else [] for name in names}
    return _Head(min(file.metadata.num_rows, _HEAD_ROWS), [name for name in names if name not in texts], cells)
