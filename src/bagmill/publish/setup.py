"""A setup: all that was done to one robot's messages on their way into a set. Publishing writes it for the adapter."""

from typing import Any

from pydantic import BaseModel

from bagmill.media.geometry import Size
from bagmill.model.episode import EpisodeSchema
from bagmill.project.action_forms import ActionForm
from bagmill.project.urdf import Joint

SETUP_FORMAT = 1


class CameraSetup(BaseModel, frozen=True):
    stream: dict[str, Any]  # see `Stream.to_json`
    sizes: list[Size]  # at which its pictures were recorded


class FormSetup(BaseModel, frozen=True):
    form: ActionForm
    followed: float  # see `FormedPart.followed`
    spread: float  # see `FormedPart.spread`
    levels: list[list[float | None]] | None  # see `FormedPart.levels`


class Setup(BaseModel, frozen=True):
    profile: dict[str, Any]  # only what makes inputs and actions
    corrections: dict[str, Any]
    chains: dict[str, list[tuple[Joint, bool]]]  # of each pose from a URDF
    cameras: dict[str, CameraSetup]  # by their signals in the profile
    schemas: dict[str, dict[str, Any]]  # "given", "ordered" and "formed" as in `Shaping`, and the set's own as "set"
    renamed: dict[str, str]
    forms: dict[str, FormSetup]
    padding: dict[str, Any] | None
    dtypes: dict[str, str]  # of the state, and of each observation

    def schema_of(self, stage: str) -> EpisodeSchema:
        return EpisodeSchema.from_json(self.schemas[stage])


class Setups(BaseModel, frozen=True):
    """The content of adapter.json."""

    format: int = SETUP_FORMAT
    setups: list[Setup]
    robots: dict[str, int]  # the number of each robot's setup
