"""Opens one file of a recording by what it holds, whatever its suffix. Nothing is ever written beside it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from bagmill.errors import CaptureError
from bagmill.readers import lfs
from bagmill.readers.files import AnyFile
from bagmill.readers.messages.compression import ZSTD_MAGIC, is_whole_zstd, unpack_file
from bagmill.readers.messages.containers import bag_file, db3_file, mcap_file, mcap_records
from bagmill.readers.messages.containers.scan import Container


class NotARecordingError(CaptureError):
    def __init__(self, start: bytes, *, is_pointer: bool) -> None:
        self.problem = f"it begins with {start!r}" if start else "it is empty"
        remedy = "Copy it from the robot again."
        if is_pointer:
            self.problem, remedy = "it is only a Git LFS pointer", lfs.REMEDY
        super().__init__(
            f"it is not an MCAP file or a ROS 1 bag of format 2.0, nor rosbag2's SQLite: {self.problem}. {remedy}"
        )


class RecordingPart(NamedTuple):
    path: AnyFile
    log: AnyFile | None = None  # SQLite's write-ahead log

    @contextmanager
    def open(self, number: int = 0) -> Iterator[Container]:
        with ExitStack() as stack:
            path = self.path
            if _start(path).startswith(ZSTD_MAGIC):
                path = _scratch(stack)
                with self.path.open("rb") as packed, path.open("wb") as target:
                    unpack_file(packed, target)
            start = _start(path)
            if start.startswith(mcap_records.MAGIC):
                yield stack.enter_context(closing(mcap_file.McapFile(stack.enter_context(path.open("rb")), number)))
            elif start.startswith(bag_file.MAGIC):
                yield stack.enter_context(closing(bag_file.BagFile(stack.enter_context(path.open("rb")), number)))
            elif start == db3_file.MAGIC:
                yield stack.enter_context(closing(self._database(path, number, stack)))
            else:
                raise NotARecordingError(start, is_pointer=lfs.is_pointer(path))

    def was_closed(self, *, vouched_for: bool) -> bool:
        """Whether the recorder finished this file.

        If it is `vouched_for` by a metadata.yaml, which rosbag2 writes last, it only has to be all here.
        """
        start = _start(self.path)
        if self.log:
            return False
        if start.startswith(ZSTD_MAGIC):
            with self.path.open("rb") as packed:
                return is_whole_zstd(packed)
        if start == db3_file.MAGIC and vouched_for:
            return db3_file.whole_pages(self.path) is None
        # SQLite opens only local files, and a remote one is not fetched merely to be asked.
        if start == db3_file.MAGIC and (not isinstance(self.path, Path) or db3_file.whole_pages(self.path) is not None):
            return False
        with self.open() as container:
            return container.was_closed()

    def _database(self, path: AnyFile, number: int, stack: ExitStack) -> db3_file.Db3File:
        whole = db3_file.whole_pages(path)
        if not isinstance(path, Path) or (path == self.path and (self.log or whole is not None)):
            path = _copy(path, _scratch(stack))
        if whole is not None:
            os.truncate(path, whole)
        if self.log:
            _copy(self.log, Path(f"{path}-wal"))
        return db3_file.Db3File(path, number, has_log=bool(self.log), is_cut=whole is not None)


def _start(path: AnyFile) -> bytes:
    with path.open("rb") as file:
        return file.read(len(db3_file.MAGIC))


def _copy(file: AnyFile, target: Path) -> Path:
    with file.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 1 << 20)
    return target


def _scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bagmill-")), "part")
