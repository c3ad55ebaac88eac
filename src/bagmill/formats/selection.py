"""What a format is given: a dataset's episodes, with the way to their data."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from bagmill.converters import code_version
from bagmill.errors import DatasetError
from bagmill.formats.format import FormatOptions
from bagmill.formats.names import DESCRIPTION_FILE
from bagmill.media.encoders import Encoder
from bagmill.media.picture import Picture
from bagmill.model.episode import Episode, EpisodeSchema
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

RESIZED = "resized"  # the kind of result that holds a clip's video and histogram at a dataset's own size


class Content(Protocol):
    """An episode's data, which is read only when a result must be made."""

    def episode(self) -> Episode: ...

    def simulator(self) -> dict[str, Any]:
        """What its capture says of the simulator that made it, if one did."""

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
    # Where a dataset resizes it: by how much its pixels multiply. `statistics` is still of the size before.
    scale: float | None = None

    def encoded(self, encoder: Encoder) -> "Clip":
        return self if encoder == Encoder() else replace(self, video=key_of(self.video, astuple(encoder)))

    @property
    def thumbnails(self) -> str:
        return key_of(code_version("quality"), self.frames)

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
    clips: Mapping[str, Clip]  # by source
    content: Content
    shaping: str = ""  # the key of what its dataset does to its columns
    action_convention: dict[str, Any] | None = None

    @staticmethod
    def digest_of(row: Mapping[str, Any]) -> str:
        """Of what an export says of it, whichever its split and masks."""
        return key_of([row[name] for name in FACTS], row["log_start_ns"])

    @property
    def facts(self) -> dict[str, Any]:
        """Its labels and lineage, as JSON values."""
        facts = {name: json.loads(self.row[name]) if name in _JSON_FACTS else self.row[name] for name in FACTS}
        if self.action_convention:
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
    side: str | None = None  # the one split that it holds, where the other lies in another folder
    manifest_rows: Sequence[int] = ()  # of such a side's episodes

    @property
    def result_key(self) -> str:
        """Of the results that describe it as a whole."""
        return key_of(self.key, self.side) if self.side else self.key

    def sides(self) -> list["Selection"]:
        """The training episodes and then the held-out ones, without a side that is empty."""
        if "valid" not in self.splits:
            return [self]
        return [
            replace(self, members=[self.members[row] for row in rows], side=split, manifest_rows=rows)
            for split, rows in self.splits.items()
        ]

    def options_of(self, model: type[Options]) -> Options:
        """The options of the format that has this model."""
        return next(options for options in self.options.values() if isinstance(options, model))

    def held_by(self, name: str) -> "Selection":
        """The selection with the depth cameras and the dtypes that this format's options give it."""
        options = self.options[name]
        cameras = tuple(camera for camera in self.schema.cameras if options.holds_depth or not camera.is_depth)
        is_stepped = self.schema.is_stepped and options.keeps_dtypes
        return replace(self, schema=replace(self.schema, cameras=cameras, is_stepped=is_stepped))

    @cached_property
    def splits(self) -> dict[str, list[int]]:
        """The episodes' numbers, for each split that has any."""
        found: dict[str, list[int]] = {"train": [], "valid": []}
        for index, member in enumerate(self.members):
            found[member.split].append(index)
        return {name: indices for name, indices in found.items() if indices}

    def need_action(self, who: str) -> None:
        if not self.schema.group("action"):
            raise DatasetError(
                f"it has no action, but {who} needs one. Give the profile an `action`, or the dataset `actions`."
            )

    def describe(self, folder: Path, name: str, converters: str) -> None:
        """Write the file that lets a copy of the set be traced, whichever format it is in."""
        names = {group: self.schema.names(group) for group in ("state", "action")}
        about = {
            "dataset": self.name,
            "dataset_key": self.key,
            "format_version": converters,
            "options": self.options[name].model_dump(exclude_defaults=True),
            "fps": float(self.schema.rate),
            "is_stepped": self.schema.is_stepped,
            "signals": [each.name for each in self.schema.group("signals")],
            "names": names | {each.signal: each.names for each in self.schema.features if each.group not in names},
            "parts": {group: self.schema.parts(group) for group in names},
            "action_convention": self.members[0].action_convention,
            "splits": self.splits,
            **({"side": self.side, "manifest_rows": self.manifest_rows} if self.side else {}),
            "checks": self.checks(),
        }
        with (folder / DESCRIPTION_FILE).open("w") as file:
            file.write(json.dumps(about).removesuffix("}") + ', "episodes": [')
            for number, member in enumerate(self.members):
                file.write(("," if number else "") + "\n" + json.dumps(member.facts))
            file.write("]}\n")
