"""What a format is given: a dataset's episodes, and the means to read their data."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from bagmill.converters import code_version
from bagmill.errors import DatasetError
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.formats.options import FormatOptions
from bagmill.media.encoders import Encoder
from bagmill.media.geometry import Size
from bagmill.media.picture import Picture
from bagmill.media.shrunk import folder_of_shrunk, shrunk_pictures
from bagmill.model.annotations import Annotation
from bagmill.model.episode import CameraSpec, Episode, EpisodeSchema
from bagmill.model.padding import Presence
from bagmill.store.keys import key_of

# What every export carries for each episode.
FACTS = (
    *("episode_id", "episode_key", "capture_id", "capture_name", "capture_sha256", "robot", "profile"),
    *("task", "instruction", "operator", "scene", "objects", "success", "labels", "camera_ids"),
    *("calibration_id", "calibration_sha256", "calibration", "converter_version", "start_ns", "steps"),
    *("partial", "reason", "flags", "sources"),
)
_JSON_FACTS = ("labels", "camera_ids", "calibration")

Options = TypeVar("Options", bound=FormatOptions)

RESIZED = "resized"  # the kind of result that holds a clip's video and histogram as one dataset wants them


class Content(Protocol):
    """An episode's data, which is read only when a result must be made."""

    def episode(self) -> Episode: ...

    def simulator(self) -> dict[str, Any]:
        """The settings of the simulator that made the episode, if one did."""

    def pictures(self, signal: str) -> Iterator[Picture]:
        """A camera's picture at each step. A frame that is shown again comes as the same object."""

    def frames(self, signal: str, frames: Iterable[int]) -> Iterator[Picture]:
        """A camera's pictures by their numbers in `Episode.frames`, each read only when it is asked for."""

    def final_picture(self, signal: str) -> Picture | None:
        """A camera's picture after the last action, if the capture has one."""


@dataclass(frozen=True, slots=True)
class Clip:
    """The store's keys for what one camera shows in one episode."""

    frames: str  # which frames, at which size
    statistics: str
    video: str
    # If a dataset resizes or thins the clip: the ratio of a picture's pixels to those before, which `statistics` is of.
    scale: float | None = None
    stride: int = 1  # it shows every n-th step of the clip that `statistics` is of

    @property
    def is_padding(self) -> bool:
        """Whether it is the black pictures of a camera that the episode lacks."""
        return not self.statistics

    def encoded(self, encoder: Encoder) -> "Clip":
        return self if encoder == Encoder() else replace(self, video=key_of(self.video, astuple(encoder)))

    def frames_as(self, size: Size | None, stride: int) -> str:
        """`frames` of the clip at another size, if one is given, and at every n-th step."""
        frames = key_of(self.frames, size) if size else self.frames
        return key_of(frames, "every", stride) if stride > 1 else frames

    @property
    def thumbnails(self) -> str:
        return key_of(code_version("thumbnails"), self.frames)

    @property
    def video_result(self) -> tuple[str, str]:
        return RESIZED if self.scale else "video", self.video

    @property
    def histogram_result(self) -> tuple[str, str]:
        return self.video_result if self.scale else ("statistics", self.statistics)


@dataclass(frozen=True, slots=True)
class Member:
    """An episode in a dataset."""

    row: Mapping[str, Any]  # its row of the catalog
    split: str
    masks: tuple[str, ...]
    digest: str  # of its facts, which include the episode's key
    clips: Mapping[str, Clip]  # by signal
    content: Content
    scratch: Path  # the run's, where conversion leaves shrunk pictures
    annotations: tuple[Annotation, ...] = ()  # its own, where the dataset has those of all its episodes
    shaping: str = ""  # the key of the changes that the dataset makes to the episode's columns
    action_convention: dict[str, Any] | None = None
    present: Presence | None = None  # with `pad`

    @staticmethod
    def digest_of(row: Mapping[str, Any]) -> str:
        """A digest of the facts that an export states about an episode, without its split and masks."""
        return key_of([row[name] for name in FACTS], row["log_start_ns"])

    def pictures(self, camera: CameraSpec) -> Iterator[Picture]:
        """A camera's picture at each step. A frame that is shown again comes as the same object."""
        folder = folder_of_shrunk(self.scratch, self.clips[camera.signal].frames)
        return shrunk_pictures(folder, camera) if folder.is_dir() else self.content.pictures(camera.signal)

    @property
    def facts(self) -> dict[str, Any]:
        """The episode's labels and lineage, as JSON values."""
        facts = {name: json.loads(self.row[name]) if name in _JSON_FACTS else self.row[name] for name in FACTS}
        if self.action_convention is not None:
            facts["action_convention"] = self.action_convention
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
    schema: EpisodeSchema
    members: list[Member]
    options: Mapping[str, FormatOptions]  # by format
    checks: Callable[[], Sequence[Mapping[str, Any]]] = list  # of the set as a whole, made only for a new version
    side: str | None = None  # "train" or "valid", if this is one of the `sides` of a selection
    manifest_rows: Sequence[int] = ()  # where the episodes of a side stand in the whole dataset

    @property
    def result_key(self) -> str:
        """The key of the results that describe the selection as a whole."""
        return key_of(self.key, self.side) if self.side else self.key

    def sides(self) -> list["Selection"]:
        """A selection of the training episodes and one of the held-out episodes. An empty side is left out."""
        if "valid" not in self.splits:
            return [self]
        return [
            replace(self, members=[self.members[row] for row in rows], side=split, manifest_rows=rows)
            for split, rows in self.splits.items()
        ]

    def options_of(self, model: type[Options]) -> Options:
        """The options of the format that has this model."""
        return next(options for options in self.options.values() if isinstance(options, model))

    def as_stored_by(self, name: str) -> "Selection":
        """The selection with the depth cameras and the dtypes that this format's options give it."""
        options = self.options[name]
        cameras = tuple(camera for camera in self.schema.cameras if options.holds_depth or not camera.is_depth)
        is_stepped = self.schema.is_stepped and options.keeps_dtypes
        return replace(self, schema=replace(self.schema, cameras=cameras, is_stepped=is_stepped))

    @cached_property
    def splits(self) -> dict[str, list[int]]:
        """The episodes' numbers, for each split that has any."""
        by_split: dict[str, list[int]] = {"train": [], "valid": []}
        for index, member in enumerate(self.members):
            by_split[member.split].append(index)
        return {name: indices for name, indices in by_split.items() if indices}

    @cached_property
    def plugins(self) -> list[str]:
        """The lineage of each plug-in that made or checked one of the episodes."""
        lists = {member.row["plugins"] for member in self.members} - {None}
        return sorted({lineage for text in lists for lineage in text.split(", ")})

    @cached_property
    def _one_of_each_shaping(self) -> list[Member]:
        return list({member.shaping: member for member in self.members}.values())

    @property
    def action_conventions(self) -> dict[str, Any]:
        """How each part that the dataset's `actions` names is formed."""
        members = self._one_of_each_shaping
        return {part: rule for member in members for part, rule in (member.action_convention or {}).items()}

    def need_action(self, who: str) -> None:
        if not self.schema.group("action"):
            raise DatasetError(
                f"it has no action, but {who} needs one. Give the profile an `action`, or the dataset `actions`."
            )

    @property
    def presences(self) -> list[Presence | None]:
        return list({json.dumps(member.present): member.present for member in self._one_of_each_shaping}.values())

    def describe(self, folder: Path, name: str, converters: str, written: Iterable[tuple[Path, int]] = ()) -> None:
        """Write the file that lets a copy of the set be traced, whichever format it is in.

        `written` are files with the `episode_lines` of the first episodes, each with their number.
        """
        names = {group: self.schema.names(group) for group in ("state", "action")}
        masks, first = self.presences, 0
        about = {
            "dataset": self.name,
            "dataset_key": self.key,
            "format_version": converters,
            "options": self.options[name].model_dump(exclude_defaults=True),
            "fps": float(self.schema.rate),
            "is_stepped": self.schema.is_stepped,
            "signals": [feature.name for feature in self.schema.group("signals")],
            "names": names
            | {feature.signal: feature.names for feature in self.schema.features if feature.group not in names},
            "parts": {group: self.schema.parts(group) for group in names},
            **({"annotations": kinds} if (kinds := dict(map(astuple, self.schema.annotations))) else {}),
            "action_convention": self.action_conventions or None,
            "splits": self.splits,
            **({"side": self.side, "manifest_rows": self.manifest_rows} if self.side else {}),
            **({"present": masks} if self.schema.is_padded else {}),
            "checks": self.checks(),
            **({"plugins": self.plugins} if self.plugins else {}),
        }
        with (folder / DESCRIPTION_FILE).open("wb") as file:
            file.write(json.dumps(about).removesuffix("}").encode() + b', "episodes": [')
            for path, count in written:
                file.write(path.read_bytes())
                first += count
            file.writelines(line.encode() for line in episode_lines(self.members[first:], first, masks))
            file.write(b"]}\n")


def episode_lines(members: Iterable[Member], first: int, masks: list[Presence | None]) -> Iterator[str]:
    """The items of a description's `episodes`, from the one with the number `first`."""
    for number, member in enumerate(members, first):
        mask = {"present": masks.index(member.present)} if member.present else {}
        yield ("," if number else "") + "\n" + json.dumps(member.facts | mask)
