"""What a format is given, and what it must offer."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from bagmill.converters import code_version
from bagmill.episode import Episode, Layout, View
from bagmill.errors import DatasetError, listed
from bagmill.media.picture import Picture
from bagmill.project.datasets import FormatName, FormatOptions
from bagmill.store.derived import Derived, Draft, Result, StoredFile
from bagmill.store.keys import key_in_family, key_of

Files = dict[str, StoredFile]  # by path within the format's folder

# What every export carries for each episode.
FACTS = (
    *("episode_id", "episode_key", "capture_id", "capture_name", "capture_sha256", "robot", "profile"),
    *("task", "instruction", "operator", "scene", "objects", "success", "labels", "camera_ids"),
    *("calibration_id", "calibration_sha256", "calibration", "converter_version", "start_ns", "steps"),
    *("partial", "reason", "flags", "sources"),
)
_JSON_FACTS = ("labels", "camera_ids", "calibration")


class Content(Protocol):
    """An episode's data, which is read only when a result must be made."""

    def episode(self) -> Episode: ...

    def pictures(self, source: str) -> Iterator[Picture]:
        """One for each step. A frame that is shown again comes as the same object."""

    def final_picture(self, source: str) -> Picture | None:
        """The one after the last action, where the capture has it."""


@dataclass(frozen=True, slots=True)
class Clip:
    """The keys of what one camera shows in one episode."""

    frames: str  # which frames, at which size
    statistics: str
    video: str


@dataclass(frozen=True, slots=True)
class Member:
    """An episode in a dataset."""

    row: dict[str, Any]  # its row of the catalog
    split: str
    digest: str  # of its facts, which include the episode's key
    clips: dict[str, Clip]  # by source
    content: Content

    @classmethod
    def of(cls, row: dict[str, Any], split: str, clips: dict[str, Clip], content: Content) -> "Member":
        return cls(row, split, key_of([row[name] for name in FACTS], row["log_start_ns"], split), clips, content)

    @property
    def facts(self) -> dict[str, Any]:
        """Its labels and lineage, as JSON values."""
        facts = {name: json.loads(self.row[name]) if name in _JSON_FACTS else self.row[name] for name in FACTS}
        return facts | {"recorded_at": self.row["recorded_at"].isoformat(), "split": self.split}

    @property
    def id(self) -> str:
        return str(self.row["episode_id"])

    @property
    def steps(self) -> int:
        return int(self.row["steps"])

    @property
    def instruction(self) -> str:
        return str(self.row["instruction"] or self.row["task"] or "")

    @property
    def about(self) -> str:
        return f"{self.id} ({self.row['robot']}/{self.row['capture_name']})"


@dataclass(frozen=True)
class Selection:
    """A dataset's episodes, in order."""

    name: str
    key: str
    layout: Layout
    members: list[Member]
    options: dict[FormatName, FormatOptions]

    def held_by(self, name: FormatName) -> "Selection":
        """Without its depth, unless the format holds that. LeRobot's policies take depth for a camera."""
        chosen = self.options.get(name, FormatOptions()).depth
        if name != "lerobot" if chosen is None else chosen:
            return self
        views = tuple(view for view in self.layout.views if not view.is_depth)
        return replace(self, layout=replace(self.layout, views=views))

    def refuse(self, members: Sequence[Member], problem: str) -> None:
        if members:
            raise DatasetError(
                f"{problem}: {listed((each.about for each in members), 5)}. Leave them out with `where`."
            )

    def describe(self, folder: Path, converters: str) -> None:
        """Write the file that lets a copy of the set be traced, whichever format it is in."""
        names = {group: self.layout.names(group) for group in ("state", "action")}
        about = {
            "dataset": self.name,
            "dataset_key": self.key,
            "format_version": converters,
            "fps": float(self.layout.rate),
            "is_stepped": self.layout.is_stepped,
            "signals": [each.name for each in self.layout.group("signals")],
            "names": names | {each.source: each.names for each in self.layout.features if each.group not in names},
            "parts": {group: self.layout.parts(group) for group in names},
        }
        with (folder / DESCRIPTION_FILE).open("w") as file:
            file.write(json.dumps(about).removesuffix("}") + ', "episodes": [')
            for number, member in enumerate(self.members):
                file.write(("," if number else "") + "\n" + json.dumps(member.facts))
            file.write("]}\n")


DESCRIPTION_FILE = "bagmill.json"


def flat_name(view: View) -> str:
    """For formats that keep colour and depth side by side."""
    return f"{view.name}_depth" if view.is_depth else view.name


def picture_files(member: Member, view: View) -> Iterator[bytes]:
    """A file for each step: JPEG for colour, and 16-bit PNG for depth."""
    last, file, size = None, b"", (view.width, view.height)
    for picture in member.content.pictures(view.source):
        if picture is not last:
            last, file = picture, picture.depth_png(size) if view.is_depth else bytes(picture.jpeg(size))
        yield file


@dataclass(frozen=True, slots=True)
class Job:
    kind: str
    key: str
    build: Callable[[Draft], None]  # runs in a worker, so it must pickle
    about: str


# The result is an earlier file with the same pictures, to copy them from.
EpisodeWriter = Callable[[Member, Layout, str, Result | None, Draft], None]


def episode_job(kind: str, write: EpisodeWriter, member: Member, layout: Layout, derived: Derived) -> Job:
    """The job of a file that holds one episode with its pictures. `kind` is also the converter's name."""
    version = code_version(kind)
    frames = [[view.source, member.clips[view.source].frames] for view in layout.views]
    family = key_of(version, frames or member.digest)
    build = partial(_write_with_relative, write, member, layout, version, partial(derived.relative, kind, family))
    return Job(kind, key_in_family(family, member.digest), build, member.about)


def _write_with_relative(
    write: EpisodeWriter, member: Member, layout: Layout, version: str, find: Callable[[], Result | None], draft: Draft
) -> None:
    write(member, layout, version, find() if layout.views else None, draft)


class Workshop(Protocol):
    @property
    def derived(self) -> Derived: ...

    def make(self, jobs: Sequence[Job]) -> list[Result]:
        """Each job's result, from the store where it is there already."""

    def make_here(self, job: Job) -> Result:
        """The same for a job whose inputs are too large to send to a worker."""

    def stored(self, kind: str, key: str) -> Result:
        """A result that conversion has made."""


class Format(Protocol):
    """A module in this package."""

    CONVERTERS: tuple[str, ...]

    def check(self, selection: Selection, workshop: Workshop) -> int:
        """Raise DatasetError if the format cannot hold these episodes; else return roughly the bytes it will write."""

    def episode_jobs(self, selection: Selection, derived: Derived) -> list[Job]:
        """The jobs whose results belong to one episode, and so serve any later version."""

    def export(self, selection: Selection, workshop: Workshop) -> Files: ...
