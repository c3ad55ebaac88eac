"""Finds the set in a folder, and opens the reader of its layout."""

import re
from pathlib import Path

from bagmill.errors import listed
from bagmill.formats.lerobot import names as lerobot
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.rlds import names as rlds
from bagmill.training.errors import TrainingError
from bagmill.training.layouts.contract import Description, OtherLayoutError, Reader, other_layout
from bagmill.training.layouts.hdf5 import Hdf5Reader
from bagmill.training.layouts.lerobot import LerobotReader
from bagmill.training.layouts.rlds import RldsReader
from bagmill.training.layouts.sides import BothSides

# Where a description lies in a format's folder, then in a version's. HDF5 comes first, as its pictures lose nothing.
_PLACES = (
    *("", lerobot.META, f"{rlds.VERSION}/", f"*/{rlds.VERSION}/"),
    *("hdf5/", "valid/hdf5/", f"lerobot/{lerobot.META}", f"valid/lerobot/{lerobot.META}", f"rlds/*/{rlds.VERSION}/"),
)


def open_set(path: Path) -> Reader:
    # Resolved once, so that workers agree on the version even if `latest` moves or the directory changes.
    folder = path.expanduser().resolve()
    refusals = []
    for place in _PLACES:
        files = sorted(folder.glob(place + DESCRIPTION_FILE)) if folder.is_dir() else []
        if len(files) > 1:
            names = listed(file.parent.parent.name for file in files)
            raise TrainingError(f"{folder} holds several sets: {names}. Give the folder of one.")
        if files:
            try:
                return _with_held_out(files[0])
            except OtherLayoutError as error:
                refusals.append(error)
    if refusals:
        raise refusals[0]
    seen = f"holds {listed(sorted(entry.name for entry in folder.iterdir()))}" if folder.is_dir() else "is no folder"
    raise TrainingError(
        f"{folder} {seen}, where a published set with a {DESCRIPTION_FILE} was expected. Give a version's folder, "
        "such as store/datasets/NAME/latest, or the folder of one of its formats."
    )


def _with_held_out(file: Path) -> Reader:
    """The reader of a training folder, together with its version's held-out folder if that is still there."""
    reader, folder = _reader(file), file.parent
    folder = folder.parent if (folder / lerobot.INFO).exists() else folder
    other = folder.parent / "valid" / file.relative_to(folder.parent)
    if reader.description.side != "train" or not other.exists():
        return reader
    if (held_out := _reader(other)).description.key != reader.description.key:
        raise TrainingError(f"{other} is of another version than {file}. Copy one version into an empty folder.")
    return BothSides(reader, held_out)


def _reader(file: Path) -> Reader:
    folder, description = file.parent, Description.read(file)
    if plugin := re.fullmatch(r"(\w+)\.v.+\.[0-9a-f]{8}", description.format_version):
        raise other_layout(folder, f"the files of the format plug-in {plugin[1]}", "hdf5")
    if (folder / lerobot.INFO).exists():
        return LerobotReader(folder.parent, description)
    if (folder / rlds.INFO).exists():
        return RldsReader(folder, description)
    return Hdf5Reader(folder, description)
