"""The description that a published set carries, and what the reader of a layout must offer."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from bagmill.formats.names import ANNOTATION_PREFIX, DESCRIPTION_FILE, SIGNALS
from bagmill.model.annotations import Annotation
from bagmill.model.episode import Array, CameraSpec
from bagmill.training.errors import TrainingError, reading


@dataclass(frozen=True, slots=True)
class EpisodeEntry:
    """An episode of a set."""

    number: int  # its place in the set
    id: str
    steps: int
    split: str
    success: bool | None
    instruction: str
    present: dict[str, Any] | None = None  # with `pad`: its masks, which the episodes of one robot share


@dataclass(frozen=True)
class Description:
    fps: float
    names: dict[str, list[str]]  # by column
    parts: dict[str, dict[str, list[int]]]  # of "state" and "action": each part's half-open range
    signals: list[str]  # those that were recorded, not made from an episode's label
    episodes: list[EpisodeEntry]
    format_version: str  # such as `video1.lerobot1`, or a plug-in's `npz.v1.9f3a61c2`
    key: str  # of the set's version
    side: str | None  # "train" or "valid", if the other split lies in another folder
    manifest_rows: list[int]  # where the episodes of a side stand in the whole dataset
    annotations: dict[str, Annotation]  # by column, which is "annotations.NAME"

    @classmethod
    def read(cls, path: Path) -> "Description":
        with reading(path):
            about = json.loads(path.read_bytes())
            episodes = [
                EpisodeEntry(
                    number,
                    facts["episode_id"],
                    facts["steps"],
                    facts["split"],
                    facts["success"],
                    facts["instruction"] or facts["task"] or "",
                    about["present"][facts["present"]] if "present" in facts else None,
                )
                for number, facts in enumerate(about["episodes"])
            ]
            place = about["format_version"], about["dataset_key"], about.get("side"), about.get("manifest_rows", [])
            annotations = {
                ANNOTATION_PREFIX + name: Annotation(name, kind) for name, kind in about.get("annotations", {}).items()
            }
            shape = about["fps"], about["names"], about["parts"], about.get("signals", [])
            return cls(*shape, episodes, *place, annotations)

    @property
    def possible_columns(self) -> list[str]:
        """The columns that a reader looks for in the set's files."""
        return ["state", "action", *SIGNALS, *self.observations]

    @property
    def observations(self) -> list[str]:
        """The observations' columns, in the profile's order."""
        return [column for column in self.names if column.startswith("observations.")]


class Reader(Protocol):
    """Reads one layout. A reader pickles, and may be used on both sides of a fork."""

    description: Description
    cameras: list[CameraSpec]
    columns: dict[str, str]  # the layout's key for each of the `possible_columns` that the set has

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        """Each episode's columns, with a row for each step. They may include those of the description's annotations."""

    def picture(self, episode: EpisodeEntry, camera: CameraSpec, step: int) -> Array:
        """uint8 (H, W, 3), or for depth uint16 (H, W)."""


class OtherLayoutError(TrainingError):
    """The set is sound, but in a layout that is not read here."""


def other_layout(folder: Path, held: str, default: str) -> OtherLayoutError:
    return OtherLayoutError(
        f"{folder} holds {held}, and StepDataset reads only the default layouts. Give it another format's folder, "
        f"or publish the dataset with `formats: {{{default}: {{}}}}`."
    )


def check_identity(path: Path, stored_id: str, episode: EpisodeEntry) -> None:
    if stored_id != episode.id:
        raise TrainingError(
            f"{path} holds episode {stored_id} where {DESCRIPTION_FILE} lists {episode.id}, so the folder mixes the "
            "files of several versions. Copy one version into an empty folder."
        )
