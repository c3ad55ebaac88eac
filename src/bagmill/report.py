"""What a run did."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from bagmill.errors import BagmillError, PassingDatasetError, if_disk_is_full

# Given a label and a total, opens a bar and returns the function that advances it.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
DatasetStatus = Literal["published", "unchanged", "empty", "deferred", "failed"]


@contextmanager
def no_progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    yield lambda _: None


class LeftOut(NamedTuple):
    episode_id: str
    capture: str  # its robot and name
    reason: str


class LateCamera(NamedTuple):
    robot: str
    camera: str
    latency_s: float  # the median, of the episodes that have the flag
    episodes: int


@dataclass(frozen=True)
class DatasetOutcome:
    status: DatasetStatus
    episodes: int = 0
    steps: int = 0
    path: Path | None = None  # its newest version
    formats: tuple[str, ...] = ()
    reason: str | None = None
    unknown_labels: tuple[str, ...] = ()  # that its `where` names, and no episode has
    kept_out: dict[str, int] = field(default_factory=dict)  # counted by flag, `exclude`, or kind of reason
    held_out: int | None = None  # episodes, where it has `valid`
    folders: tuple[str, ...] = ()  # under `path`: each format's, and then those of the held-out episodes
    left_out: list[LeftOut] = field(default_factory=list)  # those kept out, but for the ones that a person excluded
    failed_checks: dict[str, str] = field(default_factory=dict)  # of its newest version: the detail, by check
    gone: list[str] = field(default_factory=list)  # captures of that version which their source no longer has


@dataclass
class Report:
    archived: int = 0
    converted: int = 0
    aligned: int = 0
    frames_encoded: int = 0
    results_written: int = 0  # by the formats
    episodes: int = 0
    rejected: int = 0
    partial: int = 0
    flagged: dict[str, int] = field(default_factory=dict)  # of the usable episodes, by flag
    rejections: list[LeftOut] = field(default_factory=list)  # the newest first
    losses: list[LeftOut] = field(default_factory=list)  # partial episodes, with what they lack
    late_cameras: list[LateCamera] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # in this run: the reason, by robot and name
    earlier_failures: dict[str, str] = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)
    unreachable: dict[str, str] = field(default_factory=dict)  # by robot
    absent: dict[str, str] = field(default_factory=dict)  # archived in place, and changed or gone
    ignored: dict[str, str] = field(default_factory=dict)  # files that are no capture: the reason, by robot and name
    unmatched: list[str] = field(default_factory=list)  # patterns of `include` and `exclude` that match nothing
    credentials: dict[str, str] = field(default_factory=dict)  # by capture or calibration file, what was not published
    misspelt: dict[str, str] = field(default_factory=dict)  # labels that are taken for `success` or `exclude`
    gone: dict[str, str] = field(default_factory=dict)  # archived, and no longer in their source: the name, by ID
    refused_workers: dict[str, str] = field(default_factory=dict)  # by address
    datasets: dict[str, DatasetOutcome] = field(default_factory=dict)
    uploads: dict[str, str] = field(default_factory=dict)  # by dataset, the URL of its newest version
    upload_failures: dict[str, str] = field(default_factory=dict)  # by a version's URL
    try_again: bool = False  # something failed that may work later

    @property
    def ok(self) -> bool:
        return (
            not self.failures
            and not self.upload_failures
            and all(outcome.status != "failed" for outcome in self.datasets.values())
        )


def is_passing(error: BaseException) -> bool:
    """Whether a failure is the machine's and not the capture's, and so is tried again."""
    return isinstance(error, OSError | MemoryError | PassingDatasetError)


def explain(error: BaseException) -> str:
    if isinstance(error, BagmillError):
        return str(error)
    if is_passing(error):
        room = if_disk_is_full(error)
        return f"{str(error).rstrip('.') or 'there is too little memory'}.{room} The next run tries again."
    return f"bagmill met an error of its own ({type(error).__name__}: {error}). Please report it."
