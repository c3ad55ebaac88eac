"""A clone made without Git LFS has a few lines of text in place of each large file."""

from bagmill.errors import CaptureError
from bagmill.readers.files import AnyFile

_POINTER = b"version https://git-lfs"
REMEDY = "Fetch its content with `git lfs pull`."


def is_pointer(path: AnyFile) -> bool:
    with path.open("rb") as file:
        return file.read(len(_POINTER)) == _POINTER


def refusal(pointer: AnyFile) -> CaptureError:
    return CaptureError(f"{pointer.name} is only a Git LFS pointer. {REMEDY}")
