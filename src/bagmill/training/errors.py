"""What goes wrong when a set is read for training."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av

from bagmill.errors import BagmillError


class TrainingError(BagmillError):
    """A set cannot be read, or not with these options."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a library raises about it."""
    try:
        yield
    except (OSError, ValueError, LookupError, av.FFmpegError) as error:
        raise TrainingError(
            f"{path} is missing, damaged or not as bagmill wrote it ({type(error).__name__}: {error}). "
            "Copy the set again, or run `bagmill verify` in its project."
        ) from error
