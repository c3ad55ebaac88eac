"""Errors that a user can act on. Each message says what was found, what was expected and what to do."""

import difflib
import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BagmillError(Exception):
    """Shown to the user as it is, with no traceback."""


class ProjectError(BagmillError):
    """The project file, or a file that it names, is wrong."""


class MissingExtraError(ProjectError, ImportError):
    """A library that only an extra installs is not there."""


class CaptureError(BagmillError):
    """A capture cannot be converted as it is, so trying again would fail again."""


class PluginError(CaptureError):
    """A plug-in raised an exception, or returned what it must not."""


class NotFoundError(BagmillError):
    """What was asked for by name or ID does not exist."""


class StalledError(CaptureError):
    """A task made no progress for `stall_s`. It is not tried again unasked, since each try would take that long."""


class LabelError(BagmillError):
    """A label has a value that cannot be understood."""


class DatasetError(BagmillError):
    """A dataset cannot be published."""


class TransientDatasetError(DatasetError):
    """A dataset cannot be published now, but may be later with nothing changed."""


class AdapterError(BagmillError):
    """A folder, a message or an action does not fit the set that a policy was trained on."""


class StoreError(BagmillError):
    """The store is damaged, or its disk cannot hold one."""


def is_transient(error: BaseException) -> bool:
    """Whether a failure is the machine's and not the capture's, so that the next run tries again."""
    return isinstance(error, OSError | MemoryError | TransientDatasetError)


def explain(error: BaseException) -> str:
    """The reason that a user is shown for a failure."""
    if isinstance(error, BagmillError):
        return str(error)
    if is_transient(error):
        room = if_disk_is_full(error)
        return f"{str(error).rstrip('.') or 'there is too little memory'}.{room} The next run tries again."
    return f"bagmill met an error of its own ({type(error).__name__}: {error}). Please report it."


def if_disk_is_full(error: BaseException) -> str:
    """A sentence with the remedy, or nothing if that is not the error."""
    is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    return " Free some space (`bagmill gc`)." if is_full else ""


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join items for a message, cutting a long list short."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more if texts else "none"


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that offers the nearest known word, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


@contextmanager
def needing_extra(extra: str, who: str) -> Iterator[None]:
    """Around the import of what only an extra installs."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{who} needs {error.name}, which is missing. Run: pip install 'bagmill[{extra}]'"
        ) from error
