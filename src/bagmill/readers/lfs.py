"""A clone made without Git LFS has a few lines of text in place of each large file."""

from pathlib import Path

from bagmill.errors import CaptureError

_POINTER = b"version https://git-lfs"
REMEDY = "Fetch its content with `git lfs pull`."


def is_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_POINTER)) == _POINTER


def refusal(pointer: Path) -> CaptureError:
    return CaptureError(f"{pointer.name} is only a Git LFS pointer. {REMEDY}")
