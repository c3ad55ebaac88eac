"""Reads a file with a reader plug-in. What the plug-in returns is taken by the rules for a table."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bagmill.plugins.plugin import Plugin
from bagmill.readers.datasets.attributes import labels_in, plain, rate_in
from bagmill.readers.datasets.contents import (
    MAX_ARRAYS,
    ArrayColumn,
    Contents,
    PictureColumn,
    Table,
    check_array,
    check_count,
    file_form,
    raw_form,
)
from bagmill.readers.datasets.episode_ref import EpisodeRef
from bagmill.readers.datasets.row_times import TIME
from bagmill.readers.datasets.table_times import find_steps, with_times
from bagmill.readers.files import AnyFile, AnyFolder

_NO_FOLDER = "nofolder"  # one word, so that it outlasts what a plug-in does to make a label of a folder's name


def read_episode(plugin: Plugin, folder: AnyFolder, ref: EpisodeRef, stack: ExitStack) -> Contents:
    result = plugin(path := _alone(folder / ref.files[0], stack))
    if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
        raise plugin.failure(f"returned {result!r:.60}, but a dict of arrays by name is expected")
    check_count(len(result), MAX_ARRAYS, "arrays")
    attributes, groups = {}, defaultdict[str, Table](dict)
    for name, value in result.items():
        _refuse_folder_names(plugin, name, value, path)
        if value is None or np.isscalar(value):
            attributes[name] = plain(value)
            continue
        with plugin.running():
            column = _column(plugin, name, value)
        if column is None and TIME.fullmatch(name.rpartition("/")[2]):
            raise plugin.failure(
                f"returned no numbers as {name!r}, but a number of seconds is expected for each row, "
                "such as a datetime's `.timestamp()`"
            )
        if column is None:
            raise plugin.failure(
                f"returned {value!r:.60} as {name!r}, but numbers of one shape, texts or pictures are expected"
            )
        check_array(name, column.values.shape if isinstance(column, ArrayColumn) else (column.count,), 8)
        group, _, leaf = name.strip("/").rpartition("/")
        groups[group][leaf] = column
    if not any(isinstance(column, ArrayColumn) for table in groups.values() for column in table.values()):
        raise plugin.failure("returned no array of numbers")
    contents = Contents(labels=labels_in(attributes), fps=rate_in(attributes))
    for group, table in groups.items():
        timed = with_times(ref.files[0], table, contents.fps)
        contents.topics |= {f"{group}/{leaf}".lstrip("/"): column for leaf, column in timed.items()}
    find_steps(contents)
    return contents


def _alone(file: AnyFile, stack: ExitStack) -> Path:
    """The file under its name in an empty folder, so that a plug-in sees the same in a source and in the archive."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=_NO_FOLDER)))
    path = scratch.joinpath(*[_NO_FOLDER] * 3, file.name)
    path.parent.mkdir(parents=True)
    if isinstance(file, Path):
        path.symlink_to(file.resolve(strict=True))
    else:
        replace(file, scratch=scratch).download(path)
    return path


def _refuse_folder_names(plugin: Plugin, name: str, value: Any, path: Path) -> None:
    """The archive's folder is named by the capture's ID, and a plug-in can reach it by resolving the link."""
    text = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(text, np.ndarray) and text.dtype.kind == "U" and text.size:
        text = text.flat[0]
    if isinstance(text, str):
        names = [_NO_FOLDER, *re.findall(r"^[0-9a-f]{16}$", path.resolve().parent.name)]
        if any(folder in text.lower() for folder in names):
            raise plugin.failure(
                f"made {name!r} from its file's folder, but a reader gets only the file and its name. "
                "Take the label from the file, or give it in a label file"
            )


def _column(plugin: Plugin, name: str, rows: Any) -> ArrayColumn | PictureColumn | None:
    """None if the rows are of no kind that a topic can have."""
    names = list(map(str, rows)) if isinstance(rows, Mapping) else None
    if not names and not hasattr(rows, "__len__"):
        return None
    if not names and len(rows) and (pictures := _pictures(plugin, name, rows)):
        return pictures
    try:
        values = np.stack(list(rows.values()), axis=1) if names else np.asarray(rows)
    except ValueError:  # the rows differ in length
        return None
    if values.dtype.kind == "U" and values.ndim == 1:
        return ArrayColumn(values.astype(object))
    return ArrayColumn(values, names) if values.dtype.kind in "fiubM" else None


def _pictures(plugin: Plugin, name: str, rows: Any) -> PictureColumn | None:
    """The rows are indexed one at a time, so a plug-in can give a sequence that reads each picture when it is asked."""
    first = rows[0]
    is_file = isinstance(first, bytes)
    form = file_form(name) if is_file else isinstance(first, np.ndarray) and raw_form(name, first.shape, first.dtype)

    def read(row: int) -> bytes:
        with plugin.running():
            picture = rows[row]
            is_alike = (
                isinstance(picture, bytes) if is_file else (picture.shape, picture.dtype) == (first.shape, first.dtype)
            )
        if not is_alike:
            raise plugin.failure(
                f"returned pictures as {name!r}, but picture {row} has another shape or type than the first"
            )
        return bytes(picture if is_file else picture.tobytes())

    return PictureColumn(len(rows), form, read) if form else None
