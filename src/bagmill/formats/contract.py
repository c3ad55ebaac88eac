"""What a format's writer must offer, and the jobs by which a writer makes its files."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any, Protocol

from bagmill.converters import code_version
from bagmill.errors import DatasetError
from bagmill.formats.selection import Clip, Member, Selection
from bagmill.model.episode import EpisodeSchema
from bagmill.store.derived import Derived, Draft, Result, StoredFile
from bagmill.store.keys import key_in_family, key_of
from bagmill.store.versions import HELD_OUT

REFUSALS = "refusals"  # the kind of result that notes a failure which would come again, until `--retry`

Files = dict[str, StoredFile]  # by path within the format's folder
Folders = dict[str, Files]  # by the folder's path within the version


@dataclass(frozen=True, slots=True)
class Job:
    """Makes one keyed result of the store, unless the store has that result already."""

    kind: str
    key: str
    build: Callable[[Draft], None]  # runs in a worker, so it must pickle
    about: str
    member: Member | None = None  # the episode that is kept out if the job fails
    trials: Callable[[], Iterable["Job"]] = tuple  # the same work for each episode alone, to find the culprit


class FailedEpisodesError(DatasetError):
    """These episodes cannot be exported, but the others may be."""

    def __init__(self, failures: Sequence[tuple[Member, Exception]]) -> None:
        super().__init__(f"{failures[0][0].about}: {failures[0][1]}")
        self.failures = failures


# Takes the converter's version, and an earlier result with the same pictures, from which they can be copied.
EpisodeWriter = Callable[[Member, EpisodeSchema, str, Result | None, Draft], None]


def episode_job(
    kind: str,
    write: EpisodeWriter,
    member: Member,
    schema: EpisodeSchema,
    derived: Derived,
    form: str,
    extra: object = None,
) -> Job:
    """The job of a file that holds one episode with its pictures. `kind` is also the converter's name.

    `form` says how the pictures are stored, and `extra` is whatever else the writer was given.
    """
    version = code_version(kind)
    frames = [[camera.signal, member.clips[camera.signal].frames] for camera in schema.cameras]
    family = key_of(version, form, member.steps, frames or member.digest)
    build = partial(_write_with_relative, write, member, schema, version, partial(derived.relative, kind, family))
    key = key_in_family(family, member.digest, extra, *map(astuple, schema.annotations), *schema.precise)
    return Job(kind, key, build, member.about, member)


def _write_with_relative(
    write: EpisodeWriter,
    member: Member,
    schema: EpisodeSchema,
    version: str,
    find: Callable[[], Result | None],
    draft: Draft,
) -> None:
    write(member, schema, version, find() if schema.cameras else None, draft)


class ExportContext(Protocol):
    """Runs a writer's jobs."""

    @property
    def derived(self) -> Derived: ...

    def make(self, jobs: Sequence[Job]) -> list[Result]:
        """Each job's result. The workers make those that the store lacks."""

    def make_here(self, job: Job) -> Result:
        """Like `make`, but in this process, for a job whose inputs are too large to send to a worker."""

    def try_alone(self, jobs: Iterable[Job]) -> list[tuple[Member, Exception]]:
        """Run jobs for single episodes, keep no result, and return the episodes whose jobs fail."""

    def stored(self, kind: str, key: str) -> Result:
        """A result that conversion has made."""


def file_bytes(clip: Clip, context: ExportContext) -> int:
    """Roughly the size of a clip's pictures as JPEG or PNG files."""
    return int(weighed(clip, context)["file_bytes"] * (clip.scale or 1) / clip.stride)


def weighed(clip: Clip, context: ExportContext) -> Mapping[str, Any]:
    """What conversion found of the size of a clip's pictures. Black ones take next to nothing."""
    return (
        {"file_bytes": 0, "gzip_ratio": 0.01} if clip.is_padding else context.stored("statistics", clip.statistics).data
    )


def folder_of(name: str, selection: Selection) -> str:
    """Where a format's files lie within the version."""
    return f"{HELD_OUT}/{name}" if selection.side == "valid" else name


class Writer(Protocol):
    """Makes a format's files. A built-in format's writer is the module `export` in its folder."""

    def refusals(self, selection: Selection) -> Iterator[tuple[Member, str]]:
        """The episodes that the format cannot hold, each with the reason. Raises DatasetError if it can hold none."""

    def estimate_bytes(self, selection: Selection, context: ExportContext) -> int:
        """Roughly the bytes that `export` will write. Raises FailedEpisodesError for episodes that are too large."""

    def episode_jobs(self, selection: Selection, derived: Derived) -> list[Job]:
        """The jobs whose results belong to one episode, and so serve any later version."""

    def export(self, selection: Selection, context: ExportContext) -> Folders:
        """Make all files. Where trainers read a whole folder, the held-out episodes get a folder of their own."""
