"""The files and folders that readers open, on a disk or on a server."""

import os
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from bagmill.model.units import SECOND
from bagmill.remote.files import RemoteFile, RemoteFolder

AnyFile = Path | RemoteFile
AnyFolder = Path | RemoteFolder


class FileState(NamedTuple):
    """Equal states mean that a file is still the one that was read."""

    identity: tuple[int, int] | str  # its device and inode, or its URL
    size: int
    modified_ns: int
    # Its ctime or ETag. A copy may be given the time of modification of the file that it replaces.
    change: int | str
    # A robot whose clock runs ahead dates its files in the future, but they arrived no later than their ctime.
    arrived_ns: int
    is_plain: bool = True  # not a folder, a pipe or a device

    @property
    def signature(self) -> str:
        return f"{self.size}:{self.modified_ns}:{self.change}"


def file_state(file: AnyFile | str) -> FileState:
    """A remote file's state is that of its listing, so the server is not asked."""
    if isinstance(file, RemoteFile):
        modified_ns = file.entry.modified_s * SECOND
        return FileState(str(file), file.entry.size, modified_ns, file.quoted_tag, modified_ns)
    stat = os.stat(file)  # noqa: PTH116
    times = stat.st_mtime_ns, stat.st_ctime_ns
    return FileState((stat.st_dev, stat.st_ino), stat.st_size, *times, min(times), S_ISREG(stat.st_mode))


def subfolder(folder: AnyFolder, name: str) -> AnyFolder:
    return folder.subfolder(name) if isinstance(folder, RemoteFolder) else folder / name
